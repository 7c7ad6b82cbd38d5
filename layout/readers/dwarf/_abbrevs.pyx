"""Abbreviation tables, which say what tag and attributes each entry of a unit has."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdlib cimport bsearch, qsort

from structprof.layout.readers.dwarf._cursor cimport (
    cursor_over, read_sleb, read_uleb, remaining, with_room,
)
from structprof.layout.readers.dwarf._forms cimport FORM_IMPLICIT_CONST, form_size

# No compiler comes near it. Without a limit, one byte of a unit could cost any amount of work.
cdef enum:
    MAX_ATTRIBUTES = 255


@cython.final
cdef class Abbrevs:
    def __cinit__(self, table, Encoding encoding):
        cdef Cursor cursor = cursor_over(table, False)
        cdef Abbrev abbrev
        cdef bint in_order = True
        cdef size_t i, first = 0
        while remaining(&cursor):
            abbrev.code = read_uleb(&cursor)
            if abbrev.code == 0:
                break
            abbrev.tag = read_uleb(&cursor) & 0xFFFF
            abbrev.has_children = read_fixed(&cursor, 1) != 0
            self._read_specs(&cursor, &encoding, &abbrev)
            self.items = <Abbrev *>with_room(self.items, self.count, sizeof(Abbrev))
            self.items[self.count] = abbrev
            self.count += 1
            in_order &= abbrev.code == self.count
        self.length = len(table) - remaining(&cursor)
        for i in range(self.count):  # only now has the array of specs stopped moving
            self.items[i].specs = self.specs + first
            first += self.items[i].count
        if not in_order:
            qsort(self.items, self.count, sizeof(Abbrev), by_code)

    def __dealloc__(self):
        PyMem_Free(self.items)
        PyMem_Free(self.specs)

    cdef int _read_specs(self, Cursor *cursor, const Encoding *encoding, Abbrev *abbrev) except -1:
        cdef uint64_t attribute, form
        cdef Spec spec
        abbrev.count = abbrev.size = 0
        while True:
            attribute = read_uleb(cursor)
            form = read_uleb(cursor)
            if cursor.overrun or (attribute | form) > 0xFFFF or abbrev.count > MAX_ATTRIBUTES:
                raise ValueError("its abbreviations are malformed")
            if attribute == 0 and form == 0:
                return 0
            spec.attribute = attribute
            spec.form = form
            spec.size = form_size(form, encoding)
            spec.constant = read_sleb(cursor) if form == FORM_IMPLICIT_CONST else 1
            self.specs = <Spec *>with_room(self.specs, self.spec_count, sizeof(Spec))
            self.specs[self.spec_count] = spec
            self.spec_count += 1
            abbrev.count += 1
            if abbrev.size != VARIES:
                abbrev.size = VARIES if spec.size == VARIES else abbrev.size + spec.size

    cdef const Abbrev *search(self, uint64_t code) noexcept:
        cdef Abbrev key
        if self.count == 0:
            return NULL
        key.code = code
        return <const Abbrev *>bsearch(&key, self.items, self.count, sizeof(Abbrev), by_code)


cdef int by_code(const void *left, const void *right) noexcept nogil:
    cdef uint64_t a = (<const Abbrev *>left).code, b = (<const Abbrev *>right).code
    return (a > b) - (a < b)
