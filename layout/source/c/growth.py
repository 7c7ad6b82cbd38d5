"""Whether a record may change its size: nothing may hold the old one as a constant."""

import re
from collections.abc import Iterator, Mapping
from math import prod

from tree_sitter import Node

from structprof.layout.source.c.constants import constant, constant_text, highest
from structprof.layout.source.c.declarations import (
    ARRAY,
    arguments,
    bare,
    callee,
    declared_by,
    index_of,
    operator,
)
from structprof.layout.source.c.exposure import BYTE_FUNCTIONS, BYTES, INPUT_OUTPUT
from structprof.layout.source.c.family import Family
from structprof.layout.source.c.flow import steps_from
from structprof.layout.source.c.origins import ALLOCATORS, Origin, Way, assigned
from structprof.layout.source.c.units import Unit
from structprof.layout.source.requests import RefusedError
from structprof.layout.source.syntax import ancestors, children, part, text, within
from structprof.layout.source.text import words_in

_ASSERTS = re.compile(
    r"_?static_assert|assert|\w*BUILD_BUG_ON\w*|\w+_ASSERT\w*|StaticAssert\w*", re.I
)
_TRANSIENT_FILE = {"memfd_create", "shm_open", "tmpfile", "mkstemp", "O_TMPFILE", "unlink"}
_DEEPEST = 4


def why_stored(family: Family, origins: list[Origin]) -> str | None:
    """Whether the objects are laid over bytes that come from outside."""
    for origin in origins:
        unit, node = origin.unit, origin.node
        if origin.way is Way.CARVED:
            buffers = words_in(text(node))
            calls = (it for it in unit.all("call_expression") if INPUT_OUTPUT.fullmatch(callee(it)))
            if any(text(bare(it)) in buffers for call in calls for it in arguments(call)[:2]):
                return f"{origin.place} lays it over bytes that are read or written"
        elif origin.way is Way.DIRECT and callee(node) == "mmap":
            is_anonymous = "MAP_ANON" in unit.expanded(text(node))
            if not is_anonymous and _TRANSIENT_FILE.isdisjoint(unit.words()):
                return f"{origin.place} maps it from a file, so it is a file format"
    return None


def why_asserted(family: Family) -> str | None:
    """Whether an assertion fixes the offset of a member."""
    for unit, test in _assertions(family):
        if "offsetof" in text(test) and family.is_named_in(text(test)):
            return f"{unit.place(test)} asserts its offsets"
    return None


def check_size(family: Family, origins: list[Origin], sizes: Mapping[str, int], old: int) -> None:
    """`sizes` holds the new size of each type of the family, where that is known."""
    for unit, test in _assertions(family):
        if family.sizes_in(unit, test):

            def size_of(node: Node, unit: Unit = unit) -> int | None:
                shape = family.measured(unit, node)
                return sizes.get(shape.name) if shape and not shape.steps else None

            holds = constant(unit, test, size_of)
            if holds is None or bool(holds) == (
                "BUG_ON" in text(test.parent and test.parent.parent)
            ):
                raise RefusedError(f"{unit.place(test)} asserts its size")
    for unit, array in family.each("array_declarator"):
        length = part(array, "size")
        if length and re.search(r"[-/%]", text(length)) and family.sizes_in(unit, length):
            raise RefusedError(
                f"the length of the array at {unit.place(array)} depends on its size"
            )
    for unit, call in family.each("call_expression"):
        given = arguments(call)
        covers = BYTE_FUNCTIONS.fullmatch(callee(call)) and given and family.points(unit, given[0])
        if covers and constant(unit, given[-1]) is not None:
            raise RefusedError(f"{callee(call)}() at {unit.place(call)} has its size as a number")
    if sizes[family.tag] > old:
        for origin in origins:
            _check_room(family, origin, sizes.get(origin.tag))


def check_typedefs(family: Family, size: int, align: int) -> None:
    """An alignment on a typedef overrides the record's, and does not round its size."""
    for unit, node in family.each("type_definition"):
        for one in declared_by(unit, node):
            attributes = unit.attributes(one.declarator.end_byte, node.end_byte)
            asked = re.search(
                r"aligned_*\s*\((.*)\)\s*\)\s*\)", " ".join(it.text for it in attributes)
            )
            if not asked or not family.holds(one.shape):
                continue
            fixed = constant_text(unit, asked[1]) or 1
            if fixed < align or (size % fixed and _has_arrays(family)):
                raise RefusedError(
                    f"the typedef at {unit.place(node)} sets an alignment of its own"
                )


def follows_size(family: Family, unit: Unit, node: Node, depth: int = _DEEPEST) -> bool:
    """Whether an expression is computed from the size of one of the family."""
    if family.sizes_in(unit, node) or family.is_named_in(
        unit.expanded(text(node))[len(text(node)) :]
    ):
        return True
    variables = within(node, "identifier") if depth else ()
    return any(
        follows_size(family, unit, value, depth - 1)
        for variable in variables
        for value in assigned(family, unit, variable)
    )


def _check_room(family: Family, origin: Origin, size: int | None) -> None:
    unit, node = origin.unit, origin.node
    if origin.way is Way.NEW or node.type.startswith("template") or _is_macro_definition(node):
        return
    if follows_size(family, unit, node) or _names_the_type(family, node):
        return
    if origin.way is Way.WRAPPER and node.type == "call_expression":
        is_sized_elsewhere = any(family.sizes_in(one, one.root) for one in family.units)
        if is_sized_elsewhere and not any(constant(unit, it) for it in arguments(node)):
            return  # from a pool, which was told the size when it was made
    room = _room(family, unit, node)
    count = _most_elements(family, origin.tag)
    if room is None or size is None or count is None:
        raise RefusedError(f"the memory for it at {origin.place} may not grow with it")
    if size * count > room:
        raise RefusedError(
            f"{origin.place} allocates {room} bytes, and it would need {size * count}"
        )


def _room(family: Family, unit: Unit, memory: Node, depth: int = _DEEPEST) -> int | None:
    """The bytes from a pointer to the end of its block, if that is a constant."""
    memory = bare(memory)
    if memory.type == "call_expression" and callee(memory) in ALLOCATORS:
        given = arguments(memory)
        sizes = [
            constant(unit, given[n]) for n in ALLOCATORS[callee(memory)].sizes if n < len(given)
        ]
        return prod(filter(None, sizes)) if all(sizes) else None
    if not depth:
        return None
    if operator(memory) == "+" and (base := part(memory, "left")):
        shape, offset = family.names.shape_of(unit, base), constant(unit, part(memory, "right"))
        room = (
            _room(family, unit, base, depth - 1) if shape and BYTES.fullmatch(shape.name) else None
        )
        return room - offset if room and offset is not None else None
    values = list(assigned(family, unit, memory)) if memory.type == "identifier" else []
    # Another object may be carved from the same block, right behind this one.
    is_shared = sum(steps_from(use.parent) == use for use in unit.occurrences(text(memory))) > 1
    return _room(family, unit, values[0], depth - 1) if len(values) == 1 and not is_shared else None


def _is_macro_definition(node: Node) -> bool:
    return any(one.type in ("preproc_def", "preproc_function_def") for one in ancestors(node))


def _names_the_type(family: Family, call: Node) -> bool:
    """As in `g_new0(struct peer, 4)`."""
    given = part(call, "arguments")
    return any(text(one) in family.words for one in children(given)) or bool(
        given and given.has_error and family.is_named_in(text(given))
    )


def _most_elements(family: Family, tag: str) -> int | None:
    """How far any pointer to the type is indexed."""
    most = 1
    kinds = (
        "subscript_expression",
        "binary_expression",
        "update_expression",
        "assignment_expression",
    )
    for unit, node in family.each(*kinds):
        shape = family.names.shape_of(unit, steps_from(node))
        if shape and family.pointed_to(shape) == tag and not shape.steps.startswith(ARRAY):
            index = highest(unit, part(node, "right") if operator(node) == "+" else index_of(node))
            if index is None:
                return None
            most = max(most, index + 1)
    return most


def _has_arrays(family: Family) -> bool:
    return any(
        one.shape.steps.startswith(ARRAY) and family.holds(one.shape)
        for unit, node in family.each("declaration", "field_declaration")
        for one in declared_by(unit, node)
    )


def _assertions(family: Family) -> Iterator[tuple[Unit, Node]]:
    for unit, node in family.each("static_assert_declaration", "call_expression"):
        if test := part(node, "condition"):
            yield unit, test
        elif _ASSERTS.fullmatch(callee(node)) and arguments(node):
            yield unit, arguments(node)[0]
    for unit in family.units:  # the C grammar reads one outside a function as a declaration
        for word in ("_Static_assert", "static_assert"):
            for node in unit.occurrences(word):
                whole = node.parent
                if whole and whole.type not in ("static_assert_declaration", "call_expression"):
                    yield unit, whole
