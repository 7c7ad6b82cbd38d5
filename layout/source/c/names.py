"""The types of names and expressions, as far as they can be told without a compiler."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from structprof.layout.source.c.declarations import (
    ARRAY,
    DECLARATIONS,
    FUNCTION,
    POINTER,
    RECORDS,
    REFERENCE,
    Declared,
    Shape,
    base_shape,
    callee,
    cast_type,
    declared_by,
    has_specifier,
    operator,
    parameters,
    statements,
    tag_of,
)
from structprof.layout.source.c.units import Unit
from structprof.layout.source.syntax import ancestors, enclosing, kind, part, text
from structprof.layout.source.text import last_name

_DEEPEST = 32
_SCOPES = (
    "compound_statement",
    "for_statement",
    "declaration_list",
    "field_declaration_list",
    "translation_unit",
)
_OWNING_POINTERS = ("unique_ptr", "shared_ptr")


class Field(NamedTuple):
    owner: str
    shape: Shape
    unit: Unit
    node: Node


class Names:
    """The typedefs, members and globals of some files."""

    def __init__(self) -> None:
        self.units: list[Unit] = []
        self.typedefs: dict[str, tuple[Shape, Unit]] = {}
        self.fields: dict[str, list[Field]] = defaultdict(list)  # bases and unnamed ones under ""
        self.globals: dict[str, tuple[Shape, Unit]] = {}
        self.records: dict[str, tuple[Node, Unit]] = {}
        self.functions: dict[str, list[tuple[Unit, Node]]] = defaultdict(list)
        self._scopes: dict[int, dict[str, Declared]] = {}

    def add(self, unit: Unit) -> None:
        self.units.append(unit)
        for node in unit.all("type_definition", "alias_declaration"):
            if node.type == "alias_declaration":
                aliased = base_shape(unit, part(node, "type"))
                self.typedefs.setdefault(text(part(node, "name")), (aliased, unit))
            for one in declared_by(unit, node):
                self.typedefs.setdefault(one.name, (one.shape, unit))
        for record in unit.all(*RECORDS):
            if part(record, "body"):
                self.records.setdefault(tag_of(unit, record), (record, unit))
                for name, field in _fields_of(unit, record):
                    self.fields[name].append(field)
        for name, one in self._scope(unit, unit.root).items():
            self.globals.setdefault(name, (one.shape, unit))
        for function in unit.all("function_definition"):
            for one in declared_by(unit, function):
                self.functions[one.name].append((unit, function))

    def resolved(self, shape: Shape) -> Shape:
        """Without typedefs."""
        for _ in range(_DEEPEST):
            if shape.is_tag or shape.name not in self.typedefs:
                break
            shape = self.typedefs[shape.name][0].behind(shape.steps)
        return shape

    def lookup(self, unit: Unit, identifier: Node) -> Declared | None:
        """The declaration in this file that a name refers to."""
        name = text(identifier)
        for scope in ancestors(identifier):
            found = self._scope(unit, scope).get(name)
            is_later = found and found.declarator.start_byte > identifier.start_byte
            if found and not (is_later and scope.type == "compound_statement"):
                return found
        return None

    def shape_of(self, unit: Unit, node: Node | None, depth: int = _DEEPEST) -> Shape | None:
        shape = self._written_shape(unit, node, depth - 1) if node and depth else None
        if shape is None:
            return None
        shape = self.resolved(shape)
        return shape._replace(steps=shape.steps.lstrip(REFERENCE))

    def pointee(self, shape: Shape | None) -> Shape | None:
        if shape and shape.steps.startswith((POINTER, ARRAY)):
            return shape._replace(steps=shape.steps[1:])
        if shape and not shape.steps and shape.name in (*_OWNING_POINTERS, "vector", "array"):
            return self.resolved(shape.arguments[0]) if shape.arguments else None
        return None

    def owner_of(self, unit: Unit, access: Node, depth: int = _DEEPEST) -> Shape | None:
        """The record in which `a.b` or `a->b` looks for its member."""
        base = self.shape_of(unit, part(access, "argument"), depth)
        return self.pointee(base) if operator(access) == "->" else base

    def member(self, owner: str, name: str, depth: int = _DEEPEST) -> Field | None:
        """A record's member, also from within its bases and unnamed members."""
        for field in self.fields.get(name, ()):
            if field.owner == owner:
                return field
        inner = (field for field in self.fields.get("", ()) if depth and field.owner == owner)
        found = (self.member(self.resolved(one.shape).name, name, depth // 2) for one in inner)
        return next(filter(None, found), None)

    def _written_shape(self, unit: Unit, node: Node, depth: int) -> Shape | None:
        def of(name: str) -> Shape | None:
            return self.shape_of(unit, part(node, name), depth)

        if written := cast_type(node):
            return base_shape(unit, written)
        match node.type:
            case "identifier" | "qualified_identifier" | "this":
                return self._variable(unit, node, depth)
            case "parenthesized_expression":
                return self.shape_of(unit, next(iter(node.named_children), None), depth)
            case "pointer_expression" if operator(node) == "&":
                return (shape := of("argument")) and shape.behind(POINTER)
            case "pointer_expression" | "subscript_expression":
                return self.pointee(of("argument"))
            case "field_expression":
                return self._accessed(unit, node, depth)
            case "call_expression":
                return self._returned(unit, node, depth)
            case "binary_expression" if operator(node) in ("+", "-"):
                return of("left")
            case "compound_literal_expression" | "new_expression":
                steps = POINTER if node.type == "new_expression" else ""
                return base_shape(unit, part(node, "type")).behind(steps)
        return of("left") if node.type == "assignment_expression" else None

    def _variable(self, unit: Unit, node: Node, depth: int) -> Shape | None:
        if node.type == "this":
            record = enclosing(node, *RECORDS)
            return record and Shape(tag_of(unit, record), POINTER, is_tag=True)
        found = self.lookup(unit, node)
        if found and found.shape.name == "auto":
            return self.shape_of(unit, found.value, depth)
        if found:
            return found.shape
        name = last_name(text(node))
        if name in self.globals:
            return self.globals[name][0]
        return self._any_member(name) if unit.is_cpp else None  # in a method outside its class

    def _accessed(self, unit: Unit, access: Node, depth: int) -> Shape | None:
        name, owner = text(part(access, "field")), self.owner_of(unit, access, depth)
        if owner is None:
            return self._any_member(name)
        field = self.member(owner.name, name)
        return field.shape if field else None

    def _any_member(self, name: str) -> Shape | None:
        """The first files added are those nearest to the type in question, so theirs wins."""
        return next((field.shape for field in self.fields.get(name, ())), None)

    def _returned(self, unit: Unit, call: Node, depth: int) -> Shape | None:
        function = part(call, "function")
        if callee(call) in ("make_unique", "make_shared"):
            return base_shape(unit, function)._replace(name=_OWNING_POINTERS[0])
        shape = self.shape_of(unit, function, depth)
        if shape and shape.steps.startswith(FUNCTION):
            return shape._replace(steps=shape.steps[1:])
        return None

    def _scope(self, unit: Unit, scope: Node) -> dict[str, Declared]:
        if scope.id not in self._scopes:
            found = (one for node in _declarations_in(scope) for one in declared_by(unit, node))
            self._scopes[scope.id] = {one.name: one for one in found}
        return self._scopes[scope.id]


def _declarations_in(scope: Node) -> Iterator[Node]:
    if scope.type in _SCOPES:
        for node in statements(scope):
            if node.type in DECLARATIONS:
                yield node
            elif node.type == "namespace_definition" and not part(node, "name"):
                yield from _declarations_in(part(node, "body") or node)
    elif scope.type == "for_range_loop":
        yield scope
    elif scope.type in ("function_definition", "lambda_expression"):
        yield from parameters(scope)


def _fields_of(unit: Unit, record: Node) -> Iterator[tuple[str, Field]]:
    owner = tag_of(unit, record)
    for clause in record.named_children:
        for base in clause.named_children if clause.type == "base_class_clause" else ():
            if base.type != "access_specifier":
                yield "", Field(owner, base_shape(unit, base), unit, base)
    for node in statements(part(record, "body") or record):
        if node.type != "field_declaration" or has_specifier(node, "static"):
            continue
        declared, specifier = list(declared_by(unit, node)), part(node, "type")
        for one in declared:
            yield one.name, Field(owner, one.shape, unit, node)
        if not declared and kind(specifier) in RECORDS and not part(specifier, "name"):
            yield "", Field(owner, base_shape(unit, specifier), unit, node)
