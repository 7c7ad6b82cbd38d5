"""Make allocations return memory of a higher alignment."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from structprof.layout.source.c.constants import constant
from structprof.layout.source.c.declarations import arguments, bare, callee, cast_type, operator
from structprof.layout.source.c.family import Family
from structprof.layout.source.c.lexing import INCLUDE
from structprof.layout.source.c.origins import ALLOCATORS, MALLOC_ALIGN, Origin, Way
from structprof.layout.source.c.style import Style, is_unconditional
from structprof.layout.source.c.units import Unit
from structprof.layout.source.requests import RefusedError
from structprof.layout.source.syntax import enclosing, kind, part, text, within
from structprof.layout.source.text import Edit
from structprof.layout.source.tree import SourceTree

_OLD_C = re.compile(r"-std=(gnu|c)(89|9[09])\b|-ansi\b|\bC_STANDARD\s+9[09]\b")
_CPP_STANDARD = re.compile(r"(?:std=(?:gnu|c)\+\+|CXX_STANDARD\s+|cxx_std_|std:c\+\+)(\w\w)\b")
_BEFORE_CPP17 = {"98", "03", "0x", "11", "1y", "14"}
_NEEDS_CPP17 = re.compile(
    r"\bif\s+constexpr\b|\bauto\s*&*\s*\[|std::(optional|variant|string_view|filesystem|span"
    r"|scoped_lock|jthread|byte|hardware_destructive_interference_size)\b"
)
_HELPER_NAME = "aligned_calloc"
_HELPER = f"""
/* As calloc(), but the block starts and ends on a multiple of `align`. */
static inline void *{_HELPER_NAME}(size_t align, size_t count, size_t size)
{{
\tsize_t bytes = (count * size + align - 1) / align * align;
\tvoid *memory;

\tif (size && count > ((size_t)-1 - align) / size)
\t\treturn NULL;
\tmemory = aligned_alloc(align, bytes);
\treturn memory ? memset(memory, 0, bytes) : NULL;
}}
"""


class Mender:
    """`whole` holds the types whose size is a multiple of `align`; others' blocks are rounded."""

    def __init__(
        self, tree: SourceTree, family: Family, align: int, whole: set[str], line_size: int
    ) -> None:
        self._tree = tree
        self._family = family
        self._align = align
        self._whole = whole
        self._line_size = line_size

    def mend(self, origin: Origin) -> list[Edit]:
        if origin.way is Way.NEW:
            self._check_aligned_new(origin)
            return []
        if origin.way is Way.CARVED:
            raise RefusedError(f"{origin.place} carves it out of a buffer")
        if origin.way is Way.WRAPPER:
            name = callee(origin.node) or text(part(origin.node, "name")) or "a wrapper or macro"
            raise RefusedError(f"it is allocated through {name} at {origin.place}")
        unit, call = origin.unit, origin.node
        name, given = callee(call), arguments(call)
        allocator = ALLOCATORS[name]
        if len(given) <= max(allocator.sizes) or call.has_error:
            raise RefusedError(f"the call of {name}() at {origin.place} is beyond the parser")
        if allocator.align >= self._align:
            return []
        number = Style(unit, self._line_size).number(self._align, call.start_byte)
        if allocator.align_argument is not None:
            return list(self._raised(origin, given[allocator.align_argument], number))
        if name not in ("malloc", "calloc"):
            raise RefusedError(f"{name}() at {origin.place} has no aligned form")
        if not unit.is_cpp and (old := _OLD_C.search(self._tree.build_settings)):
            raise RefusedError(f"aligned_alloc() needs C11, and the build has {old[0]}")
        return list(self._replaced(origin, number))

    def _raised(self, origin: Origin, asked: Node, number: str) -> Iterator[Edit]:
        unit = origin.unit
        value = constant(unit, asked)
        follows_type = "alignof" in text(asked).lower() and self._family.is_named_in(text(asked))
        if follows_type and origin.tag in self._whole:
            return
        if value is None and not follows_type:
            raise RefusedError(f"the alignment that {origin.place} asks for is not a constant")
        if (value or 0) < self._align:
            yield unit.source.replace(asked.start_byte, asked.end_byte, number)
        size = arguments(origin.node)[ALLOCATORS[callee(origin.node)].sizes[0]]
        if not self._is_whole(origin, size) and (constant(unit, size) or 1) % self._align:
            rounded = self._rounded(unit.original(size))
            yield unit.source.replace(size.start_byte, size.end_byte, rounded)

    def _replaced(self, origin: Origin, number: str) -> Iterator[Edit]:
        unit, call = origin.unit, origin.node
        given = arguments(call)
        factors = [_as_factor(unit, one) for one in given if text(one) != "1"]
        size = (
            " * ".join(factors) if len(factors) > 1 else unit.original(max(given, key=_is_not_one))
        )
        is_whole = any(self._is_whole(origin, one) for one in given)
        is_fixed = all(_is_fixed(unit, one) for one in given)
        rounded = size if is_whole else self._rounded(size)
        statement = _plain_assignment(call)
        new = f"aligned_alloc({number}, {rounded})"
        if callee(call) == "calloc" and is_fixed and statement:
            target, indent = statement[1], unit.source.indent_at(statement[0].start_byte)
            cast = "(void *)" if unit.is_cpp else ""
            clear = f"{indent}{unit.source.indent_step}memset({cast}{target}, 0, {size});\n"
            after = unit.source.next_line(statement[0].end_byte)
            yield from _includes(unit, call)
            yield unit.source.insert(after, f"{indent}if ({target})\n{clear}")
        elif callee(call) == "calloc" or not (is_whole or is_fixed):
            if _HELPER_NAME in unit.words():
                raise RefusedError(f"{unit.source.path} has an {_HELPER_NAME} of its own")
            yield from _includes(unit, call)
            helper = _HELPER.replace("\t", unit.source.indent_step)
            yield unit.source.insert(_after_includes(unit, call), helper)
            parts = ["1"] * (2 - len(given)) + [unit.original(one) for one in given]
            new = f"{_HELPER_NAME}({number}, {', '.join(parts)})"
        yield unit.source.replace(call.start_byte, call.end_byte, new)

    def _is_whole(self, origin: Origin, size: Node) -> bool:
        size = bare(size)
        if size.type == "binary_expression" and operator(size) == "*":
            return any(self._is_whole(origin, factor) for factor in size.named_children)
        is_size = size.type == "sizeof_expression"
        shape = self._family.measured(origin.unit, size) if is_size else None
        return shape is not None and shape.is_object and shape.name in self._whole

    def _rounded(self, size: str) -> str:
        size = f"({size})" if re.search(r"<<|[&|^?]", size) else size
        return f"({size} + {self._align - 1}) / {self._align} * {self._align}"

    def _check_aligned_new(self, origin: Origin) -> None:
        units = self._family.units
        if self._align <= MALLOC_ALIGN:
            return
        if any(re.search(r"\boperator\s+new\b", unit.code) for unit in units):
            raise RefusedError(f"it is allocated at {origin.place}, and operator new is overloaded")
        standards = set(_CPP_STANDARD.findall(self._tree.build_settings))
        is_shown = standards or any(_NEEDS_CPP17.search(unit.code) for unit in units)
        if not is_shown or standards & _BEFORE_CPP17:
            raise RefusedError(
                f"it is allocated at {origin.place}, which honours alignment only from C++17 on, "
                "and nothing shows that the build uses that"
            )


def _is_not_one(argument: Node) -> bool:
    return text(argument) != "1"


def _is_fixed(unit: Unit, size: Node) -> bool:
    """Whether a size is a constant, which can neither overflow unseen nor have an effect."""
    return constant(unit, size, lambda _: 1) is not None


def _as_factor(unit: Unit, node: Node) -> str:
    code = unit.original(node)
    return f"({code})" if node.type in ("binary_expression", "conditional_expression") else code


def _plain_assignment(call: Node) -> tuple[Node, str] | None:
    """The statement and the variable, if another statement can follow `variable = call;`."""
    value = call
    while value.parent and (cast_type(value.parent) or kind(value.parent) == "argument_list"):
        value = value.parent
    holder, statement = value.parent, value.parent and value.parent.parent
    if not holder or not statement or kind(statement.parent) != "compound_statement":
        return None
    following = statement.next_named_sibling
    if following is None or following.start_point.row == statement.end_point.row:
        return None
    if following.type == "declaration":  # many projects allow none after a statement
        return None
    if holder.type == "init_declarator" and holder.next_named_sibling is None:
        names = list(within(part(holder, "declarator"), "identifier"))
    elif holder.type == "assignment_expression" and statement.type == "expression_statement":
        names = list(filter(None, [part(holder, "left")]))
    else:
        return None
    effects = "call_expression", "update_expression", "assignment_expression"
    is_plain = len(names) == 1 and not any(within(names[0], *effects))
    return (statement, text(names[0])) if is_plain and "const" not in text(statement) else None


def _includes(unit: Unit, call: Node) -> Iterator[Edit]:
    if not {"string.h", "cstring"} & set(INCLUDE.findall(unit.source.text, 0, call.start_byte)):
        yield unit.source.insert(_after_includes(unit, call), "#include <string.h>\n")


def _after_includes(unit: Unit, call: Node) -> int:
    """After the last `#include` that precedes all functions, and is compiled when the call is."""
    first = next(iter(unit.all("function_definition")), call)
    for include in reversed(unit.all("preproc_include")):
        is_early = include.end_byte <= first.start_byte and not enclosing(
            include, "declaration_list"
        )
        if is_early and is_unconditional(unit.bare, include.start_byte, call.start_byte):
            return unit.bare.find("\n", include.start_byte) + 1
    raise RefusedError(f"{unit.source.path} has no #include to put another beside")
