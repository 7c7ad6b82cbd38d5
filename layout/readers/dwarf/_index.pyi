from collections.abc import Callable

from structprof.layout.readers.dwarf._die import Die, Unit
from structprof.layout.readers.dwarf.errors import DwarfError

class TypeIndex:
    """The definitions of records, enums and typedefs.

    Its lists are in the order first met, and leave out exact copies.
    """

    has_types: bool  # be it only `int`

    def __init__(self, report: Callable[[DwarfError], None]) -> None:
        """A type too corrupt to be compared with others is reported, and left out."""

    def add(self, unit: Unit) -> list[Unit]:
        """Index a unit, and return the units that it imports."""

    def named(self, name: str, seen_from: Unit | None = None) -> list[Die]:
        """Those whose unqualified name hashes like this one, spaces aside.

        With `seen_from`, only those that a declaration in that unit could mean.
        """

    def records_and_typedefs(self) -> list[Die]: ...
    def one_of_each_name(self) -> list[Die]: ...
