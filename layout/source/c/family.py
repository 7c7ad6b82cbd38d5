"""A record, the types that embed it, and the files in which any of them may be used."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from structprof.layout.source.c.declarations import (
    ARRAY,
    POINTER,
    RECORDS,
    Shape,
    bare,
    base_shape,
    tag_of,
)
from structprof.layout.source.c.names import Names
from structprof.layout.source.c.units import Unit, Units, may_be_cpp
from structprof.layout.source.syntax import kind, part, text, within
from structprof.layout.source.text import words_in
from structprof.layout.source.tree import C_FAMILY

_POINTING_TEMPLATES = ("unique_ptr", "shared_ptr", "weak_ptr", "span", "reference_wrapper")


class Family:
    def __init__(self, units: Units, home: Unit, record: Node) -> None:
        self.home = home
        self.record = record
        self.tag = tag_of(home, record)
        self.tags = {self.tag}  # with those of the types that embed it
        self.words: set[str] = set()  # the tags, and typedefs of them or of pointers to them
        self.names = Names()
        self._all = units
        self._seen: set[str] = set()
        self._sought: set[str] = set()
        self._has_cpp = False
        self._add(home.source.path)
        while new := self._new_words():
            for path in units.tree.mentioning(new, C_FAMILY):
                source = units.tree.source(path)
                if path not in self._seen and self.is_named_in(source.text, may_be_cpp(source)):
                    self._add(path)
        self._add_allocating_files()
        self.leading = self._leading_types()

    @property
    def units(self) -> list[Unit]:
        return self.names.units

    def each(self, *kinds: str) -> Iterator[tuple[Unit, Node]]:
        return ((unit, node) for unit in self.units for node in unit.all(*kinds))

    def holds(self, shape: Shape | None) -> bool:
        """Whether an object of this type has the record inside it."""
        if shape is None or not (shape := self.names.resolved(shape)).is_object:
            return False
        arguments = () if shape.name in _POINTING_TEMPLATES else shape.arguments
        return shape.name in self.tags or any(
            one.name in self.words
            and one.name != shape.name
            and self.holds(one._replace(arguments=()))
            for one in arguments
        )

    def pointed_to(self, shape: Shape | None) -> str | None:
        """The tag of the family's type that this is a pointer to, or an array of."""
        shape = shape and self.names.resolved(shape)
        if shape and shape.steps.startswith((POINTER, ARRAY)) and shape.name in self.tags:
            return None if shape.steps[1:].strip(ARRAY) else shape.name
        return None

    def points(self, unit: Unit, expression: Node) -> bool:
        """Whether the expression, casts aside, is the address of one of the family."""
        return bool(self.pointed_to(self.names.shape_of(unit, bare(expression))))

    def measured(self, unit: Unit, size_of: Node) -> Shape | None:
        """The type that a `sizeof` is taken of."""
        written, value = part(size_of, "type"), part(size_of, "value")
        if written:
            return self.names.resolved(base_shape(unit, written))
        shape = self.names.shape_of(unit, value)
        if shape is None and value and bare(value).type == "identifier":
            return self.names.resolved(Shape(text(bare(value))))  # it looked like a variable
        return shape

    def sizes_in(self, unit: Unit, node: Node | None) -> list[Node]:
        sizes = within(node, "sizeof_expression")
        return [size for size in sizes if self.holds(self.measured(unit, size))]

    def is_named_in(self, code: str, is_cpp: bool = False) -> bool:
        """In C, `file` is not `struct file`."""
        found = {word for word in self.words if word in code} & words_in(code)
        if is_cpp or self._has_cpp:
            return bool(found)
        return any(
            word in self.names.typedefs or re.search(rf"\b(struct|union)\s+{word}\b", code)
            for word in found
        )

    def _add(self, path: str) -> None:
        if path in self._seen:
            return
        self._seen.add(path)
        unit = self._all[path]
        tags = (tag_of(unit, one) for one in unit.all(*RECORDS) if part(one, "body"))
        is_stranger = self.tag in tags and self.home.source.path not in self._all.seen_by(path)
        if not is_stranger:  # another program's type of the same name
            self.names.add(unit)
            self._has_cpp |= unit.is_cpp

    def _new_words(self) -> set[str]:
        """Take in what the files so far show, and return the names to look for in others."""
        names = self.names
        fields = [field for same_name in names.fields.values() for field in same_name]
        homes = {self.tag: self.home}
        while True:
            homes |= {field.owner: field.unit for field in fields if self.holds(field.shape)}
            homes |= {
                name: unit
                for name, (shape, unit) in names.typedefs.items()
                if names.resolved(shape).name in self.tags or self.holds(shape)
            }
            before = len(self.tags), len(self.words)
            self.tags |= {field.owner for field in fields if self.holds(field.shape)}
            self.words |= {name for name in homes if name.isidentifier()}
            if before == (len(self.tags), len(self.words)):
                break
        shared = {name for name in self.words & homes.keys() if self._is_shared(homes[name])}
        new, self._sought = shared - self._sought, self._sought | shared
        return new

    def _leading_types(self) -> set[str]:
        """Those at the record's own address: its bases or first member, and theirs in turn."""
        names, leading, waiting = self.names, set[str](), [self.tag]
        while waiting:
            owner = waiting.pop()
            self._add_definition(owner)
            own = [
                field for all_ in names.fields.values() for field in all_ if field.owner == owner
            ]
            own.sort(key=lambda field: field.node.start_byte)
            bases = [field for field in own if kind(field.node.parent) == "base_class_clause"]
            for shape in (names.resolved(field.shape) for field in bases or own[:1]):
                if shape.is_object and shape.name not in leading:
                    leading.add(shape.name)
                    waiting.append(shape.name)
        return leading

    def _add_definition(self, tag: str) -> None:
        defines = re.compile(rf"(struct|class)\s+{re.escape(tag)}\s*[{{:]")
        for path in () if tag in self.names.records else self._all.seen_by(self.home.source.path):
            code = self._all.tree.source(path).text
            if tag in code and defines.search(code):
                self._add(path)

    def _add_allocating_files(self) -> None:
        """`conn->peer = malloc(sizeof *conn->peer)` allocates one without naming its type."""
        declared = [(name, *found) for name, found in self.names.globals.items()]
        for name, fields in self.names.fields.items():
            declared += [(name, field.shape, field.unit) for field in fields if name]
        pointers = {
            name
            for name, shape, unit in declared
            if self._is_pointer(shape) and self._is_shared(unit)
        }
        for path in self._all.tree.mentioning(pointers, C_FAMILY):
            if not pointers.isdisjoint(_allocated_into(self._all.tree.source(path).text)):
                self._add(path)

    def _is_pointer(self, shape: Shape) -> bool:
        shape = self.names.resolved(shape)
        return shape.name in self.tags and set(shape.steps) - {ARRAY} == {POINTER}

    def _is_shared(self, unit: Unit) -> bool:
        return self._all.is_shared(unit.source.path)


def _allocated_into(code: str) -> Iterator[str]:
    """The names that statements with an allocation assign to."""
    for match in re.finditer(r"alloc|memalign", code):
        statement = code[code.rfind(";", 0, match.start()) + 1 : code.find(";", match.end())]
        yield from re.findall(r"\b(\w+)\s*(?:\[[^\]]*\]\s*)?=", statement)
        if match[0] == "memalign":
            yield from words_in(statement)
