"""What `structprof layout` prints."""
