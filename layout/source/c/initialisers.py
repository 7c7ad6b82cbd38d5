"""Initialisers that give members their values by position."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from structprof.layout.source.c.declarations import (
    ARRAY,
    Shape,
    arguments,
    base_shape,
    callee,
    declared_by,
)
from structprof.layout.source.c.family import Family
from structprof.layout.source.c.units import Unit
from structprof.layout.source.syntax import children, enclosing, kind, part, text

_FORWARDING = re.compile(r"make_(unique|shared|optional)|construct_at|(try_)?emplace\w*")


def positional_use(family: Family, is_aggregate: bool) -> str | None:
    """The place of code that counts on the members' number and order, or may."""
    places = [_bindings(family)]
    if is_aggregate:
        places += [_lists(family), _macros(family), _parenthesised(family)]
    return next((place for found in places for place in found), None)


def designated_in_cpp(family: Family) -> str | None:
    """C++ wants designators in the order of the members."""
    own = {
        name for name, all_ in family.names.fields.items() for it in all_ if it.owner == family.tag
    }
    for unit, node in family.each("initializer_list"):
        named = {text(part(pair, "designator")).lstrip(". ") for pair in node.named_children}
        if unit.is_cpp and len(named & own) > 1:
            return unit.place(node)
    return None


def _lists(family: Family) -> Iterator[str]:
    for unit, node in family.each("declaration", "field_declaration"):
        for one in declared_by(unit, node):
            if one.value and _is_positional(family, unit, one.shape, one.value):
                yield unit.place(one.value)
    for unit, node in family.each("initializer_list"):
        parent = node.parent
        if parent is None or parent.type.startswith(("init", "field_declaration")):
            continue
        if parent.type in ("compound_literal_expression", "new_expression"):
            shape: Shape | None = base_shape(unit, part(parent, "type"))
        elif parent.type == "return_statement":
            function = enclosing(node, "function_definition", "lambda_expression")
            shape = base_shape(unit, part(function, "type"))
        else:
            shape = family.names.shape_of(unit, part(parent, "left"))
        if shape is None or shape.name in ("", "auto"):  # an argument, say: it may be of any type
            shape = Shape(family.tag, is_tag=True)
        if _is_positional(family, unit, shape, node):
            yield unit.place(node)


def _is_positional(family: Family, unit: Unit, shape: Shape | None, value: Node) -> bool:
    names = family.names
    if shape is None or not family.holds(shape):
        return False
    shape = names.resolved(shape)
    if value.type == "argument_list":
        return shape.name == family.tag and not _copies(family, unit, children(value))
    if value.type != "initializer_list":
        return _has_positional_braces(unit.expanded(text(value))[len(text(value)) :])
    if re.fullmatch(r"[\s{}]*0?[\s{},]*", text(value)):
        return False
    for element in value.named_children:
        if element.type == "initializer_pair":
            inner = _designated(family, shape, element)
            if _is_positional(family, unit, inner, part(element, "value") or element):
                return True
        elif shape.steps.startswith(ARRAY) and element.type == "initializer_list":
            if _is_positional(family, unit, names.pointee(shape), element):
                return True
        elif not _copies(family, unit, [element]):
            return True
    return False


def _designated(family: Family, whole: Shape, pair: Node) -> Shape | None:
    shape: Shape | None = whole
    for designator in pair.children_by_field_name("designator"):
        if shape and designator.type.startswith("subscript"):
            shape = family.names.pointee(shape)
        elif shape:
            field = family.names.member(shape.name, text(designator).lstrip(". "))
            shape = field and family.names.resolved(field.shape)
    return shape


def _copies(family: Family, unit: Unit, values: list[Node]) -> bool:
    return all(family.holds(family.names.shape_of(unit, value)) for value in values)


def _macros(family: Family) -> Iterator[str]:
    for unit in family.units:
        for macros in unit.own_macros.values():
            for macro in macros:
                if family.is_named_in(re.sub(r"\w+\s*\*", "", macro.body)):  # pointers aside
                    code = unit.expanded(macro.body)
                    if _has_positional_braces(re.sub(r"\b(do|else)\s*\{", "", code)):
                        yield unit.source.place(macro.offset)


def _has_positional_braces(code: str) -> bool:
    if "{" not in code:
        return False
    lists = " ".join(re.findall(r"\{[^;]*\}", code))
    count = 1
    while count:
        lists, count = re.subn(r"\([^(){}]*\)|\{\s*0?\s*\}", "x", lists)
    return bool(re.search(r"[{,]\s*[^\s.\[}]", lists))


def _parenthesised(family: Family) -> Iterator[str]:
    """C++20 lets parentheses initialise an aggregate too."""
    for unit, node in family.each("call_expression", "new_expression"):
        name = text(part(node, "type")) or callee(node)
        is_array = "[]" in text(part(node, "function"))
        builds = name in family.words or (_FORWARDING.fullmatch(name) and not is_array)
        if unit.is_cpp and builds and not _copies(family, unit, arguments(node)):
            yield unit.place(node)


def _bindings(family: Family) -> Iterator[str]:
    for unit, node in family.each("structured_binding_declarator"):
        holder = enclosing(node, "init_declarator", "for_range_loop")
        shape = family.names.shape_of(unit, part(holder, "value"))
        is_unknown = shape is None or kind(holder) == "for_range_loop"
        members = sum(
            it.owner == family.tag for all_ in family.names.fields.values() for it in all_
        )
        if family.holds(shape) or (is_unknown and node.named_child_count == members):
            yield unit.place(node)
