"""Naming sampled addresses."""
