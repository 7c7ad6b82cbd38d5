"""Hashes that find the copies of a type in other units, with no Python object for any of them.

A hash covers all that a type holds by value, but only the name of a record that it points to: one
unit may define that record and another merely declare it. Equal hashes mean equal types. The
reverse need not hold, say between compilers, so `identity.py` has the last word.
"""

cimport cython

from structprof.layout.readers.dwarf._abbrevs cimport Spec, has_attribute, read_value, skip_value
from structprof.layout.readers.dwarf._cursor cimport remaining
from structprof.layout.readers.dwarf._die cimport Die
from structprof.layout.readers.dwarf._forms cimport *
from structprof.layout.readers.dwarf._unit cimport find, read_entry

cdef enum:
    TAG_PARAMETER = 0x05
    TAG_POINTER = 0x0F
    TAG_REFERENCE = 0x10
    TAG_FUNCTION = 0x15
    TAG_VARIANT = 0x19
    TAG_INHERITANCE = 0x1C
    TAG_MEMBER_POINTER = 0x1F
    TAG_SUBRANGE = 0x21
    TAG_ENUMERATOR = 0x28
    TAG_VARIANT_PART = 0x33
    TAG_RVALUE_REFERENCE = 0x42

    AT_BYTE_SIZE = 0x0B
    AT_BIT_OFFSET = 0x0C
    AT_BIT_SIZE = 0x0D
    AT_CONST_VALUE = 0x1C
    AT_UPPER_BOUND = 0x2F
    AT_COUNT = 0x37
    AT_DATA_MEMBER_LOCATION = 0x38
    AT_DATA_BIT_OFFSET = 0x6B
    AT_ALIGNMENT = 0x88

    # Limits on one type, which only a cycle or a crafted file reaches.
    MAX_DEPTH = 1000
    MAX_WORK = 1 << 22


@cython.final
cdef class Fingerprints:
    cdef uint64_t of(self, Unit unit, uint64_t offset) except 0:
        self.depth = self.work = 0
        return self.of_type(unit, offset, True)

    cdef uint64_t of_name(self, Unit unit, const Value *value) except 0:
        """A linker keeps one copy of each string, so most names have been met at their address."""
        cdef const uint8_t *key = NULL
        if value.form == FORM_STRP and value.number < remaining(&unit.strings):
            key = unit.strings.at + value.number
        cdef NameMemo *memo = &self.names[mix(0, <size_t>key) % MEMO_SIZE]
        cdef const char *text
        if key == NULL or memo.name != key:
            text = unit.string(value)
            memo[0] = NameMemo(key, 1 if text == NULL else hash_name(text))
        return memo.hash

    cdef uint64_t of_type(self, Unit unit, uint64_t offset, bint by_value) except 0:
        cdef Cursor cursor
        cdef Entry entry
        cdef Value value
        cdef uint64_t found
        unit.seek(offset, &cursor)
        cdef const uint8_t *key = cursor.at
        cdef Memo *memo = &self.memos[(<size_t>key >> 2) % MEMO_SIZE]
        if memo.entry == key and memo.hashes[by_value]:
            return memo.hashes[by_value]
        if not read_entry(unit, &cursor, &entry):
            unit.corrupt("a reference points to no entry")
        if by_value or not is_nominal(entry.abbrev.tag):
            found = self.of_tree(unit, &cursor, &entry, by_value)
        elif find(unit, &entry, AT_NAME, &value):
            found = self.of_name(unit, &value)
        elif find(unit, &entry, AT_SIGNATURE, &value) or find(unit, &entry, AT_DECL_LINE, &value):
            found = mix(entry.abbrev.tag, value.number)
        else:
            found = mix(entry.abbrev.tag, 0)
        if memo.entry != key:
            memo.entry = key
            memo.hashes[0] = memo.hashes[1] = 0
        memo.hashes[by_value] = found
        return found

    cdef uint64_t of_reference(self, Unit unit, const Value *value, bint by_value) except 0:
        if is_local_reference(value.form):
            return self.of_type(unit, unit.offset + value.number, by_value)
        if value.form == FORM_REF_SIG8:  # already a hash of the type
            return mix(FORM_REF_SIG8, value.number)
        cdef Die die = unit.follow(value)
        return 1 if die is None else self.of_type(die.unit, die.entry.offset, by_value)

    cdef uint64_t of_tree(self, Unit unit, Cursor *cursor, Entry *entry, bint by_value) except 0:
        """Hash the entry that was just read, and move the cursor past its children."""
        cdef Entry child
        self.depth += 1
        if self.depth > MAX_DEPTH or self.work > MAX_WORK:
            unit.corrupt("a type contains itself")
        by_value &= entry.abbrev.tag not in (
            TAG_POINTER, TAG_REFERENCE, TAG_RVALUE_REFERENCE, TAG_MEMBER_POINTER, TAG_FUNCTION
        )
        cdef uint64_t state = self.of_attributes(unit, entry, by_value)
        while entry.abbrev.has_children and read_entry(unit, cursor, &child):
            self.work += 1
            if shapes_its_parent(&child):
                state = mix(state, self.of_tree(unit, cursor, &child, by_value))
            else:
                unit.skip_children(cursor, &child)
        self.depth -= 1
        return state

    cdef uint64_t of_attributes(self, Unit unit, const Entry *entry, bint by_value) except 0:
        cdef Cursor cursor = entry.attributes
        cdef uint64_t state = mix(entry.abbrev.tag, 0), part
        cdef const Spec *spec
        cdef Value value
        cdef int i
        for i in range(entry.abbrev.count):
            spec = &entry.abbrev.specs[i]
            if spec.attribute == AT_NAME:
                read_value(&cursor, spec, &unit.encoding, &value)
                part = self.of_name(unit, &value)
            elif spec.attribute in (AT_TYPE, AT_SIGNATURE):
                read_value(&cursor, spec, &unit.encoding, &value)
                part = self.of_reference(unit, &value, by_value)
            elif spec.attribute in (
                AT_BYTE_SIZE, AT_BIT_OFFSET, AT_BIT_SIZE, AT_CONST_VALUE, AT_UPPER_BOUND, AT_COUNT,
                AT_DATA_MEMBER_LOCATION, AT_DATA_BIT_OFFSET, AT_ALIGNMENT,
            ):
                read_value(&cursor, spec, &unit.encoding, &value)
                part = hash_number(&value)
            else:
                skip_value(&cursor, spec, &unit.encoding)
                continue
            state += mix(mix(spec.attribute, 0), part)  # a sum, since their order is arbitrary
        return state or 1


cdef inline bint is_nominal(int tag) noexcept:
    return tag in (TAG_STRUCT, TAG_CLASS, TAG_UNION, TAG_ENUM, TAG_TYPEDEF)


cdef inline bint shapes_its_parent(const Entry *entry) noexcept:
    if entry.abbrev.tag == TAG_MEMBER:  # a static one is a declaration
        return not has_attribute(entry.abbrev, AT_DECLARATION)
    return entry.abbrev.tag in (
        TAG_INHERITANCE, TAG_VARIANT_PART, TAG_VARIANT, TAG_ENUMERATOR, TAG_SUBRANGE, TAG_PARAMETER
    )


cdef inline uint64_t hash_number(const Value *value) noexcept:
    cdef uint64_t i, state = value.number
    if is_block(value.form):
        for i in range(value.number):
            state = mix(state, value.data[i])
    return state
