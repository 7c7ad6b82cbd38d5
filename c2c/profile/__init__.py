"""The saved result of an analysis. Needs no NumPy."""
