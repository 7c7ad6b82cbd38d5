"""Types from DWARF and from BTF."""
