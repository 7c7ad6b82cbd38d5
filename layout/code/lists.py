"""Range lists and location lists, in the forms of DWARF 2 to 5."""

from collections.abc import Iterator

from structprof.layout.binaries.intervals import Range
from structprof.layout.code.cursor import Cursor
from structprof.layout.readers.dwarf._die import Die, Unit
from structprof.layout.readers.dwarf.constants import ADDRESS_FORMS, At
from structprof.layout.readers.dwarf.errors import DwarfError

_ADDRESSES = 1 << 64  # lld marks discarded code with the last of them


class _Entry:
    """The kinds of entry. Plain integers, since enums are slow to look up."""

    BASE_ADDRESSX, BASE_ADDRESS, OFFSET_PAIR, DEFAULT, VIEW_PAIR = range(5)
    STARTX_ENDX, STARTX_LENGTH, STARTX_LENGTH4, START_END, START_LENGTH = range(5, 10)


# Each kind of list numbers its entries from 1, in this order.
_INDEXED = (_Entry.BASE_ADDRESSX, _Entry.STARTX_ENDX, _Entry.STARTX_LENGTH, _Entry.OFFSET_PAIR)
_DIRECT = (_Entry.BASE_ADDRESS, _Entry.START_END, _Entry.START_LENGTH)
_RNGLISTS = (*_INDEXED, *_DIRECT)
_LOCLISTS = (*_INDEXED, _Entry.DEFAULT, *_DIRECT, _Entry.VIEW_PAIR)
_GNU_SPLIT_LOC = (_Entry.BASE_ADDRESSX, _Entry.STARTX_ENDX, _Entry.STARTX_LENGTH4)


def code_ranges(die: Die) -> list[Range]:
    """The code of a unit, function or block. The linker may have discarded it since."""
    unit = die.unit
    offset = die.number(At.RANGES)
    if offset is None:
        low, high = die.number(At.LOW_PC), die.number(At.HIGH_PC)
        if low is None or high is None:
            return []
        ranges = iter([(low, high if die.form(At.HIGH_PC) in ADDRESS_FORMS else low + high)])
    elif unit.version >= 5:
        ranges = _tagged(unit, _cursor(unit, ".debug_rnglists", offset), _RNGLISTS)
    else:
        ranges = _pairs(unit, _cursor(unit, ".debug_ranges", offset + unit.ranges_base))
    return [(start, end) for start, end in ranges if 0 <= start < end < _ADDRESSES]


def location_list(unit: Unit, offset: int) -> Iterator[tuple[int, int, bytes]]:
    """The start, end and expression of each entry that holds any code."""
    is_modern = unit.version >= 5
    cursor = _cursor(unit, ".debug_loclists" if is_modern else ".debug_loc", offset)
    if is_modern or unit.skeleton:
        ranges = _tagged(unit, cursor, _LOCLISTS if is_modern else _GNU_SPLIT_LOC)
    else:
        ranges = _pairs(unit, cursor)
    for start, end in ranges:  # each leaves the cursor at its expression
        expression = cursor.take(cursor.uleb128() if is_modern else cursor.unsigned(2))
        if 0 <= start < end < _ADDRESSES:
            yield start, end, bytes(expression)


def _cursor(unit: Unit, section: str, offset: int) -> Cursor:
    return Cursor(unit.section(section), offset, unit.big_endian)


def _pairs(unit: Unit, cursor: Cursor) -> Iterator[Range]:
    size = unit.address_size
    base = unit.base_address
    while (pair := (cursor.unsigned(size), cursor.unsigned(size))) != (0, 0):
        if pair[0] == (1 << 8 * size) - 1:
            base = pair[1]
        else:
            yield base + pair[0], base + pair[1]


def _tagged(unit: Unit, cursor: Cursor, kinds: tuple[int, ...]) -> Iterator[Range]:
    size = unit.address_size
    base = unit.base_address
    while tag := cursor.byte():
        if tag > len(kinds):
            raise DwarfError(f"a range or location list has an entry of unknown kind {tag}")
        match kinds[tag - 1]:
            case _Entry.OFFSET_PAIR:
                yield base + cursor.uleb128(), base + cursor.uleb128()
            case _Entry.BASE_ADDRESSX:
                base = unit.address(cursor.uleb128())
            case _Entry.BASE_ADDRESS:
                base = cursor.unsigned(size)
            case _Entry.STARTX_ENDX:
                yield unit.address(cursor.uleb128()), unit.address(cursor.uleb128())
            case _Entry.STARTX_LENGTH:
                yield (start := unit.address(cursor.uleb128())), start + cursor.uleb128()
            case _Entry.STARTX_LENGTH4:
                yield (start := unit.address(cursor.uleb128())), start + cursor.unsigned(4)
            case _Entry.START_END:
                yield cursor.unsigned(size), cursor.unsigned(size)
            case _Entry.START_LENGTH:
                yield (start := cursor.unsigned(size)), start + cursor.uleb128()
            case _Entry.DEFAULT:  # neither gcc nor LLVM writes one
                yield 0, 0
            case _Entry.VIEW_PAIR:
                cursor.uleb128()
                cursor.uleb128()
