"""Where every record, enum and typedef is defined, found in one pass over the units."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from structprof.layout.readers.dwarf._abbrevs cimport Abbrev, has_attribute
from structprof.layout.readers.dwarf._cursor cimport Cursor, remaining, with_room
from structprof.layout.readers.dwarf._die cimport Die, Unit
from structprof.layout.readers.dwarf._fingerprint cimport Fingerprints, hash_name, mix
from structprof.layout.readers.dwarf._forms cimport *
from structprof.layout.readers.dwarf._unit cimport Entry, find, read_entry

from structprof.layout.readers.dwarf.errors import DwarfError

cdef enum:
    BUCKETS = 1 << 16
    MAX_NESTING = 1024


cdef struct Definition:
    uint64_t offset
    uint32_t unit
    uint32_t name  # a hash; for a type with none, its line
    uint32_t scope  # a hash
    uint32_t earlier  # 1 + the index of the last one before it in its bucket, or 0
    uint16_t tag
    uint16_t is_private


cdef struct Context:
    uint32_t scope
    bint is_private  # inside a function or an anonymous namespace


@cython.final
cdef class TypeIndex:
    cdef readonly bint has_types
    cdef list units
    cdef object report
    cdef Fingerprints fingerprints
    cdef Definition *items
    cdef size_t count
    cdef uint32_t latest[BUCKETS]

    def __cinit__(self, report):
        self.units = []
        self.report = report
        self.fingerprints = Fingerprints()

    def __dealloc__(self):
        PyMem_Free(self.items)

    def add(self, Unit unit not None):
        cdef Context contexts[MAX_NESTING]
        cdef Cursor cursor
        cdef Entry entry
        cdef int tag, depth = 0
        cdef list imports = []
        self.units.append(unit)
        unit.seek(unit.first, &cursor)
        contexts[0] = Context(0, False)
        while remaining(&cursor):
            if not read_entry(unit, &cursor, &entry):
                depth -= depth > 0
                continue
            tag = entry.abbrev.tag
            if tag in (TAG_STRUCT, TAG_CLASS, TAG_UNION, TAG_ENUM, TAG_TYPEDEF):
                self.note(unit, &entry, contexts[depth])
                self.has_types = True
            elif tag == TAG_BASE:
                self.has_types = True
            elif tag == TAG_IMPORTED_UNIT:
                imported = unit.die(&entry).reference(AT_IMPORT)
                if imported is not None:
                    imports.append(imported.unit)
            if entry.abbrev.has_children:
                if depth + 1 == MAX_NESTING:
                    unit.corrupt("its entries nest too deeply")
                contexts[depth + 1] = contexts[depth]
                depth += 1
                self.enter(unit, &entry, &contexts[depth])
        return imports

    def named(self, str name not None, Unit seen_from=None):
        cdef bytes encoded = name.encode(errors="surrogateescape")
        cdef uint32_t wanted = <uint32_t>hash_name(encoded)
        cdef uint32_t link = self.latest[wanted % BUCKETS]
        cdef Definition *item
        cdef list indexes = []
        while link:
            item = &self.items[link - 1]
            if item.name == wanted:
                if seen_from is None or not item.is_private or self.units[item.unit] is seen_from:
                    indexes.append(link - 1)
            link = item.earlier
        return self.distinct(reversed(indexes))

    def records_and_typedefs(self):
        return self.distinct(self.indexes_but(TAG_ENUM))

    def one_of_each_name(self):
        cdef set seen = set()
        cdef list found = []
        cdef size_t i
        for i in range(self.count):
            key = <uint64_t>self.items[i].scope << 32 | self.items[i].name
            if key not in seen:
                seen.add(key)
                found.append(self.die(&self.items[i]))
        return found

    def indexes_but(self, int tag):
        cdef size_t i
        for i in range(self.count):
            if self.items[i].tag != tag:
                yield i

    cdef list distinct(self, indexes):
        cdef set seen = set()
        cdef list found = []
        cdef Definition *item
        cdef uint64_t shape
        cdef size_t i
        for i in indexes:
            item = &self.items[i]
            try:
                shape = self.fingerprints.of(self.units[item.unit], item.offset)
            except DwarfError as error:
                self.report(error)
                continue
            key = mix(shape, <uint64_t>item.scope << 32 | item.name)
            if key not in seen:
                seen.add(key)
                found.append(self.die(item))
        return found

    cdef Die die(self, const Definition *item):
        return (<Unit>self.units[item.unit]).die_at(item.offset)

    cdef int note(self, Unit unit, const Entry *entry, Context context) except -1:
        if has_attribute(entry.abbrev, AT_DECLARATION) or has_attribute(entry.abbrev, AT_SIGNATURE):
            return 0
        cdef Value line
        cdef Definition item = Definition(
            entry.offset, len(self.units) - 1, self.name_of(unit, entry), context.scope, 0,
            entry.abbrev.tag, context.is_private,
        )
        if is_displaced(entry):
            item.scope = hash_qualified_name(unit, entry)
        self.items = <Definition *>with_room(self.items, self.count, sizeof(Definition))
        if item.name:
            item.earlier = self.latest[item.name % BUCKETS]
            self.latest[item.name % BUCKETS] = self.count + 1
        elif find(unit, entry, AT_DECL_LINE, &line):
            item.name = line.number
        self.items[self.count] = item
        self.count += 1
        return 0

    cdef int enter(self, Unit unit, const Entry *entry, Context *context) except -1:
        """Turn the context of an entry into that of its children."""
        cdef int tag = entry.abbrev.tag
        if tag == TAG_SUBPROGRAM:
            context[0] = Context(0, True)
        elif tag in (TAG_NAMESPACE, TAG_STRUCT, TAG_CLASS, TAG_UNION) and not unit.is_c():
            if is_displaced(entry):
                context.scope = hash_qualified_name(unit, entry)
            else:
                context.scope = <uint32_t>mix(context.scope, self.name_of(unit, entry))
            if tag == TAG_NAMESPACE and not has_attribute(entry.abbrev, AT_NAME):
                context.is_private = True
        return 0

    cdef uint32_t name_of(self, Unit unit, const Entry *entry) except? 0:
        """A hash of the entry's name, or 0 if it has none."""
        cdef Value value
        cdef Die holder
        if find(unit, entry, AT_NAME, &value):
            return <uint32_t>self.fingerprints.of_name(unit, &value)
        if has_attribute(entry.abbrev, AT_SPECIFICATION):
            holder = unit.die(entry).holder(AT_NAME)
            if find(holder.unit, &holder.entry, AT_NAME, &value):
                return <uint32_t>self.fingerprints.of_name(holder.unit, &value)
        return 0


cdef inline bint is_displaced(const Entry *entry) noexcept:
    """Whether the entry may stand outside its true scope."""
    cdef const Abbrev *abbrev = entry.abbrev
    return has_attribute(abbrev, AT_SPECIFICATION) or has_attribute(abbrev, AT_SIGNATURE)


cdef uint32_t hash_qualified_name(Unit unit, const Entry *entry) except? 0:
    cdef Die die = unit.die(entry)
    die = die.reference(AT_SIGNATURE) or die
    return <uint32_t><Py_ssize_t>hash(die.qualified_name)
