"""Range lists and location lists, in the forms of DWARF 2 to 5."""

from libc.stdint cimport uint64_t

from structprof.layout.readers.dwarf._cursor cimport (
    Cursor, cursor_over, read_fixed, read_uleb, skip,
)
from structprof.layout.readers.dwarf._die cimport Die, Unit
from structprof.layout.readers.dwarf._forms cimport AT_LOW_PC, AT_RANGES, Value
from structprof.layout.readers.dwarf._unit cimport find

from structprof.layout.readers.dwarf.constants import ADDRESS_FORMS
from structprof.layout.readers.dwarf.errors import DwarfError

cdef enum:
    AT_HIGH_PC = 0x12

cdef enum Kind:  # of entry, as in .debug_loclists
    END, BASE_ADDRESSX, STARTX_ENDX, STARTX_LENGTH, OFFSET_PAIR, DEFAULT
    BASE_ADDRESS, START_END, START_LENGTH, VIEW_PAIR

cdef enum Form:
    PAIRS, RNGLISTS, LOCLISTS, GNU_SPLIT_LOC


cdef class Lists:
    """Those of one unit."""

    cdef Unit unit
    cdef uint64_t base
    cdef object range_data, location_data  # keep the bytes of the cursors alive
    cdef Cursor range_table, location_table

    def __cinit__(self, Unit unit not None):
        self.unit = unit
        self.base = unit.base_address % (1 << 64)

    def ranges(self, Die die not None):
        cdef Value value
        if not find(die.unit, &die.entry, AT_RANGES, &value):
            return _one_range(die)
        cdef bint is_modern = self.unit.encoding.version >= 5
        if self.range_data is None:
            data = self.unit.section(".debug_rnglists" if is_modern else ".debug_ranges")
            self.range_table, self.range_data = cursor_over(data, self.unit.big_endian), data
        offset = self.unit.decode(&value)
        if not isinstance(offset, int):
            return _one_range(die)
        if not is_modern:
            offset += self.unit.ranges_base
        return self.entries(self.range_table, offset, RNGLISTS if is_modern else PAIRS, False)

    def locations(self, offset):
        cdef Form form = PAIRS if self.unit.skeleton is None else GNU_SPLIT_LOC
        if self.unit.encoding.version >= 5:
            form = LOCLISTS
        if self.location_data is None:
            data = self.unit.section(".debug_loclists" if form == LOCLISTS else ".debug_loc")
            self.location_table, self.location_data = cursor_over(data, self.unit.big_endian), data
        return self.entries(self.location_table, offset, form, True)

    cdef list entries(self, Cursor cursor, offset, Form form, bint has_expressions):
        cdef uint64_t base = self.base, start = 0, end = 0, size = 0
        cdef const char *expression = NULL
        cdef list found = []
        cdef int kind
        if not 0 <= offset < 1 << 63:
            raise DwarfError("an offset points outside its section")
        skip(&cursor, offset)
        while True:
            if form == PAIRS:
                kind = self.pair(&cursor, &base, &start, &end)
            else:
                kind = self.tagged(&cursor, form, &base, &start, &end)
            if has_expressions and kind not in (END, BASE_ADDRESS, BASE_ADDRESSX, VIEW_PAIR):
                size = read_uleb(&cursor) if form == LOCLISTS else read_fixed(&cursor, 2)
                expression = <const char *>cursor.at
                skip(&cursor, size)
            if cursor.overrun:
                raise DwarfError("an entry runs past the end of its section")
            if kind == END:
                return found
            if start < end or (has_expressions and 0 < start == end):
                found.append((start, end, expression[:size]) if has_expressions else (start, end))

    cdef int pair(self, Cursor *cursor, uint64_t *base, uint64_t *start, uint64_t *end) noexcept:
        cdef int size = self.unit.encoding.address_size
        cdef uint64_t first = read_fixed(cursor, size), second = read_fixed(cursor, size)
        start[0] = end[0] = 0
        if first == ~<uint64_t>0 >> (64 - 8 * size):
            base[0] = second
            return BASE_ADDRESS
        _offset(base[0], first, second, start, end)
        return OFFSET_PAIR if first or second else END

    cdef int tagged(
        self, Cursor *cursor, Form form, uint64_t *base, uint64_t *start, uint64_t *end
    ) except -1:
        cdef int size = self.unit.encoding.address_size, tag = read_fixed(cursor, 1), kind = tag
        cdef uint64_t first
        if tag > (3 if form == GNU_SPLIT_LOC else 7 if form == RNGLISTS else VIEW_PAIR):
            raise DwarfError(f"a range or location list has an entry of unknown kind {tag}")
        if form == RNGLISTS and tag >= DEFAULT:
            kind += 1
        start[0] = end[0] = 0  # which also stands for DEFAULT: neither gcc nor LLVM writes one
        if kind == OFFSET_PAIR:
            first = read_uleb(cursor)
            _offset(base[0], first, read_uleb(cursor), start, end)
        elif kind == BASE_ADDRESSX:
            base[0] = self.unit.address(read_uleb(cursor))
        elif kind == BASE_ADDRESS:
            base[0] = read_fixed(cursor, size)
        elif kind == STARTX_ENDX:
            start[0] = self.unit.address(read_uleb(cursor))
            end[0] = self.unit.address(read_uleb(cursor))
        elif kind == STARTX_LENGTH:
            start[0] = self.unit.address(read_uleb(cursor))
            first = read_fixed(cursor, 4) if form == GNU_SPLIT_LOC else read_uleb(cursor)
            end[0] = start[0] + first
        elif kind == START_END:
            start[0] = read_fixed(cursor, size)
            end[0] = read_fixed(cursor, size)
        elif kind == START_LENGTH:
            start[0] = read_fixed(cursor, size)
            end[0] = start[0] + read_uleb(cursor)
        elif kind == VIEW_PAIR:
            read_uleb(cursor)
            read_uleb(cursor)
        return kind


cdef void _offset(
    uint64_t base, uint64_t first, uint64_t second, uint64_t *start, uint64_t *end
) noexcept:
    """lld marks discarded code with the last address, so a sum that wraps is no code."""
    if base + first >= base and base + second >= base:
        start[0], end[0] = base + first, base + second


cdef list _one_range(Die die):
    low, high = die.number(AT_LOW_PC), die.number(AT_HIGH_PC)
    if low is None or high is None:
        return []
    if die.form(AT_HIGH_PC) not in ADDRESS_FORMS:
        high += low
    return [(low, high)] if 0 <= low < high < 1 << 64 else []
