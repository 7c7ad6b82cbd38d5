"""Bring the uses of a Rust field in line with its being wrapped."""

from collections.abc import Iterator

from tree_sitter import Node

from structprof.layout.source.requests import RefusedError
from structprof.layout.source.rust.crate import mentions, type_named
from structprof.layout.source.rust.wrapper import Wrapper
from structprof.layout.source.syntax import Parsed, enclosing, holds, kind, part, text
from structprof.layout.source.text import Edit


class FieldUses:
    """rustc alone knows the type of `x` in `x.name`, so the name must be the only field's."""

    def __init__(self, home: Parsed, struct: Node, name: str, wrapper: Wrapper) -> None:
        self._home = home
        self._struct = struct
        self._owner = text(part(struct, "name"))
        self._name = name
        self._wrapper = wrapper

    def edits(self, files: list[Parsed]) -> Iterator[Edit]:
        uses = [(parsed, node) for parsed in files for node in mentions(parsed, self._name)]
        is_unique = sum(kind(node.parent) == "field_declaration" for _, node in uses) == 1
        for parsed, node in uses:
            if _is_access(node):
                if self._is_ours(parsed, node, is_unique):
                    yield parsed.source.insert(node.end_byte, ".0")
            elif kind(node.parent) == "token_tree":
                self._check_in_macro(parsed, node)
            elif node.parent:
                yield from self._in_literal_or_pattern(parsed, node, node.parent)

    def _is_ours(self, parsed: Parsed, field: Node, is_unique: bool) -> bool:
        base = field.prev_sibling and field.prev_sibling.prev_sibling
        is_self = base and text(base) == "self"
        if is_self and (block := enclosing(field, "impl_item")):
            owner = type_named(block)
            if owner == self._owner or not is_unique:
                return owner == self._owner
        if not is_unique:
            raise RefusedError(
                f"which struct's {self._name} {parsed.place(field)} uses is not certain"
            )
        return True

    def _check_in_macro(self, parsed: Parsed, node: Node) -> None:
        """A macro's arguments are only tokens, in which a literal cannot be rewritten."""
        group = node.parent
        head = text(group and group.prev_sibling)
        if text(group).startswith("{") and head in (self._owner, "Self"):
            raise RefusedError(f"it is built or matched inside a macro at {parsed.place(node)}")

    def _in_literal_or_pattern(self, parsed: Parsed, node: Node, entry: Node) -> Iterator[Edit]:
        source, wrapper = parsed.source, self._wrapper
        kinds = "field_initializer", "shorthand_field_initializer", "field_pattern"
        whole = enclosing(node, "struct_expression", "struct_pattern")
        inner = part(entry, "value") or part(entry, "pattern")
        if entry.type not in kinds or holds(inner, node) or whole is None:
            return
        if type_named(whole) != self._owner:
            return
        module = enclosing(node, "mod_item")
        sees_wrapper = module == enclosing(self._struct, "mod_item") or "super::*" in text(module)
        if parsed is not self._home or not sees_wrapper:
            raise RefusedError(f"it is built or matched in another module, at {parsed.place(node)}")
        if inner:
            yield from wrapper.around_value(parsed, inner)
        else:
            yield source.insert(entry.start_byte, f"{self._name}: {wrapper.name}(")
            yield source.insert(entry.end_byte, ")")


def _is_access(node: Node) -> bool:
    """`.name`, but not the method `.name()`; among a macro's tokens too."""
    if text(node.prev_sibling) != ".":
        return False
    if kind(node.parent) == "field_expression" and node.parent:
        call = node.parent.parent
        return (
            kind(call) not in ("call_expression", "generic_function")
            or part(call, "function") != node.parent
        )
    return not text(node.next_sibling).startswith(("(", "::"))
