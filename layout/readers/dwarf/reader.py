"""All the DWARF of one ELF file, wherever its parts are kept."""

from collections.abc import Iterator

from structprof.layout.binaries.elf import ElfFile
from structprof.layout.model import SourceLine, Type
from structprof.layout.readers.dwarf._die import Die, Unit
from structprof.layout.readers.dwarf._lines import LineTable


class Dwarf:
    """Nothing is read until it is asked for."""

    def __init__(self, elf: ElfFile) -> None:
        """`elf` is the file that holds `.debug_info`."""

    def units(self) -> Iterator[Unit]:
        """The units of `.debug_info` as they stand there: skeletons are not followed.

        So the root of each has the unit's address ranges, and no `.dwo` file is opened.
        """

    def unit_at(self, offset: int) -> Unit:
        """The one of `units` that holds this offset, such as `.debug_aranges` gives."""

    def full(self, unit: Unit) -> Unit:
        """A skeleton's split unit; else, or with a warning if that is missing, the unit itself."""

    def lines(self, unit: Unit) -> LineTable: ...

    def declared(self, die: Die) -> SourceLine | None:
        """Where the DIE, or else its abstract origin or specification, is declared."""

    def type_of(self, die: Die) -> Type:
        """The type of a variable, parameter or member, or what a function returns."""

    def type_at(self, die: Die) -> Type:
        """The type that a type's DIE describes; for a subprogram, its prototype."""
