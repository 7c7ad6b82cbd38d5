"""Where the objects of a family come from."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from tree_sitter import Node

from structprof.layout.source.c.declarations import (
    ARRAY,
    POINTER,
    Shape,
    address_of,
    arguments,
    bare,
    base_shape,
    callee,
    cast_type,
    declared_by,
    operator,
)
from structprof.layout.source.c.exposure import BYTE_FUNCTIONS, BYTES, INPUT_OUTPUT
from structprof.layout.source.c.family import Family
from structprof.layout.source.c.units import Unit
from structprof.layout.source.syntax import ancestors, enclosing, kind, part, text, within
from structprof.layout.source.text import words_in


class Allocator(NamedTuple):
    sizes: tuple[int, ...]  # the arguments whose product is the size
    align: int  # that it always gives
    align_argument: int | None = None


PAGE = 4096
MALLOC_ALIGN = 16
_SLAB = PAGE  # Linux aligns a block at least as the powers of two in its size
ALLOCATORS = {
    "malloc": Allocator((0,), MALLOC_ALIGN),
    "calloc": Allocator((0, 1), MALLOC_ALIGN),
    "realloc": Allocator((1,), MALLOC_ALIGN),
    "reallocarray": Allocator((1, 2), MALLOC_ALIGN),
    "alloca": Allocator((0,), MALLOC_ALIGN),
    "aligned_alloc": Allocator((1,), 1, 0),
    "memalign": Allocator((1,), 1, 0),
    "posix_memalign": Allocator((2,), 1, 1),
    "_mm_malloc": Allocator((0,), 1, 1),
    "valloc": Allocator((0,), PAGE),
    "mmap": Allocator((1,), PAGE),
    "shmget": Allocator((1,), PAGE),
    **{
        f"{family}{form}{node}": Allocator(
            (0, 1) if form in ("calloc", "malloc_array") else (0,), _SLAB
        )
        for family in ("k", "kv", "v")
        for form in ("malloc", "zalloc", "calloc", "malloc_array")
        for node in ("", "_node")
    },
}
_ALLOCATES = re.compile(r"alloc|memalign|mmap|sbrk|(^|_)new(_|\d|$)", re.IGNORECASE)
_ONLY_MEASURES = re.compile(
    r"\w*printf|printk|pr_\w+|qsort(_r)?|bsearch|munmap|msync|m(un)?lock|madvise|mprotect"
    r"|ftruncate(64)?|\w*assert\w*|BUILD_BUG_ON\w*|free_sized|memset_s",
    re.IGNORECASE,
)
_IN_PLACE = {"array", "optional", "pair", "tuple", "span", "ref", "cref", "reference_wrapper"}
_STANDARD = {
    *("vector", "deque", "list", "forward_list", "map", "unordered_map", "queue", "stack"),
    *("unique_ptr", "shared_ptr", "weak_ptr", "make_unique", "make_shared"),
}
_DEEPEST = 4


class Way(Enum):
    DIRECT = auto()  # one of `ALLOCATORS`
    WRAPPER = auto()  # a function or macro that is given the size, or that allocates
    CARVED = auto()  # a part of some larger buffer
    NEW = auto()  # C++'s own operator, also behind containers and smart pointers


class Origin(NamedTuple):
    way: Way
    unit: Unit
    node: Node
    tag: str  # which of the family

    @property
    def place(self) -> str:
        return self.unit.place(self.node)


def origins_of(family: Family) -> list[Origin]:
    found: dict[int, Origin] = {}
    for unit, value, tag in _converted(family):
        for origin in _traced(family, unit, value, tag, _DEEPEST):
            found.setdefault(origin.node.id, origin)
    for origin in (*_given_the_size(family), *_in_cpp(family)):
        found.setdefault(origin.node.id, origin)
    return list(found.values())


def assigned(family: Family, unit: Unit, variable: Node) -> Iterator[Node]:
    """Every value that this file gives a variable."""
    declared = family.names.lookup(unit, variable)
    if declared and declared.value:
        yield declared.value
    for use in unit.occurrences(text(variable)) if declared else ():
        value = part(use.parent, "right") if kind(use.parent) == "assignment_expression" else None
        if value and part(use.parent, "left") == use and family.names.lookup(unit, use) == declared:
            yield value


def _converted(family: Family) -> Iterator[tuple[Unit, Node, str]]:
    """Each value that becomes a pointer to one of the family."""
    names = family.names
    for unit, node in family.each("declaration"):
        for one in declared_by(unit, node):
            if one.value and (tag := family.pointed_to(one.shape)):
                yield unit, one.value, tag
    kinds = "assignment_expression", "return_statement", "cast_expression", "call_expression"
    for unit, node in family.each(*kinds):
        value: Node | None = node
        shape: Shape | None
        if written := cast_type(node):
            shape = base_shape(unit, written)
        elif node.type == "assignment_expression" and operator(node) == "=":
            shape, value = names.shape_of(unit, part(node, "left")), part(node, "right")
        elif node.type == "return_statement" and (owner := enclosing(node, "function_definition")):
            shapes = (
                one.shape._replace(steps=one.shape.steps[1:]) for one in declared_by(unit, owner)
            )
            shape, value = next(shapes, None), next(iter(node.named_children), None)
        elif node.type == "call_expression" and callee(node) == "posix_memalign":
            shape = names.shape_of(unit, next(map(address_of, arguments(node)), None))
        else:
            continue
        if value and (tag := family.pointed_to(shape)):
            yield unit, value, tag


def _traced(family: Family, unit: Unit, value: Node, tag: str, depth: int) -> Iterator[Origin]:
    value = bare(value)
    shape = family.names.shape_of(unit, value)
    if value.type == "conditional_expression":
        for branch in filter(None, (part(value, "consequence"), part(value, "alternative"))):
            yield from _traced(family, unit, branch, tag, depth)
    elif family.pointed_to(shape) or "offsetof" in text(value) or not depth:
        return  # a copy of a pointer, or the way back from a member
    elif value.type == "call_expression":
        if _is_direct(unit, value):
            yield Origin(Way.DIRECT, unit, value, tag)
        elif _allocates(family, unit, callee(value)):
            yield Origin(Way.WRAPPER, unit, value, tag)
    elif operator(value) in ("&", "|") and value.type == "binary_expression":  # tag bits
        yield from _traced(family, unit, part(value, "left") or value, tag, depth - 1)
    elif value.type == "identifier" and not (shape and shape.steps.startswith(ARRAY)):
        for earlier in assigned(family, unit, value):
            yield from _traced(family, unit, earlier, tag, depth - 1)
        if shape and BYTES.fullmatch(shape.name) and not any(assigned(family, unit, value)):
            yield Origin(Way.CARVED, unit, value, tag)
    elif value.type in ("binary_expression", "new_expression") or (
        shape and shape.steps in (ARRAY, POINTER) and BYTES.fullmatch(shape.name)
    ):
        yield Origin(Way.CARVED, unit, value, tag)


def _is_direct(unit: Unit, call: Node) -> bool:
    name = callee(call)
    is_method = kind(part(call, "function")) == "field_expression"
    is_hidden = name in unit.macros and ALLOCATORS.get(name, ALLOCATORS["malloc"]).align != _SLAB
    return name in ALLOCATORS and not is_method and not is_hidden


def _allocates(family: Family, unit: Unit, name: str) -> bool:
    definitions = family.names.functions.get(name, ())
    code = " ".join([unit.expanded(name), *(text(function) for _, function in definitions)])
    return any(map(_ALLOCATES.search, words_in(code)))


def _given_the_size(family: Family) -> Iterator[Origin]:
    """Calls that may allocate, whatever becomes of their result."""
    for unit, size in family.each("sizeof_expression"):
        shape = family.measured(unit, size)
        if shape is None or not family.holds(shape):
            continue
        tag = shape.name if shape.name in family.tags else family.tag
        for use in _receivers(family, unit, size, _DEEPEST):
            is_direct = use.type == "call_expression" and _is_direct(unit, use)
            yield Origin(Way.DIRECT if is_direct else Way.WRAPPER, unit, use, tag)
    for unit in family.units:
        for macro in (one for macros in unit.own_macros.values() for one in macros):
            is_sized = "sizeof" in macro.body and family.is_named_in(macro.body)
            if is_sized and (
                node := unit.root.descendant_for_byte_range(macro.offset, macro.offset)
            ):
                yield Origin(Way.WRAPPER, unit, node, family.tag)


def _receivers(family: Family, unit: Unit, size: Node, depth: int) -> Iterator[Node]:
    """The calls that a size reaches, or the place where it is stored out of sight."""
    for node in ancestors(size):
        if node.type == "call_expression" and not cast_type(node):
            harmless = BYTE_FUNCTIONS, INPUT_OUTPUT, _ONLY_MEASURES
            if not any(pattern.fullmatch(callee(node)) for pattern in harmless):
                yield node
            return
        is_count = operator(node) == "/" and any(within(part(node, "right"), "sizeof_expression"))
        if is_count or node.type in ("array_declarator", "static_assert_declaration"):
            return
        if node.type in ("init_declarator", "assignment_expression"):
            target = part(node, "declarator") or part(node, "left")
            if not depth or kind(target) != "identifier":
                yield node
                return
            scope = enclosing(node, "function_definition") or unit.root
            for use in within(scope, "identifier"):
                if text(use) == text(target) and use.start_byte >= node.end_byte:
                    yield from _receivers(family, unit, use, depth - 1)
            return
        if node.type in ("initializer_list", "return_statement"):
            yield node
            return
        if node.type.endswith("_statement"):
            return


def _in_cpp(family: Family) -> Iterator[Origin]:
    for unit, node in family.each("new_expression"):
        shape = family.names.resolved(base_shape(unit, part(node, "type")))
        if family.holds(shape):
            is_placed = part(node, "placement") and "nothrow" not in text(part(node, "placement"))
            tag = shape.name if shape.name in family.tags else family.tag
            if is_placed:
                for buffer in within(part(node, "placement"), "identifier"):
                    yield from _traced(family, unit, buffer, tag, _DEEPEST)
            else:
                yield Origin(Way.NEW, unit, node, tag)
    for unit, node in family.each("template_type", "template_function"):
        given = base_shape(unit, node).arguments
        name = text(part(node, "name"))
        if name not in _IN_PLACE and not name.endswith("_cast") and any(map(family.holds, given)):
            has_allocator = any("alloc" in one.name.lower() for one in given)
            is_standard = name in _STANDARD and not has_allocator
            yield Origin(Way.NEW if is_standard else Way.WRAPPER, unit, node, family.tag)
