from structprof.layout.readers.dwarf.files import DebugFile

class RawUnit:
    """The part of `Unit` that knows nothing of DIEs."""

    def __init__(self, file: DebugFile, info: memoryview, offset: int, types: bool) -> None:
        """`types` says that `info` is a `.debug_types` section."""

    file: DebugFile
    offset: int
    end: int
    version: int
    address_size: int
    offset_size: int
    big_endian: bool
    signature: int | None  # of a type unit

    @property
    def language(self) -> int:
        """DW_LANG_*, or 0."""

    @property
    def ranges_base(self) -> int:
        """What a DWARF 4 split unit's DIEs add to their offsets in `.debug_ranges`; else 0."""

    def section(self, name: str) -> memoryview:
        """This unit's `.debug_loclists`, `.debug_ranges`... (no `.dwo`); empty if missing."""

    def address(self, index: int) -> int:
        """An entry of `.debug_addr`."""
