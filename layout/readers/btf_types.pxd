# C types for btf_types.py, which runs for each member of a kernel. Rebuild after changing either.

cimport cython

from structprof.btf.table cimport Btf

ctypedef long long number

cdef dict _MAKERS
cdef object _FIELD


@cython.final
cdef class Decoder:
    cdef readonly Btf btf
    cdef readonly object pointer_size, abi
    cdef readonly set stand_ins
    cdef readonly list made
    cdef dict _natural
    cdef dict _typedef_names
    cdef bint _has_narrow

    cpdef get(self, number id_, int depth=*)

    @cython.locals(btf=Btf)
    cdef _make(self, number id_, int depth)

    @cython.locals(id_=number, start=number, width=number, bits=number, unit=number, end=number)
    cpdef list members(self, number record)

    cpdef implied_align(self, number id_, end, start)

    @cython.locals(align=number)
    cdef number _natural_align(self, number id_, int depth)
