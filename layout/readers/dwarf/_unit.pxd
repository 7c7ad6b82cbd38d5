from libc.stdint cimport uint8_t, uint64_t

from structprof.layout.readers.dwarf._abbrevs cimport Abbrev, Abbrevs, find_value, skip_attributes
from structprof.layout.readers.dwarf._cursor cimport Cursor, read_uleb
from structprof.layout.readers.dwarf._forms cimport Encoding, Value


cdef struct Entry:
    uint64_t offset
    const Abbrev *abbrev  # NULL where a list of children ends
    Cursor attributes


cdef class RawUnit:
    cdef readonly object file, signature
    cdef public RawUnit skeleton
    cdef readonly uint64_t offset, end
    cdef readonly bint big_endian

    cdef object info, header_dwo_id
    cdef const uint8_t *section_start
    cdef Encoding encoding
    cdef uint64_t first, abbrev_offset, type_offset

    # Set by `load`.
    cdef Abbrevs abbrevs
    cdef Cursor strings, string_offsets
    cdef uint64_t source_language, addr_base, loclists_base, rnglists_base, gnu_ranges_base

    cdef int load(self) except -1
    cdef Abbrevs _read_abbrevs(self)
    cdef int _read_bases(self) except -1
    cdef int corrupt(self, str problem) except -1
    cdef int seek(self, uint64_t offset, Cursor *cursor) except -1
    cdef int entry_at(self, uint64_t offset, Entry *entry) except -1
    cdef int skip_children(self, Cursor *cursor, const Entry *parent) except -1
    cdef const char *string(self, const Value *value) except? NULL
    cdef uint64_t table_item(self, str name, uint64_t base, uint64_t index, int size) except? 0


cdef inline int read_entry(RawUnit unit, Cursor *cursor, Entry *entry) except -1:
    """Step over one entry and its attributes, and say whether there was one.

    The end of the unit ends every open list of children.
    """
    entry.offset = cursor.at - unit.section_start
    entry.abbrev = NULL
    if cursor.at == cursor.end:
        return False
    cdef uint64_t code = read_uleb(cursor)
    if code == 0:
        return False
    if code <= unit.abbrevs.count and unit.abbrevs.items[code - 1].code == code:
        entry.abbrev = &unit.abbrevs.items[code - 1]
    else:
        entry.abbrev = unit.abbrevs.search(code)
        if entry.abbrev == NULL:
            unit.corrupt("an entry has an unknown abbreviation")
    entry.attributes = cursor[0]
    skip_attributes(cursor, entry.abbrev, &unit.encoding)
    if cursor.overrun:
        unit.corrupt("an entry is cut short, or has an unknown form")
    return True


cdef inline bint find(RawUnit unit, const Entry *entry, int attribute, Value *value) noexcept:
    return find_value(entry.attributes, entry.abbrev, &unit.encoding, attribute, value)
