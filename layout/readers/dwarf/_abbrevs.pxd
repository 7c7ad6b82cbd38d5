cimport cython
from libc.stdint cimport int16_t, uint16_t, uint64_t

from structprof.layout.readers.dwarf._cursor cimport Cursor, read_fixed, skip
from structprof.layout.readers.dwarf._forms cimport VARIES, Encoding, Value, read_form


cdef struct Spec:
    uint64_t constant  # the value, for a form that takes no bytes
    uint16_t attribute
    uint16_t form
    int16_t size  # or VARIES


cdef struct Abbrev:
    uint64_t code
    const Spec *specs
    int count
    int size  # of all its attributes, or VARIES
    int tag
    bint has_children


@cython.final
cdef class Abbrevs:
    cdef size_t length  # in the section
    cdef Abbrev *items
    cdef size_t count
    cdef Spec *specs
    cdef size_t spec_count

    cdef int _read_specs(self, Cursor *cursor, const Encoding *encoding, Abbrev *abbrev) except -1
    cdef const Abbrev *search(self, uint64_t code) noexcept


cdef inline void read_value(
    Cursor *cursor, const Spec *spec, const Encoding *encoding, Value *value
) noexcept:
    if spec.size == VARIES:
        read_form(cursor, spec.form, encoding, value)
    else:
        value.form = spec.form
        value.number = read_fixed(cursor, spec.size) if spec.size else spec.constant


cdef inline void skip_value(Cursor *cursor, const Spec *spec, const Encoding *encoding) noexcept:
    cdef Value ignored
    if spec.size == VARIES:
        read_form(cursor, spec.form, encoding, &ignored)
    else:
        skip(cursor, spec.size)


cdef inline void skip_attributes(
    Cursor *cursor, const Abbrev *abbrev, const Encoding *encoding
) noexcept:
    cdef int i
    if abbrev.size != VARIES:
        skip(cursor, abbrev.size)
        return
    for i in range(abbrev.count):
        skip_value(cursor, &abbrev.specs[i], encoding)


cdef inline int position_of(const Abbrev *abbrev, int attribute) noexcept:
    cdef int i
    for i in range(abbrev.count):
        if abbrev.specs[i].attribute == attribute:
            return i
    return -1


cdef inline bint has_attribute(const Abbrev *abbrev, int attribute) noexcept:
    return position_of(abbrev, attribute) >= 0


cdef inline bint find_value(
    Cursor cursor, const Abbrev *abbrev, const Encoding *encoding, int attribute, Value *value
) noexcept:
    """Read one attribute of the entry whose attributes start at the cursor."""
    cdef int i, position = position_of(abbrev, attribute)
    if position < 0:
        return False
    for i in range(position):
        skip_value(&cursor, &abbrev.specs[i], encoding)
    read_value(&cursor, &abbrev.specs[position], encoding, value)
    return not cursor.overrun
