"""The kinds of entry in BTF, and how each is laid out."""

from enum import IntEnum
from typing import NamedTuple


class BtfKind(IntEnum):
    VOID = 0  # only the implicit entry 0
    INT = 1
    PTR = 2
    ARRAY = 3
    STRUCT = 4
    UNION = 5
    ENUM = 6
    FWD = 7
    TYPEDEF = 8
    VOLATILE = 9
    CONST = 10
    RESTRICT = 11
    FUNC = 12
    FUNC_PROTO = 13
    VAR = 14
    DATASEC = 15
    FLOAT = 16
    DECL_TAG = 17
    TYPE_TAG = 18
    ENUM64 = 19


class Shape(NamedTuple):
    """An entry is three 32-bit words, `extra` more, and then its items of `item` words each.

    The other fields say which words hold a type's id or a name's offset; 0 and -1 stand for none.
    """

    extra: int = 0
    item: int = 0
    type_at: int = 0
    item_type_at: int = -1
    item_name_at: int = -1


_REFERENCE = Shape(type_at=2)
_RECORD = Shape(item=3, item_type_at=1, item_name_at=0)

SHAPES: dict[int, Shape] = {
    BtfKind.INT: Shape(extra=1),
    BtfKind.PTR: _REFERENCE,
    BtfKind.ARRAY: Shape(extra=3, type_at=3),
    BtfKind.STRUCT: _RECORD,
    BtfKind.UNION: _RECORD,
    BtfKind.ENUM: Shape(item=2, item_name_at=0),
    BtfKind.FWD: Shape(),
    BtfKind.TYPEDEF: _REFERENCE,
    BtfKind.VOLATILE: _REFERENCE,
    BtfKind.CONST: _REFERENCE,
    BtfKind.RESTRICT: _REFERENCE,
    BtfKind.FUNC: _REFERENCE,
    BtfKind.FUNC_PROTO: Shape(item=2, type_at=2, item_type_at=1, item_name_at=0),
    BtfKind.VAR: Shape(extra=1, type_at=2),
    BtfKind.DATASEC: Shape(item=3, item_type_at=0),
    BtfKind.FLOAT: Shape(),
    BtfKind.DECL_TAG: Shape(extra=1, type_at=2),
    BtfKind.TYPE_TAG: _REFERENCE,
    BtfKind.ENUM64: Shape(item=3, item_name_at=0),
}
