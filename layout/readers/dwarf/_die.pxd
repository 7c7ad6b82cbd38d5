cimport cython
from libc.stdint cimport uint64_t

from structprof.layout.readers.dwarf._forms cimport Value
from structprof.layout.readers.dwarf._unit cimport Entry, RawUnit


cdef struct Scope:  # an entry that has children
    uint64_t start
    uint64_t end
    Py_ssize_t parent


@cython.final
cdef class Unit(RawUnit):
    cdef Scope *scopes
    cdef Py_ssize_t scope_count
    cdef bint has_scopes

    cpdef Die die_at(self, uint64_t offset)
    cdef Die die(self, const Entry *entry)
    cdef Die follow(self, const Value *value)
    cdef object decode(self, const Value *value)
    cdef bint is_c(self) noexcept
    cdef int _find_scopes(self) except -1
    cdef Die parent_of(self, uint64_t offset)


@cython.final
cdef class Die:
    cdef readonly Unit unit
    cdef Entry entry

    cpdef Die reference(self, int attribute)
    cpdef str text(self, int attribute)
    cpdef Die holder(self, int attribute)
    cdef Die origin(self)
    cdef Die first_declaration(self)


cdef str decoded(const char *text)
