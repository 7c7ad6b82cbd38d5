"""Whether a struct is packed, which debug info never states.

The rule is pahole's: it is if it has no holes, and breaks the alignment of some scalar in it.
"""

from structprof.layout.holes import Occupancy, occupancy
from structprof.layout.model import (
    MAX_DEPTH,
    QUALIFIERS,
    RECORDS,
    Kind,
    Member,
    Role,
    Type,
    underlying,
)

_WRAPPERS = QUALIFIERS | {Kind.TYPEDEF, Kind.ARRAY}


class NaturalAlignments(dict[Type, int]):
    """For each type, the alignment of the widest scalar in it."""

    def __init__(self) -> None:
        super().__init__()
        self._depth = 0

    def __missing__(self, type_: Type) -> int:
        align = self[type_] = 1  # the answer that a type which holds itself gets
        if self._depth < MAX_DEPTH:
            self._depth += 1
            if type_.kind in RECORDS:
                align = max([self[member.type] for member in type_.members], default=1)
            else:
                align = self[type_.target] if type_.kind in _WRAPPERS else type_.align or 1
            self._depth -= 1
        self[type_] = align
        return align

    def is_packed(self, record: Type, used: Occupancy) -> bool:
        if used.padding.bytes or (used.holes and used.byte_holes):
            return False
        widest, field = 1, Role.FIELD
        for member in used.members:
            align = self[member.type] if member.role is field else 1
            if member.bit_offset % (8 * align) and not member.is_bitfield:
                return True
            if align > widest:
                widest = align
        return widest > 1 and ((record.size or 0) % widest != 0 or record.forced_align == 1)

    def is_misaligned(self, record: Type, member: Member, inner: Type) -> bool:
        """Whether the struct `inner` must be packed to lie where `member` of `record` has it."""
        if inner is not underlying(member.type):
            return False
        if record.kind is Kind.UNION:
            return (record.size or 0) % self[inner] != 0
        return member.offset % self[inner] != 0 and not self.is_packed(record, occupancy(record))
