cimport cython
from libc.stdint cimport uint8_t, uint64_t

from structprof.layout.readers.dwarf._cursor cimport Cursor
from structprof.layout.readers.dwarf._die cimport Unit
from structprof.layout.readers.dwarf._forms cimport Value
from structprof.layout.readers.dwarf._unit cimport Entry

cdef enum:
    MEMO_SIZE = 1 << 15


cdef struct Memo:
    const uint8_t *entry
    uint64_t hashes[2]  # by name, and by value; 0 until known


cdef struct NameMemo:
    const uint8_t *name
    uint64_t hash


@cython.final
cdef class Fingerprints:
    cdef Memo memos[MEMO_SIZE]
    cdef NameMemo names[MEMO_SIZE]
    cdef int depth
    cdef size_t work

    cdef uint64_t of(self, Unit unit, uint64_t offset) except 0
    cdef uint64_t of_name(self, Unit unit, const Value *value) except 0
    cdef uint64_t of_type(self, Unit unit, uint64_t offset, bint by_value) except 0
    cdef uint64_t of_reference(self, Unit unit, const Value *value, bint by_value) except 0
    cdef uint64_t of_tree(self, Unit unit, Cursor *cursor, Entry *entry, bint by_value) except 0
    cdef uint64_t of_attributes(self, Unit unit, const Entry *entry, bint by_value) except 0


cdef inline uint64_t mix(uint64_t state, uint64_t value) noexcept:
    """Never 0."""
    state = (state ^ value) * 0x9E3779B97F4A7C15ULL
    return (state ^ state >> 29) or 1


cdef inline uint64_t hash_name(const char *name) noexcept:
    """Spaces do not count: compilers and users differ on those in a template's arguments."""
    cdef uint64_t state = 0xCBF29CE484222325ULL
    while name[0]:
        if name[0] != c' ':
            state = (state ^ <uint8_t>name[0]) * 0x100000001B3ULL
        name += 1
    return mix(state, 0)
