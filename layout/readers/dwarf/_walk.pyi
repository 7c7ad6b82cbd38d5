from structprof.layout.readers.dwarf._die import Die, Unit

def functions(unit: Unit) -> list[Die]:
    """The subprograms that have code (DW_AT_low_pc or DW_AT_ranges), at any depth."""

def variables(unit: Unit) -> list[Die]:
    """The variables at a fixed address or in thread-local storage, at any depth.

    That is, those whose DW_AT_location is one expression that starts with an address, or with
    the constant of a TLS offset. Static variables of functions are among them.
    """

def unplaced_externals(unit: Unit) -> list[Die]:
    """The external variables that have no location, declarations among them."""

def typedefs(unit: Unit) -> list[Die]: ...
