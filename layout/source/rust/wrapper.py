"""The aligned wrapper that gives a value whole lines, wherever the compiler puts it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from structprof.layout.source.requests import RefusedError
from structprof.layout.source.rust.crate import listed, preamble
from structprof.layout.source.syntax import Parsed, ancestors, part, text
from structprof.layout.source.text import Edit

# On a tuple struct of one field, these do just what they do on that field.
_TRANSPARENT = ("Clone", "Copy", "Default", "PartialEq", "Eq", "PartialOrd", "Ord", "Hash")
_NAME = "CacheAligned"
_DEBUG = """
impl<T: core::fmt::Debug> core::fmt::Debug for NAME<T> {
\tfn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
\t\tself.0.fmt(f)
\t}
}
"""


class Wrapper(NamedTuple):
    name: str
    definition: list[Edit]  # empty if the module has it already

    def around_type(self, parsed: Parsed, written: Node) -> Iterator[Edit]:
        yield parsed.source.insert(written.start_byte, f"{self.name}<")
        yield parsed.source.insert(written.end_byte, ">")

    def around_value(self, parsed: Parsed, value: Node) -> Iterator[Edit]:
        yield parsed.source.insert(value.start_byte, f"{self.name}(")
        yield parsed.source.insert(value.end_byte, ")")


def wrapper_for(parsed: Parsed, item: Node, align: int, is_public: bool, owner: str) -> Wrapper:
    """One for the module of a struct or a static. `owner` tells a second one's name apart."""
    derives = listed(item, "derive")
    if unknown := derives - {*_TRANSPARENT, "Debug"}:
        raise RefusedError(f"a wrapper would not pass {min(unknown)} on")
    module = next(
        one for one in ancestors(item) if one.type in ("source_file", "declaration_list", "block")
    )
    for other in module.named_children:
        fits = f"align({align})" in listed(other, "repr") and derives <= listed(other, "derive")
        is_newtype = re.fullmatch(r"(pub\S* )?struct \w+<(\w+)>\((pub\S* )?\2\);", text(other))
        if fits and is_newtype and "Debug" not in derives and (is_newtype[3] or not is_public):
            return Wrapper(text(part(other, "name")), [])
    name = f"{owner}Aligned" if owner else _NAME
    if name in parsed.words():
        raise RefusedError(f"{parsed.source.path} has a {name} of its own")
    public = "pub " if is_public else ""
    kept = [one for one in _TRANSPARENT if one in derives]
    code = f"#[derive({', '.join(kept)})]\n" if kept else ""
    code += f"#[repr(align({align}))]\n{public}struct {name}<T>({public}T);\n"
    code += _DEBUG.replace("NAME", name) if "Debug" in derives else ""
    # Statics of one module share a wrapper, so it goes before the first of them.
    anchor = next(
        one for one in module.named_children if one == item or (not owner and one.type == item.type)
    )
    start = [*preamble(anchor), anchor][0].start_byte
    source = parsed.source
    indent = source.indent_at(start)
    lines = "".join(f"{indent}{line}\n" if line else "\n" for line in code.splitlines())
    lines = lines.replace("\t", source.indent_step) if indent == "" or "\t" not in indent else lines
    return Wrapper(name, [source.insert(source.line_start(start), f"{lines}\n")])
