"""What lies at an offset in a type."""

from collections.abc import Iterator
from typing import NamedTuple

from structprof.layout.holes import Gap, Occupancy, occupancy
from structprof.layout.limits import Budget
from structprof.layout.model import RECORDS, Kind, Member, Role, Type, underlying
from structprof.layout.records import has_variants, inner_record, is_opaque, known_name


class Place(NamedTuple):
    """A field, or a gap between fields. Offsets count from the start of the outermost type."""

    path: str  # `conn.stats[2].hits`; for a gap, that of the record which has it
    type: Type | None  # None for a gap
    bit_offset: int
    bit_size: int
    gap: str = ""  # "hole", "padding" or "unknown"
    is_bitfield: bool = False


def fields_at(record: Type, offset: int) -> list[Place]:
    """The innermost fields that use a byte: several in a union or among bit-fields.

    The list is empty if the byte lies outside the record and any flexible array that ends it.
    """
    whole = Member("", record, 0, 8 * (record.size or 0))
    search = _Search(8 * offset)
    return list(search.within(whole, underlying(record), known_name(record), 0))


class _Search:
    def __init__(self, first_bit: int) -> None:
        self._bit = first_bit
        self._budget = Budget()

    def within(self, member: Member, inner: Type, path: str, depth: int) -> Iterator[Place]:
        """`member` has its offset in the outermost type, and `inner` is the type behind its own."""
        self._budget.spend(len(inner.members), depth)
        if inner.kind is Kind.ARRAY and inner.target.size:
            yield from self._in_array(member, inner, path, depth)
        elif inner.kind in RECORDS and inner.members and not is_opaque(inner):
            yield from self._in_record(member.bit_offset, inner, path, depth)
        elif self._touches(member.bit_offset, member.bit_size):
            start, bits = member.bit_offset, member.bit_size
            yield Place(path, member.type, start, bits, is_bitfield=member.is_bitfield)

    def _in_array(self, member: Member, array: Type, path: str, depth: int) -> Iterator[Place]:
        bits = 8 * (array.target.size or 0)
        index = (self._bit - member.bit_offset) // bits
        if index >= 0 and (not array.count or index < array.count):
            element = Member("", array.target, member.bit_offset + index * bits, bits)
            if self._touches(element.bit_offset, bits):
                inner = underlying(array.target)
                yield from self.within(element, inner, f"{path}[{index}]", depth + 1)

    def _in_record(self, base: int, record: Type, path: str, depth: int) -> Iterator[Place]:
        used = occupancy(record)
        found: list[Place] = []
        for member in used.members:
            start = base + member.bit_offset
            # What ends a record may reach past its own size, by way of a flexible array.
            is_last = member is used.members[-1] or record.kind is Kind.UNION
            is_wanted = self._touches(start, member.bit_size) or (is_last and start <= self._bit)
            if is_wanted and not (member.role is Role.TAG and has_variants(record)):
                inner = inner_record(record, member) or underlying(member.type)
                placed = member._replace(bit_offset=start)
                found += self.within(placed, inner, _step(member, path), depth + 1)
        yield from found or (
            Place(path, None, base + gap.bit_offset, gap.bit_size, name)
            for name, gap in _gaps(record, used)
            if self._touches(base + gap.bit_offset, gap.bit_size)
        )

    def _touches(self, start: int, bits: int) -> bool:
        return bits > 0 and start < self._bit + 8 and self._bit < start + bits


def _gaps(record: Type, used: Occupancy) -> Iterator[tuple[str, Gap]]:
    yield from (("hole", gap) for gap in used.holes.values())
    yield "padding", used.padding
    yield "unknown", Gap(8 * ((record.size or 0) - used.unexplained), 0, used.unexplained)


def _step(member: Member, path: str) -> str:
    """The path to a member. Anonymous members and base classes add nothing, as in the source."""
    if member.role is Role.TAG:
        return f"{path}.<tag>"
    return f"{path}.{member.name}" if member.name else path
