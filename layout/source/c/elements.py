"""Give each element of an array lines of its own, by making it an aligned struct."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tree_sitter import Node

from structprof.layout.source.c.declarations import (
    ARRAY,
    POINTER,
    Declared,
    Shape,
    address_of,
    bare,
    callee,
    declared_by,
    operator,
    outside,
)
from structprof.layout.source.c.exposure import BYTE_FUNCTIONS, INPUT_OUTPUT
from structprof.layout.source.c.family import Family
from structprof.layout.source.c.flow import steps_from
from structprof.layout.source.c.matching import Definition
from structprof.layout.source.c.names import Names
from structprof.layout.source.c.pieces import Respell
from structprof.layout.source.c.style import Alignment
from structprof.layout.source.c.units import Unit, Units
from structprof.layout.source.requests import RefusedError
from structprof.layout.source.syntax import ancestors, enclosing, kind, part, text, within
from structprof.layout.source.text import Edit, fresh_name
from structprof.layout.source.tree import C_FAMILY

VALUE = "value"
ZEROS = re.compile(r"[\s={}]*0?[\s{},]*")
_STORAGE = re.compile(r"\b(static|extern|inline|mutable|thread_local|_Thread_local|__thread)\s+")
_COUNTERS = r"ARRAY_(SIZE|LEN\w*)|_?countof|lengthof|NELEMS?|size"
_RANGES = re.compile(r"qsort|bsearch|accumulate|reduce|fill(_n)?|copy(_n)?|sort|for_each")
_STANDARD_ARRAY = re.compile(r"\barray\s*<\s*(.*\S)\s*,[^,]*>\s*$")
_FIRST_LENGTH = re.compile(r"(\w+)\s*(\[[^\[\]]*\])")


class Wrapping(NamedTuple):
    """Spells the aligned struct that a value is put in."""

    alignment: Alignment
    step: str  # of indentation

    def variable(self, specifiers: str, member: str, variable: str) -> str:
        """`static long x` becomes `static struct { long value; } x`."""
        storage = "".join(match[0] for match in _STORAGE.finditer(specifiers))
        return f"{storage}struct {self._body(_STORAGE.sub('', specifiers) + member)} {variable}"

    def array(self, specifiers: str, declarator: str, taken: set[str]) -> str:
        if standard := _STANDARD_ARRAY.search(specifiers):
            name = fresh_name(f"{declarator.strip('_ ').title().replace('_', '')}Slot", taken)
            start, end = standard.span(1)
            declaration = f"{specifiers[:start]}{name}{specifiers[end:]}{declarator}"
            return f"struct {name} {self._body(f'{standard[1]} {VALUE}')};\n{declaration}"
        match = _FIRST_LENGTH.search(declarator)
        if not match or "(" in declarator[: match.start()] or "{" in specifiers:
            raise RefusedError(f"the declarator {declarator} is too intricate to rewrite")
        member = declarator[: match.start()] + VALUE + declarator[match.end() :]
        return self.variable(specifiers, member, match[1] + match[2])

    def _body(self, member: str) -> str:
        words = member.split()
        words.insert(0 if self.alignment.leads else len(words), self.alignment.text)
        return f"{{\n{self.step}{' '.join(words)};\n}}"


def check_array(declared: Declared) -> None:
    shape = declared.shape
    if not (shape.steps.startswith(ARRAY) or (shape.name == "array" and not shape.steps)):
        raise RefusedError(f"{declared.name} is declared neither with [] nor as a std::array")


def spread_member(
    units: Units, family: Family, definition: Definition, name: str, alignment: Alignment
) -> tuple[Respell, list[Edit]]:
    slot = definition.slot_of(name)
    declared = next((one for one in (slot.declared if slot else ()) if one.name == name), None)
    if not declared:
        raise RefusedError(f"a macro declares {name}")
    check_array(declared)
    if declared.value and not ZEROS.fullmatch(text(declared.value)):
        raise RefusedError(f"{name} has an initialiser")
    home = definition.unit.source.path
    paths = units.tree.mentioning([name], C_FAMILY) if units.is_shared(home) else [home]
    users = [units[path] for path in paths if home in units.seen_by(path)]
    uses = [(unit, use) for unit in users for use in _member_uses(family, unit, declared)]

    def respell(specifiers: str, declarator: str, rest: str) -> str:
        wrapping = Wrapping(alignment, definition.unit.source.indent_step)
        return f"{wrapping.array(specifiers, declarator, definition.unit.words())}{rest};"

    return respell, list(element_edits(family.names, declared.shape, uses))


def _member_uses(family: Family, unit: Unit, declared: Declared) -> Iterator[Node]:
    names, name = family.names, declared.name
    for node in unit.occurrences(name):
        access = node.parent
        is_zeroed = kind(access) == "field_initializer" and re.fullmatch(
            r"\w+[\s(){}]*", text(access)
        )
        if node == declared.identifier or is_zeroed:
            continue
        if access and access.type == "field_expression" and part(access, "field") == node:
            owner = names.owner_of(unit, access)
            field = names.member(owner.name, name) if owner else None
            if field and field.owner != family.tag:
                continue
            if field or (len(names.fields[name]) == 1 and unit in family.units):
                yield access
                continue
        elif found := names.lookup(unit, node):
            if found.identifier != declared.identifier and kind(access) != "field_designator":
                continue
            if node.type == "identifier":
                yield node
                continue
        raise RefusedError(f"what {name} means at {unit.place(node)} is not certain")


def element_edits(names: Names, array: Shape, uses: Iterable[tuple[Unit, Node]]) -> Iterator[Edit]:
    for unit, use in uses:
        for element in _elements(names, unit, use):
            if _is_taken_as_array(names, array, element):
                raise RefusedError(
                    f"{unit.place(use)} may go from one element of {text(use)} to the next"
                )
            yield unit.source.insert(element.end_byte, f".{VALUE}")


def _elements(names: Names, unit: Unit, use: Node) -> list[Node]:
    """The expressions that stand for an element, by way of this use of the array."""
    whole = outside(use)
    user = whole.parent or whole
    method = text(part(user, "field")) if user.type == "field_expression" else ""
    if _only_counts(use) or _is_cleared(use) or method in ("size", "empty"):
        return []
    if user.type == "subscript_expression" and steps_from(user) == whole:
        return [user]
    if method == "at" and user.parent:
        return [user.parent]
    for each in declared_by(unit, user) if user.type == "for_range_loop" else ():
        if each.shape.name == "auto" and each.identifier:
            inside = within(part(user, "body"), "identifier")
            return [
                node
                for node in inside
                if text(node) == each.name and names.lookup(unit, node) == each
            ]
    raise RefusedError(f"{unit.place(use)} uses {text(use)} as a whole")


def _only_counts(use: Node) -> bool:
    """As in `sizeof x / sizeof x[0]`, or a macro for it."""
    call = use.parent and use.parent.parent
    if call and call.type == "call_expression" and re.fullmatch(_COUNTERS, callee(call)):
        return True
    division = next((one for one in ancestors(use) if operator(one) == "/"), None)
    sides = [bare(side) for side in division.named_children] if division else []
    return bool(sides) and all(
        it.type == "sizeof_expression" and text(use) in text(it) for it in sides
    )


def _is_cleared(use: Node) -> bool:
    call = enclosing(use, "call_expression")
    whole = re.escape(text(use))
    pattern = rf"memset\(\s*&?{whole}\s*,\s*0\s*,\s*sizeof\s*\(?\s*{whole}\s*\)?\s*\)"
    return bool(re.fullmatch(pattern, text(call)))


def _is_taken_as_array(names: Names, array: Shape, subscript: Node) -> bool:
    """Whether the element's address is taken, where pointers of its type get stepped."""
    pointer = outside(subscript).parent
    is_row = array.steps.startswith(ARRAY * 2) and kind(pointer) != "subscript_expression"
    if pointer is None or not (is_row or address_of(pointer)):
        return False
    call = enclosing(subscript, "call_expression")
    if call and any(it.fullmatch(callee(call)) for it in (BYTE_FUNCTIONS, INPUT_OUTPUT, _RANGES)):
        return True
    element = names.pointee(names.resolved(array)) or array
    stepped = element.name, POINTER + element.steps
    kinds = (
        "subscript_expression",
        "binary_expression",
        "update_expression",
        "assignment_expression",
    )
    shapes = (
        names.shape_of(unit, steps_from(node)) for unit in names.units for node in unit.all(*kinds)
    )
    return any(shape and shape[:2] == stepped for shape in shapes)
