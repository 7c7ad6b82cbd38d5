"""perf's tables, as text and as JSON."""
