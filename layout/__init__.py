"""All that follows from a binary alone."""
