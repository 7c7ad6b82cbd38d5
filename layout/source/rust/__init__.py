"""Edits to Rust."""
