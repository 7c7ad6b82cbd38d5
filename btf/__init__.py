"""The BTF format."""
