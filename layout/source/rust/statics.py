"""Edits to one Rust static."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from structprof.layout.source.requests import AlignVariable, RefusedError, SpreadElements
from structprof.layout.source.rust.crate import Crate, mentions, preamble
from structprof.layout.source.rust.wrapper import Wrapper, wrapper_for
from structprof.layout.source.syntax import Parsed, children, enclosing, kind, part, text
from structprof.layout.source.text import Edit, comment_text


def find_statics(crate: Crate, name: str) -> Iterator["Static"]:
    for parsed in crate.mentioning(name):
        for item in parsed.all("static_item"):
            if text(part(item, "name")) == name and part(item, "value"):
                yield Static(crate, parsed, item)


class Static:
    def __init__(self, crate: Crate, home: Parsed, item: Node) -> None:
        self.path = home.source.path
        self._crate = crate
        self._home = home
        self._item = item
        self._name = text(part(item, "name"))
        self._type, self._value = part(item, "type") or item, part(item, "value") or item

    def align(self, request: AlignVariable) -> list[Edit]:
        """A static takes its alignment from its type, so it is always rounded up."""
        edits = self._wrapped(self._type, [self._value], request.align, request.why)
        return edits + [parsed.source.insert(use.end_byte, ".0") for parsed, use in self._uses()]

    def spread(self, request: SpreadElements) -> list[Edit]:
        element = part(self._type, "element")
        if element is None or self._value.type != "array_expression":
            raise RefusedError(f"{self._name} is not written as a plain array")
        values = [it for it in children(self._value) if it != part(self._value, "length")]
        if part(self._value, "length"):  # what is repeated must stay a constant
            if values[0].type != "const_block":
                raise RefusedError(f"the elements of {self._name} are copies of a named constant")
            values = children(part(values[0], "body"))[-1:]
        edits = self._wrapped(element, values, request.align, request.why)
        for parsed, use in self._uses():
            following = use.next_sibling
            if kind(use.parent) == "index_expression" and text(following) == "[":
                index = use.parent
            else:
                index = following if text(following).startswith("[") else None
            if index and ".." not in text(index):
                edits.append(parsed.source.insert(index.end_byte, ".0"))
            elif not re.match(r"\s*\.len\(\)", parsed.code[use.end_byte :]):
                raise RefusedError(f"{parsed.place(use)} uses {self._name} as a whole")
        return edits

    def _wrapped(self, written: Node, values: list[Node], align: int, why: str) -> list[Edit]:
        home, item = self._home, self._item
        if re.search(r"no_mangle|export_name|link_section", " ".join(map(text, preamble(item)))):
            raise RefusedError(f"{self._name} is exported or placed by the linker")
        is_public = "pub" in text(item.children[0])
        wrapper: Wrapper = wrapper_for(home, item, align, is_public, owner="")
        start = [*preamble(item), item][0].start_byte
        return [
            *wrapper.definition,
            home.source.insert_above(start, f"// {comment_text(why)}"),
            *wrapper.around_type(home, written),
            *(edit for value in values for edit in wrapper.around_value(home, value)),
        ]

    def _uses(self) -> Iterator[tuple[Parsed, Node]]:
        name = self._name
        for parsed in self._crate.users(self._home, self._item, name):
            for node in mentions(parsed, name):
                if node == part(self._item, "name"):
                    continue
                is_imported = enclosing(node, "use_declaration")
                is_other = node.parent and node.parent.type.endswith(("_item", "use_as_clause"))
                if node.type != "identifier" or (is_other and part(node.parent, "value") != node):
                    raise RefusedError(f"what {name} means at {parsed.place(node)} is not certain")
                if not is_imported:
                    yield (
                        parsed,
                        node.parent
                        if node.parent and kind(node.parent) == "scoped_identifier"
                        else node,
                    )
