"""Many recordings and profiles, merged into one profile."""
