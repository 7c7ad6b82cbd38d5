"""Data-structure layouts and false sharing."""

__version__ = "0.1.0"
