"""The error that every part of the DWARF reader raises."""

from structprof.errors import StructprofError


class DwarfError(StructprofError):
    """Part of the debug info is corrupt or missing. Other parts may still be readable."""
