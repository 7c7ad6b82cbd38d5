# Attribute forms, and those of DWARF's other numbers that compiled code needs.

from libc.stdint cimport uint8_t, uint64_t

from structprof.layout.readers.dwarf._cursor cimport (
    Cursor, read_fixed, read_sleb, read_string, read_uleb, skip,
)


cdef enum:
    TAG_CLASS = 0x02
    TAG_ENUM = 0x04
    TAG_MEMBER = 0x0D
    TAG_STRUCT = 0x13
    TAG_TYPEDEF = 0x16
    TAG_UNION = 0x17
    TAG_BASE = 0x24
    TAG_SUBPROGRAM = 0x2E
    TAG_VARIABLE = 0x34
    TAG_NAMESPACE = 0x39
    TAG_IMPORTED_UNIT = 0x3D

    AT_SIBLING = 0x01
    AT_LOCATION = 0x02
    AT_NAME = 0x03
    AT_STMT_LIST = 0x10
    AT_LOW_PC = 0x11
    AT_LANGUAGE = 0x13
    AT_IMPORT = 0x18
    AT_ABSTRACT_ORIGIN = 0x31
    AT_DECL_LINE = 0x3B
    AT_DECLARATION = 0x3C
    AT_EXTERNAL = 0x3F
    AT_SPECIFICATION = 0x47
    AT_TYPE = 0x49
    AT_RANGES = 0x55
    AT_SIGNATURE = 0x69

    FORM_ADDR = 0x01
    FORM_BLOCK2 = 0x03
    FORM_BLOCK4 = 0x04
    FORM_DATA2 = 0x05
    FORM_DATA4 = 0x06
    FORM_DATA8 = 0x07
    FORM_STRING = 0x08
    FORM_BLOCK = 0x09
    FORM_BLOCK1 = 0x0A
    FORM_DATA1 = 0x0B
    FORM_FLAG = 0x0C
    FORM_SDATA = 0x0D
    FORM_STRP = 0x0E
    FORM_UDATA = 0x0F
    FORM_REF_ADDR = 0x10
    FORM_REF1 = 0x11
    FORM_REF2 = 0x12
    FORM_REF4 = 0x13
    FORM_REF8 = 0x14
    FORM_REF_UDATA = 0x15
    FORM_INDIRECT = 0x16
    FORM_SEC_OFFSET = 0x17
    FORM_EXPRLOC = 0x18
    FORM_FLAG_PRESENT = 0x19
    FORM_STRX = 0x1A
    FORM_ADDRX = 0x1B
    FORM_REF_SUP4 = 0x1C
    FORM_STRP_SUP = 0x1D
    FORM_DATA16 = 0x1E
    FORM_LINE_STRP = 0x1F
    FORM_REF_SIG8 = 0x20
    FORM_IMPLICIT_CONST = 0x21
    FORM_LOCLISTX = 0x22
    FORM_RNGLISTX = 0x23
    FORM_REF_SUP8 = 0x24
    FORM_STRX1 = 0x25
    FORM_STRX2 = 0x26
    FORM_STRX3 = 0x27
    FORM_STRX4 = 0x28
    FORM_ADDRX1 = 0x29
    FORM_ADDRX2 = 0x2A
    FORM_ADDRX3 = 0x2B
    FORM_ADDRX4 = 0x2C
    FORM_GNU_ADDR_INDEX = 0x1F01
    FORM_GNU_STR_INDEX = 0x1F02
    FORM_GNU_REF_ALT = 0x1F20
    FORM_GNU_STRP_ALT = 0x1F21

    VARIES = -1


cdef struct Encoding:
    int version
    int address_size
    int offset_size


cdef struct Value:
    int form
    uint64_t number  # for a block, its length
    const uint8_t *data  # of a block or an inline string


cdef inline int form_size(int form, const Encoding *encoding) noexcept:
    """The size of a form that is one fixed-size integer; else VARIES."""
    if form in (FORM_DATA1, FORM_FLAG, FORM_REF1, FORM_STRX1, FORM_ADDRX1):
        return 1
    if form in (FORM_DATA2, FORM_REF2, FORM_STRX2, FORM_ADDRX2):
        return 2
    if form in (FORM_STRX3, FORM_ADDRX3):
        return 3
    if form in (FORM_DATA4, FORM_REF4, FORM_REF_SUP4, FORM_STRX4, FORM_ADDRX4):
        return 4
    if form in (FORM_DATA8, FORM_REF8, FORM_REF_SUP8, FORM_REF_SIG8):
        return 8
    if form in (FORM_FLAG_PRESENT, FORM_IMPLICIT_CONST):
        return 0
    if form == FORM_ADDR or (form == FORM_REF_ADDR and encoding.version == 2):
        return encoding.address_size
    if form in (
        FORM_STRP, FORM_LINE_STRP, FORM_STRP_SUP, FORM_GNU_STRP_ALT,
        FORM_REF_ADDR, FORM_GNU_REF_ALT, FORM_SEC_OFFSET,
    ):
        return encoding.offset_size
    return VARIES


cdef inline bint is_block(int form) noexcept:
    return form in (FORM_BLOCK, FORM_BLOCK1, FORM_BLOCK2, FORM_BLOCK4, FORM_EXPRLOC, FORM_DATA16)


cdef inline bint is_local_reference(int form) noexcept:
    return FORM_REF1 <= form <= FORM_REF_UDATA


cdef inline void read_form(
    Cursor *cursor, int form, const Encoding *encoding, Value *value
) noexcept:
    """An unknown form has no known size, and so counts as an overrun."""
    if form == FORM_INDIRECT:
        form = <int>read_uleb(cursor)
    cdef int size = form_size(form, encoding)
    value[0] = Value(form, 0, NULL)
    if size != VARIES:
        value.number = read_fixed(cursor, size) if size else 1
    elif form == FORM_STRING:
        value.data = <const uint8_t *>read_string(cursor)
    elif form == FORM_SDATA:
        value.number = read_sleb(cursor)
    elif form in (
        FORM_UDATA, FORM_REF_UDATA, FORM_STRX, FORM_ADDRX, FORM_LOCLISTX, FORM_RNGLISTX,
        FORM_GNU_ADDR_INDEX, FORM_GNU_STR_INDEX,
    ):
        value.number = read_uleb(cursor)
    elif is_block(form):
        if form in (FORM_BLOCK, FORM_EXPRLOC):
            value.number = read_uleb(cursor)
        elif form == FORM_DATA16:
            value.number = 16
        else:
            size = 1 if form == FORM_BLOCK1 else 2 if form == FORM_BLOCK2 else 4
            value.number = read_fixed(cursor, size)
        value.data = cursor.at
        if not skip(cursor, value.number):
            value.number = 0
    else:
        cursor.overrun = True
