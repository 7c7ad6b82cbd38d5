"""Quick walks over all the entries of a unit."""

from structprof.layout.readers.dwarf._abbrevs cimport has_attribute
from structprof.layout.readers.dwarf._cursor cimport Cursor, remaining
from structprof.layout.readers.dwarf._die cimport Unit
from structprof.layout.readers.dwarf._forms cimport *
from structprof.layout.readers.dwarf._unit cimport Entry, find, read_entry

cdef enum:
    OP_ADDR = 0x03
    OP_CONST4U = 0x0C
    OP_CONST8U = 0x0E
    OP_FORM_TLS_ADDRESS = 0x9B
    OP_ADDRX = 0xA1
    OP_CONSTX = 0xA2
    OP_GNU_PUSH_TLS_ADDRESS = 0xE0
    OP_GNU_ADDR_INDEX = 0xFB
    OP_GNU_CONST_INDEX = 0xFC

ctypedef bint (*Test)(Unit, const Entry *) noexcept


def functions(Unit unit not None):
    return select(unit, TAG_SUBPROGRAM, has_code)


def variables(Unit unit not None):
    return select(unit, TAG_VARIABLE, is_static)


def unplaced_externals(Unit unit not None):
    return select(unit, TAG_VARIABLE, is_unplaced_external)


def typedefs(Unit unit not None):
    return select(unit, TAG_TYPEDEF, NULL)


cdef list select(Unit unit, int tag, Test test):
    cdef Cursor cursor
    cdef Entry entry
    cdef list found = []
    unit.seek(unit.first, &cursor)
    while remaining(&cursor):
        if read_entry(unit, &cursor, &entry) and entry.abbrev.tag == tag:
            if test == NULL or test(unit, &entry):
                found.append(unit.die(&entry))
    return found


cdef bint has_code(Unit unit, const Entry *entry) noexcept:
    return has_attribute(entry.abbrev, AT_LOW_PC) or has_attribute(entry.abbrev, AT_RANGES)


cdef bint is_unplaced_external(Unit unit, const Entry *entry) noexcept:
    return has_attribute(entry.abbrev, AT_EXTERNAL) and not has_attribute(entry.abbrev, AT_LOCATION)


cdef bint is_static(Unit unit, const Entry *entry) noexcept:
    cdef Value location
    if not find(unit, entry, AT_LOCATION, &location):
        return False
    if not is_block(location.form) or location.number == 0:
        return False
    cdef int first = location.data[0], last = location.data[location.number - 1]
    if first in (OP_CONST4U, OP_CONST8U, OP_CONSTX, OP_GNU_CONST_INDEX):
        return last in (OP_FORM_TLS_ADDRESS, OP_GNU_PUSH_TLS_ADDRESS)
    return first in (OP_ADDR, OP_ADDRX, OP_GNU_ADDR_INDEX)
