"""Parsing with tree-sitter, and finding one's way in its trees."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from structprof.layout.source.text import ENCODING, Source, words_in


class Parsed:
    """A file with its tree. `code` is as long as its text, with some parts blanked out."""

    def __init__(self, source: Source, grammar: str, code: str) -> None:
        self.source = source
        self.code = code
        self._grammar = grammar
        self.root = Parser(_language(grammar)).parse(code.encode(ENCODING)).root_node
        self._found: dict[tuple[str, ...], list[Node]] = {}

    def all(self, *kinds: str) -> list[Node]:
        """Every node of these kinds, in the order of the text."""
        if kinds not in self._found:
            query = _query(self._grammar, kinds)
            nodes = QueryCursor(query).captures(self.root).get("it", []) if query else []
            self._found[kinds] = sorted(nodes, key=lambda node: (node.start_byte, -node.end_byte))
        return self._found[kinds]

    def occurrences(self, word: str) -> Iterator[Node]:
        """The smallest node at each place where the code holds a word."""
        for match in re.finditer(rf"\b{re.escape(word)}\b", self.code):
            if node := self.root.descendant_for_byte_range(*match.span()):
                yield node

    def original(self, node: Node) -> str:
        return self.source.text[node.start_byte : node.end_byte]

    def place(self, node: Node) -> str:
        return self.source.place(node.start_byte)

    def words(self) -> set[str]:
        return words_in(self.code)


def text(node: Node | None) -> str:
    return node.text.decode(ENCODING) if node and node.text else ""


def kind(node: Node | None) -> str:
    return node.type if node else ""


def part(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def children(node: Node | None) -> list[Node]:
    return node.named_children if node else []


def ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield parent
        node = parent


def enclosing(node: Node, *kinds: str) -> Node | None:
    return next((one for one in ancestors(node) if one.type in kinds), None)


def within(node: Node | None, *kinds: str) -> Iterator[Node]:
    """The nodes of these kinds at or below a node."""
    waiting = [node] if node else []
    while waiting:
        node = waiting.pop()
        if node.type in kinds:
            yield node
        waiting += reversed(node.named_children)


def holds(outer: Node | None, inner: Node) -> bool:
    return bool(outer and outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte)


@cache
def _language(grammar: str) -> Language:
    return Language(import_module(f"tree_sitter_{grammar}").language())


@cache
def _query(grammar: str, kinds: tuple[str, ...]) -> Query | None:
    language = _language(grammar)
    known = [f"({one})" for one in kinds if language.id_for_node_kind(one, True)]
    return Query(language, f"[{' '.join(known)}] @it") if known else None
