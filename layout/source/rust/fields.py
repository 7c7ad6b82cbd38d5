"""Bring the uses of a Rust field in line with its being wrapped."""

import re
from collections.abc import Iterator
from itertools import takewhile

from tree_sitter import Node

from structprof.layout.source.requests import RefusedError
from structprof.layout.source.rust.crate import mentions, type_named
from structprof.layout.source.rust.wrapper import Wrapper
from structprof.layout.source.syntax import Parsed, enclosing, holds, kind, part, text
from structprof.layout.source.text import Edit

# Methods of atomics and locks, which take `&self` and so reach through a wrapper.
_SHARED_METHOD = re.compile(
    r"\s*\.(load|store|swap|fetch_\w+|compare_exchange\w*|(try_)?(lock|read|write))\("
)
_STANDARD_FIELDS = "start", "end", "status", "stdin", "stdout", "stderr"
_ENTRIES = "field_initializer", "shorthand_field_initializer", "field_pattern"


class FieldUses:
    """Only rustc knows the type of `x` in `x.name`, so a name that other fields bear takes care."""

    def __init__(self, home: Parsed, struct: Node, name: str, wrapper: Wrapper, depth: int) -> None:
        """`depth` subscripts lead from the field to what is wrapped."""
        self._home = home
        self._struct = struct
        self._owner = text(part(struct, "name"))
        self._name = name
        self._wrapper = wrapper
        self._depth = depth

    def edits(self, files: list[Parsed]) -> Iterator[Edit]:
        uses = [(parsed, node) for parsed in files for node in mentions(parsed, self._name)]
        declarations = sum(kind(node.parent) == "field_declaration" for _, node in uses)
        is_unique = declarations == 1 and self._name not in _STANDARD_FIELDS
        for parsed, node in uses:
            if _is_access(node):
                yield from self._accessed(parsed, node, is_unique)
            elif node.parent and node.parent.type == "token_tree":
                yield from self._in_macro(parsed, node, node.parent)
            elif node.parent and node.parent.type in _ENTRIES:
                yield from self._in_literal_or_pattern(parsed, node, node.parent)

    def _accessed(self, parsed: Parsed, field: Node, is_unique: bool) -> Iterator[Edit]:
        base, block = (
            field.prev_sibling and field.prev_sibling.prev_sibling,
            enclosing(field, "impl_item"),
        )
        owner = type_named(block) if block and text(base) == "self" else None
        if owner == self._owner or is_unique:
            if not self._depth:
                yield parsed.source.insert(field.end_byte, ".0")
            else:
                whole = field.parent if field.parent and field.type == "field_identifier" else field
                yield from element_access(parsed, whole, self._depth)
        elif owner is None:
            is_shared = _SHARED_METHOD.match(parsed.code, field.end_byte) and not self._depth
            if not is_shared or not self._wrapper.deref:
                place = parsed.place(field)
                raise RefusedError(f"which struct's {self._name} {place} uses is not certain")
            yield self._wrapper.deref

    def _in_macro(self, parsed: Parsed, node: Node, group: Node) -> Iterator[Edit]:
        """A macro's arguments are only tokens."""
        head, block = text(group.prev_sibling), enclosing(node, "impl_item")
        head = type_named(block) if head == "Self" and block else head
        is_label = text(node.prev_sibling) in ("{", ",")
        if not (text(group).startswith("{") and head == self._owner and is_label):
            return
        following = group.children[group.children.index(node) + 1 :]
        value = list(takewhile(lambda token: text(token) not in (",", "}"), following))[1:]
        # A comma within <> or || would not end the value.
        if self._depth or not value or any(text(token) in ("<", "|") for token in value):
            raise RefusedError(f"it is built or matched inside a macro at {parsed.place(node)}")
        self._check_scope(parsed, node)
        yield from self._wrapper.around(parsed, value[0].start_byte, value[-1].end_byte)

    def _in_literal_or_pattern(self, parsed: Parsed, node: Node, entry: Node) -> Iterator[Edit]:
        source, wrapper = parsed.source, self._wrapper
        whole = enclosing(node, "struct_expression", "struct_pattern")
        inner = part(entry, "value") or part(entry, "pattern")
        if holds(inner, node) or whole is None or type_named(whole) != self._owner:
            return
        self._check_scope(parsed, node)
        if self._depth:
            yield from wrapper.around_elements(parsed, inner or entry, self._depth)
        elif inner:
            yield from wrapper.around(parsed, inner.start_byte, inner.end_byte)
        else:
            yield source.insert(entry.start_byte, f"{self._name}: {wrapper.name}(")
            yield source.insert(entry.end_byte, ")")

    def _check_scope(self, parsed: Parsed, node: Node) -> None:
        module = enclosing(node, "mod_item")
        sees_wrapper = module == enclosing(self._struct, "mod_item") or "super::*" in text(module)
        if parsed is not self._home or not sees_wrapper:
            raise RefusedError(f"it is built or matched in another module, at {parsed.place(node)}")


def element_access(parsed: Parsed, array: Node, depth: int) -> Iterator[Edit]:
    """Mend a use of an array whose elements get wrapped."""
    following = array.next_sibling
    if kind(array.parent) == "index_expression" and text(following) == "[":
        index = array.parent
    else:  # among a macro's tokens
        index = following if text(following).startswith("[") else None
    if index and ".." not in text(index) and depth > 1:
        yield from element_access(parsed, index, depth - 1)
    elif index and ".." not in text(index):
        yield parsed.source.insert(index.end_byte, ".0")
    elif not re.compile(r"\s*\.len\(\)").match(parsed.code, array.end_byte):
        raise RefusedError(f"{parsed.place(array)} uses {text(array)} as a whole")


def _is_access(node: Node) -> bool:
    """`.name`, but not the method `.name()`; among a macro's tokens too."""
    access = node.parent
    if access is None or text(node.prev_sibling) != ".":
        return False
    if access.type == "field_expression":
        return part(access.parent, "function") != access
    return not text(node.next_sibling).startswith(("(", "::"))
