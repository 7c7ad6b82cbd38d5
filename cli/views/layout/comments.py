"""The comments between and after a struct's members, in pahole's words."""

from collections.abc import Iterator

from structprof.layout.holes import Gap, Occupancy, storage_unit
from structprof.layout.model import Member, Role


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def boundary(offset: int, line_size: int) -> str:
    line, past = divmod(offset, line_size)
    ago = f" was {counted(past, 'byte')} ago" if past else ""
    return f"/* --- cacheline {line} boundary ({offset - past} bytes){ago} --- */"


def hole(gap: Gap) -> Iterator[str]:
    if gap.bits:
        yield f"/* XXX {counted(gap.bits, 'bit')} hole, try to pack */"
    if gap.bytes:
        yield f"/* XXX {counted(gap.bytes, 'byte')} hole, try to pack */"


def inner_padding(size: int) -> str:
    return f"/* XXX last struct has {counted(size, 'byte')} of padding */"


def shared_unit(last: Member, member: Member) -> str:
    """A remark if the storage unit of a bit-field overlaps its neighbour; else nothing."""
    last_offset, last_size = storage_unit(last)
    offset, _ = storage_unit(member)
    if not last_size:
        return ""
    if offset < last_offset or (offset == last_offset and not last.is_bitfield):
        return "/* Bitfield combined with previous fields */"
    if last_offset < offset < last_offset + last_size:
        return "/* Bitfield combined with next fields */"
    return ""


def totals(size: int, line_size: int, count: int, noun: str = "members") -> str:
    return f"/* size: {size}, cachelines: {-(-size // line_size)}, {noun}: {count} */"


def summary(size: int, used: Occupancy, paddings: list[int], line_size: int) -> Iterator[str]:
    """The lines that end a struct. `paddings` are those of the structs in it."""
    yield totals(size, line_size, len(used.members))
    if used.holes:
        yield from _sums(used)
    if used.padding.bytes:
        yield f"/* padding: {used.padding.bytes} */"
    if paddings:
        yield f"/* paddings: {len(paddings)}, sum paddings: {sum(paddings)} */"
    if used.padding.bits:
        yield f"/* bit_padding: {used.padding.bits} bits */"
    if forced := [index for index, member in enumerate(used.members) if member.forced_align]:
        yield _forced(forced, used)
    if size % line_size:
        yield f"/* last cacheline: {size % line_size} bytes */"


def enum_summary(size: int, used: Occupancy, line_size: int) -> str:
    count = sum(member.role is Role.VARIANT for member in used.members)
    return totals(size, line_size, count, "variants")


def _sums(used: Occupancy) -> Iterator[str]:
    if whole := sum([member.bit_size for member in used.members if not member.is_bitfield]) // 8:
        holes = used.byte_holes
        more = f", holes: {len(holes)}, sum holes: {sum(holes)}" if holes else ""
        yield f"/* sum members: {whole}{more} */"
    if bits := sum([member.bit_size for member in used.members if member.is_bitfield]):
        holes = used.bit_holes
        more = f", bit holes: {len(holes)}, sum bit holes: {sum(holes)} bits"
        yield f"/* sum bitfield members: {bits} bits{more if holes else f' ({bits // 8} bytes)'} */"


def _forced(indexes: list[int], used: Occupancy) -> str:
    holes = [gap.bytes for index in indexes if (gap := used.holes.get(index)) and gap.bytes]
    more = f", forced holes: {len(holes)}, sum forced holes: {sum(holes)}" if holes else ""
    return f"/* forced alignments: {len(indexes)}{more} */"
