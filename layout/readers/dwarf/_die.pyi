from typing import TypeAlias

from structprof.layout.readers.dwarf._unit import RawUnit

Value: TypeAlias = int | str | bytes | Die

class Unit(RawUnit):
    """A compile, partial or type unit. Only its header is read until more is asked for.

    A split unit stands in for its skeleton: the addresses, bases and sections here are the ones
    that its DIEs need, wherever they are kept.
    """

    skeleton: Unit | None

    @property
    def root(self) -> Die: ...
    @property
    def dwo_id(self) -> int | None: ...
    @property
    def base_address(self) -> int:
        """DW_AT_low_pc, from which range and location lists count; else 0."""

    @property
    def signed_type(self) -> Die:
        """The type that a type unit defines."""

    def die_at(self, offset: int) -> Die:
        """The DIE at this offset in the unit's section."""

class Die:
    """A debugging information entry. Two objects for one entry are equal, and hash alike.

    Anything here raises `DwarfError` on corrupt data.
    """

    unit: Unit
    offset: int
    tag: int

    def get(self, attribute: int) -> Value | None:
        """Strings as str, blocks as bytes, references as DIEs, and all else as int.

        Indexes are looked up: addrx gives the address, and loclistx and rnglistx give the
        list's offset in `unit.section(...)`, as sec_offset does. data1 to data8 are unsigned.
        """

    def form(self, attribute: int) -> int | None: ...
    def has(self, attribute: int) -> bool: ...
    def number(self, attribute: int) -> int | None:
        """The value, if it is an integer: a constant, flag, address or offset."""

    def text(self, attribute: int) -> str:
        """The value, if it is a string; else empty."""

    def reference(self, attribute: int) -> Die | None:
        """The value, if it is a DIE."""

    def holder(self, attribute: int) -> Die:
        """The DIE that has the attribute: this one, or its abstract origin or specification.

        This one, if none has it. DW_AT_decl_file counts in the holder's unit.
        """

    def children(self) -> list[Die]: ...
    @property
    def parent(self) -> Die | None: ...
    @property
    def name(self) -> str:
        """The holder's DW_AT_name, or empty."""

    @property
    def qualified_name(self) -> str:
        """With the named namespaces and classes around it, up to the nearest function."""
