"""Collecting samples with perf_event_open."""
