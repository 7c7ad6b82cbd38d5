"""The C and C++ files of a tree, each parsed once."""

import re
from collections.abc import Sequence
from functools import cached_property

from tree_sitter import Node

from structprof.layout.source.c import lexing
from structprof.layout.source.c.lexing import Attribute, Macro, Macros
from structprof.layout.source.syntax import Parsed
from structprof.layout.source.text import Source
from structprof.layout.source.tree import C_FAMILY, HEADERS, SourceTree

_ONLY_CPP = re.compile(
    r"\b(class\s+\w[^;(){}=,]*\{|namespace\b[\w\s:]*\{|template\s*<|(public|private)\s*:|std::)"
)


def may_be_cpp(source: Source) -> bool:
    if source.path.endswith((".h", ".inc")):
        return bool(_ONLY_CPP.search(source.text))
    return not source.path.endswith(".c")


class Unit(Parsed):
    def __init__(self, source: Source, macros: Macros) -> None:
        self.macros = macros  # its own, and those of the headers that the tree holds
        self.bare = lexing.without_comments(source.text)
        self.is_cpp = may_be_cpp(Source(source.path, self.bare))
        code, self._attributes = lexing.without_attributes(self.bare, macros)
        super().__init__(source, "cpp" if self.is_cpp else "c", code)

    @cached_property
    def own_macros(self) -> Macros:
        return lexing.macros_in(self.bare)

    def attributes(self, start: int = 0, end: int | None = None) -> list[Attribute]:
        end = len(self.code) if end is None else end
        return [one for one in self._attributes if start <= one.start and one.end <= end]

    def extent(self, node: Node) -> tuple[int, int]:
        """A node's span, with the attributes on either side of it."""
        start, end = node.start_byte, node.end_byte
        for one in reversed(self._attributes):
            if one.end <= start and not self.bare[one.end : start].strip():
                start = one.start
        for one in self._attributes:
            follows = one.start >= end and not self.bare[end : one.start].strip()
            if follows and self.code[node.end_byte - 1] != ";":
                end = one.end
        return start, end

    def expanded(self, code: str) -> str:
        return lexing.expanded(code, self.macros)


class Units:
    def __init__(self, tree: SourceTree) -> None:
        self.tree = tree
        self._units: dict[str, Unit] = {}
        self._directives: dict[str, tuple[Macros, list[str]]] = {}

    def __getitem__(self, path: str) -> Unit:
        if path not in self._units:
            macros: dict[str, Sequence[Macro]] = {}
            for own in (self._read_directives(one)[0] for one in self.seen_by(path)):
                twice = {name: [*macros[name], *own[name]] for name in own.keys() & macros.keys()}
                macros.update(own)
                macros.update(twice)
            self._units[path] = Unit(self.tree.source(path), macros)
        return self._units[path]

    def seen_by(self, path: str) -> list[str]:
        """The file, and all that it includes from the tree."""
        paths, seen = [path], {path}
        for one in paths:
            new = [other for other in self._read_directives(one)[1] if other not in seen]
            seen.update(new)
            paths += new
        return paths

    def is_shared(self, path: str) -> bool:
        """Whether other files may see what this one declares."""
        if path.endswith(HEADERS):
            return True
        others = self.tree.mentioning([path.rpartition("/")[2]], C_FAMILY)
        return any(path in self._read_directives(other)[1] for other in others)

    def _read_directives(self, path: str) -> tuple[Macros, list[str]]:
        if path not in self._directives:
            text = self.tree.source(path).text
            included = (self.tree.included(name, path) for name in lexing.INCLUDE.findall(text))
            macros = lexing.macros_in(lexing.without_comments(text))
            self._directives[path] = macros, list(dict.fromkeys(filter(None, included)))
        return self._directives[path]
