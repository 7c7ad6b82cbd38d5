"""Where a variable is, for a stretch of code."""

from enum import StrEnum
from typing import NamedTuple

CFA = -1  # in place of a register: the canonical frame address


class PlaceKind(StrEnum):
    VALUE = "value"  # the variable's value is register + offset
    MEMORY = "memory"  # the variable lives at register + offset
    INDIRECT = "indirect"  # it lives `beyond` the address that is stored at register + offset


class Place(NamedTuple):
    """Holds while start <= pc < end."""

    start: int
    end: int
    kind: PlaceKind
    register: int | None  # a DWARF number, CFA, or None for an absolute address
    offset: int
    piece_offset: int = 0  # the bytes of the variable that are here
    piece_size: int | None = None  # None for all of them
    beyond: int = 0
