"""All that needs samples."""
