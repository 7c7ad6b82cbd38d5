"""What debug info says about code and variables."""
