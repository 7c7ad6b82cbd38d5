"""Fill a struct's holes by moving its members.

The moves are the ones that pahole would try, so that its users see what they are used to. But
after each the struct is laid out again by the compiler's rules, so the result can be built.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from structprof.layout.cachelines import is_group_marker
from structprof.layout.holes import occupancy
from structprof.layout.model import MAX_DEPTH, Kind, Member, Role, Type, underlying
from structprof.layout.readers.alignment import member_align
from structprof.layout.records import Reshaped


class Move(NamedTuple):
    member: Member
    was_after: Member
    now_after: Member
    result: Type


class _Piece(NamedTuple):
    """A member, with all that decides where it goes. Sizes are in bits."""

    member: Member
    align: int
    is_movable: bool
    group: int  # how many __cacheline_group markers come before it
    reserved: int = 0  # room before it that unnamed bit-fields must have claimed

    def start(self, end: int) -> int:
        """Where it goes if the members before it end at `end`."""
        member = self.member
        start = end + self.reserved
        start += -start % self.align
        unit = 8 * (member.type.size or 1)
        if member.is_bitfield and start % unit + member.bit_size > unit:
            start += -start % (8 * (member.type.align or 1))
        return start


def reorganize(record: Type) -> Type:
    """The struct with as many of its holes filled as single moves can fill."""
    record = underlying(record)
    for move in moves(record):
        record = move.result
    return record


def obstacle_to_reordering(record: Type) -> str:
    """Why a struct's holes must stay, if the compiler's rules do not explain it as it is."""
    used = occupancy(record)
    if not used.holes:
        return ""
    if any(member.role is Role.VIRTUAL_BASE for member in used.members):
        return "the compiler decides where its virtual bases go"
    if record.align is None:
        return "this file does not define the types of all its members"
    end = 0
    for piece in _pieces(used.members):
        if piece.start(end) != piece.member.bit_offset:
            return "it is packed, or its members overlap"
        end = _end(piece.member)
    if any(piece.align > 8 * (record.align or 1) for piece in _pieces(used.members)):
        return "it is packed"
    return ""


def moves(record: Type) -> Iterator[Move]:
    """Each step of `reorganize`. A move takes no member further on, so the steps come to an end."""
    used = occupancy(record)
    if not used.holes or obstacle_to_reordering(record):
        return
    pieces = _pieces(used.members)
    align = 8 * (record.align or 1)
    reserved_tail = 8 * (record.size or 0) - _round_up(_end(pieces[-1].member), align)
    size = 8 * (record.size or 0)
    while choice := _choose(pieces, has_padding=size - _end(pieces[-1].member) >= 8):
        source, after = choice
        moved, was_after, now_after = (pieces[i].member for i in (source, source - 1, after))
        pieces.insert(after + 1, pieces.pop(source))
        size = _round_up(_lay_out(pieces), align) + reserved_tail
        result = Reshaped(record, [piece.member for piece in pieces], size // 8)
        yield Move(moved, was_after, now_after, result)


def _pieces(members: Sequence[Member]) -> list[_Piece]:
    pieces, end, group = [], 0, 0
    for member in members:
        align = member_align(member) or 1
        group += is_group_marker(member)
        if member.is_bitfield:
            piece = _Piece(member, 8 * (member.forced_align or 0) or 1, False, group)
        else:
            piece = _Piece(member, 8 * align, _is_movable(member), group)
        if piece.start(end) < member.bit_offset:
            piece = _with_unnamed_bitfields(piece, end, 8 * align)
        pieces.append(piece)
        end = _end(member)
    return pieces


def _with_unnamed_bitfields(piece: _Piece, end: int, align: int) -> _Piece:
    """Debug info leaves out `int :0` and `int :3`; only the gap that they make shows."""
    start = piece.member.bit_offset
    if start == _round_up(end, align):
        return piece._replace(align=align)
    return piece._replace(reserved=start - end, is_movable=False)


def _is_movable(member: Member) -> bool:
    """Not what the ABI places, nor a marker, nor what ends in a flexible array."""
    if member.role is not Role.FIELD or not member.bit_size:
        return False
    inner = underlying(member.type)
    for _ in range(MAX_DEPTH):
        if not inner.members:
            break
        inner = underlying(inner.members[-1].type)
    return inner.kind is not Kind.ARRAY or bool(inner.count)


def _choose(pieces: list[_Piece], has_padding: bool) -> tuple[int, int] | None:
    """The index of a piece to move, and of the piece to put it after."""
    last = len(pieces) - 1
    holes = [index for index in range(last) if _room_after(pieces, index) > 0]
    for hole in holes:
        # Best is a member with a hole of its own, since the two gaps then join.
        for source in [*holes, last] if has_padding else holes:
            if _fits(pieces, source, hole):
                return source, hole
    for hole in holes:
        for source in range(last, hole, -1):
            if _fits(pieces, source, hole):
                return source, hole
    return None


def _room_after(pieces: list[_Piece], index: int) -> int:
    """The whole bytes that a field could use, in bits."""
    following = pieces[index + 1]
    if following.reserved or following.member.role is not Role.FIELD:
        return 0
    return (following.member.bit_offset - _end(pieces[index].member)) // 8 * 8


def _fits(pieces: list[_Piece], source: int, hole: int) -> bool:
    piece = pieces[source]
    if source <= hole + 1 or not piece.is_movable or piece.group != pieces[hole].group:
        return False
    start = piece.start(_end(pieces[hole].member))
    return start + piece.member.bit_size <= pieces[hole + 1].member.bit_offset


def _lay_out(pieces: list[_Piece]) -> int:
    """Give each piece its offset, and return where the last ends."""
    end = 0
    for index, piece in enumerate(pieces):
        start = piece.start(end)
        if start != piece.member.bit_offset:
            pieces[index] = piece._replace(member=piece.member._replace(bit_offset=start))
        end = start + piece.member.bit_size
    return end


def _end(member: Member) -> int:
    return member.bit_offset + member.bit_size


def _round_up(bits: int, align: int) -> int:
    return bits + -bits % align
