"""The findings of a profile as text."""
