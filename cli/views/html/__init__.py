"""Pages that stand alone: one file, and no network."""
