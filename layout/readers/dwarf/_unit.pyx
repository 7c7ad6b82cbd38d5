"""A unit as bytes: its header, and the tables through which its entries are read."""

from structprof.layout.readers.dwarf._cursor cimport (
    cursor_over, read_fixed, read_length, read_string, remaining, skip,
)
from structprof.layout.readers.dwarf._forms cimport *

from structprof.layout.readers.dwarf.errors import DwarfError

cdef enum:
    UT_COMPILE = 1
    UT_TYPE = 2
    UT_SKELETON = 4
    UT_SPLIT_COMPILE = 5
    UT_SPLIT_TYPE = 6

    AT_STR_OFFSETS_BASE = 0x72
    AT_ADDR_BASE = 0x73
    AT_RNGLISTS_BASE = 0x74
    AT_LOCLISTS_BASE = 0x8C
    AT_GNU_RANGES_BASE = 0x2132
    AT_GNU_ADDR_BASE = 0x2133

SKELETON_SECTIONS = (".debug_addr", ".debug_ranges")


cdef class RawUnit:
    def __cinit__(self, file, info, uint64_t offset, bint types):
        self.file = file
        self.info = info
        self.offset = offset
        self.big_endian = file.elf.big_endian
        cdef Cursor cursor = cursor_over(info, self.big_endian)
        cdef Encoding *encoding = &self.encoding
        cdef int kind = UT_TYPE if types else UT_COMPILE
        self.section_start = cursor.at
        skip(&cursor, offset)
        encoding.offset_size = read_length(&cursor)
        if cursor.overrun:
            self.corrupt("it runs past the end of its section, which hides any later units")
        self.end = cursor.end - self.section_start
        encoding.version = read_fixed(&cursor, 2)
        if encoding.version >= 5:
            kind = read_fixed(&cursor, 1)
            encoding.address_size = read_fixed(&cursor, 1)
            self.abbrev_offset = read_fixed(&cursor, encoding.offset_size)
        else:
            self.abbrev_offset = read_fixed(&cursor, encoding.offset_size)
            encoding.address_size = read_fixed(&cursor, 1)
        if kind in (UT_SKELETON, UT_SPLIT_COMPILE):
            self.header_dwo_id = read_fixed(&cursor, 8)
        elif kind in (UT_TYPE, UT_SPLIT_TYPE):
            self.signature = read_fixed(&cursor, 8)
            self.type_offset = read_fixed(&cursor, encoding.offset_size)
        self.first = cursor.at - self.section_start

    @property
    def version(self):
        return self.encoding.version

    @property
    def address_size(self):
        return self.encoding.address_size

    @property
    def offset_size(self):
        return self.encoding.offset_size

    @property
    def language(self):
        self.load()
        return self.source_language

    @property
    def ranges_base(self):
        if self.skeleton is None:
            return 0
        self.skeleton.load()
        return self.skeleton.gnu_ranges_base

    def section(self, name):
        if self.skeleton is not None and name in SKELETON_SECTIONS:
            return self.skeleton.file.section(name)
        return self.file.section(name)

    def address(self, index):
        cdef RawUnit unit = self if self.skeleton is None else self.skeleton
        unit.load()
        return unit.table_item(".debug_addr", unit.addr_base, index, unit.encoding.address_size)

    cdef int load(self) except -1:
        """Make the entries readable. A unit is checked only here, so a bad one can be passed."""
        if self.abbrevs is not None:
            return 0
        if not 2 <= self.encoding.version <= 5:
            self.corrupt(f"its version is {self.encoding.version}, not 2 to 5")
        if self.encoding.address_size not in (2, 4, 8):
            self.corrupt(f"its addresses take {self.encoding.address_size} bytes")
        self.strings = cursor_over(self.file.section(".debug_str"), self.big_endian)
        key = (self.abbrev_offset, self.version, self.address_size, self.offset_size)
        if key not in self.file.abbrevs:
            self.file.abbrevs[key] = self._read_abbrevs()
        self.abbrevs = self.file.abbrevs[key]
        try:
            self._read_bases()
        except BaseException:
            self.abbrevs = None
            raise
        return 0

    cdef Abbrevs _read_abbrevs(self):
        cdef Abbrevs abbrevs
        try:
            table = self.file.table_at(".debug_abbrev", self.abbrev_offset)
            abbrevs = Abbrevs(table, self.encoding)
        except ValueError as error:
            self.corrupt(str(error))
        self.file.count_parsed(".debug_abbrev", abbrevs.length)
        return abbrevs

    cdef int _read_bases(self) except -1:
        cdef Entry root
        cdef Value value
        cdef uint64_t string_base = 0
        if self.encoding.version >= 5:  # a split unit names no bases: each follows a header
            string_base = 2 * self.encoding.offset_size
            self.loclists_base = self.rnglists_base = string_base + 4
        self.entry_at(self.first, &root)
        if find(self, &root, AT_LANGUAGE, &value):
            self.source_language = value.number
        if find(self, &root, AT_STR_OFFSETS_BASE, &value):
            string_base = value.number
        if find(self, &root, AT_ADDR_BASE, &value) or find(self, &root, AT_GNU_ADDR_BASE, &value):
            self.addr_base = value.number
        if find(self, &root, AT_LOCLISTS_BASE, &value):
            self.loclists_base = value.number
        if find(self, &root, AT_RNGLISTS_BASE, &value):
            self.rnglists_base = value.number
        if find(self, &root, AT_GNU_RANGES_BASE, &value):
            self.gnu_ranges_base = value.number
        self.string_offsets = cursor_over(self.file.section(".debug_str_offsets"), self.big_endian)
        skip(&self.string_offsets, string_base)
        return 0

    cdef int corrupt(self, str problem) except -1:
        where = f"{self.file.elf.path}: the DWARF unit at {self.offset:#x}"
        raise DwarfError(f"{where} is corrupt: {problem}")

    cdef int seek(self, uint64_t offset, Cursor *cursor) except -1:
        if self.abbrevs is None:
            self.load()
        if not self.first <= offset < self.end:
            self.corrupt("a reference points outside it")
        cursor[0] = Cursor(
            self.section_start + offset, self.section_start + self.end, self.big_endian, False
        )
        return 0

    cdef int entry_at(self, uint64_t offset, Entry *entry) except -1:
        cdef Cursor cursor
        self.seek(offset, &cursor)
        if not read_entry(self, &cursor, entry):
            self.corrupt("a reference points to no entry")
        return 0

    cdef int skip_children(self, Cursor *cursor, const Entry *parent) except -1:
        """Move on to the next sibling of the entry that was just read."""
        cdef Value sibling
        cdef Entry entry
        cdef uint64_t here = cursor.at - self.section_start - self.offset
        cdef size_t depth = parent.abbrev.has_children
        if depth and find(self, parent, AT_SIBLING, &sibling) and is_local_reference(sibling.form):
            if here <= sibling.number <= here + remaining(cursor):
                skip(cursor, sibling.number - here)
                return 0
        while depth:
            if read_entry(self, cursor, &entry):
                depth += entry.abbrev.has_children
            else:
                depth -= 1
        return 0

    cdef const char *string(self, const Value *value) except? NULL:
        """The text of a value, or NULL if it is of another class."""
        cdef Cursor table = self.strings, offsets
        cdef uint64_t offset = value.number
        cdef int form = value.form
        if form == FORM_STRING:
            return <const char *>value.data
        if form in (FORM_STRX, FORM_STRX1, FORM_STRX2, FORM_STRX3, FORM_STRX4, FORM_GNU_STR_INDEX):
            offsets = self.string_offsets
            offset = read_item(&offsets, value.number, self.encoding.offset_size)
            table.overrun = offsets.overrun
        elif form == FORM_LINE_STRP:
            table = cursor_over(self.file.section(".debug_line_str"), self.big_endian)
        elif form in (FORM_STRP_SUP, FORM_GNU_STRP_ALT):
            table = cursor_over(self.file.supplement.section(".debug_str"), self.big_endian)
        elif form != FORM_STRP:
            return NULL
        skip(&table, offset)
        cdef const char *text = read_string(&table)
        if table.overrun:
            self.corrupt("a name lies outside the table of strings")
        return text

    cdef uint64_t table_item(self, str name, uint64_t base, uint64_t index, int size) except? 0:
        cdef Cursor table = cursor_over(self.file.section(name), self.big_endian)
        skip(&table, base)
        cdef uint64_t item = read_item(&table, index, size)
        if table.overrun:
            self.corrupt(f"an index lies outside {name}")
        return item


cdef inline uint64_t read_item(Cursor *table, uint64_t index, int size) noexcept:
    skip(table, min(index, remaining(table)) * size)  # `min` keeps the product from wrapping
    return read_fixed(table, size)
