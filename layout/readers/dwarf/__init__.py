"""DWARF 2 to 5: a compiled scanner, and the type model on top of it. Start at `reader.Dwarf`."""
