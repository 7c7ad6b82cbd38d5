"""A unified diff as replacements of whole lines, which is how review tools take a fix."""

import codecs
import os
import re
from typing import NamedTuple

from structprof.cli.terminal import plain

_HEAD = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")


class Replacement(NamedTuple):
    file: str
    first_line: int
    last_line: int
    text: str  # without the last line's ending, which stays as it is


def replacements(patch: bytes) -> list[Replacement]:
    """One for each hunk; none at all if any is not UTF-8, since a part of a fix is no fix."""
    found, file = [], ""
    lines = (line for line in patch.split(b"\n") if not line.startswith(b"\\"))
    for line in lines:
        if line.startswith(b"+++ "):
            file = _file_name(line[4:])
        elif head := _HEAD.match(line):
            first, old_count, new_count = (int(number or 1) for number in head.groups())
            old: list[bytes] = []
            new: list[bytes] = []
            while len(old) < old_count or len(new) < new_count:
                body = next(lines)
                old += [] if body.startswith(b"+") else [body[1:]]
                new += [] if body.startswith(b"-") else [body[1:]]
            try:
                found.append(_without_context(file, first, old, new))
            except UnicodeDecodeError:
                return []
    return found


def printable(patch: bytes) -> list[str]:
    """The lines of a diff, safe for a terminal."""
    lines = patch.decode(errors="backslashreplace").removesuffix("\n").split("\n")
    return ["\t".join(map(plain, line.removesuffix("\r").split("\t"))) for line in lines]


def _without_context(file: str, first: int, old: list[bytes], new: list[bytes]) -> Replacement:
    """Each side keeps a line at least: a suggestion needs one to stand on."""
    while min(len(old), len(new)) > 1 and old[-1] == new[-1]:
        old, new = old[:-1], new[:-1]
    while min(len(old), len(new)) > 1 and old[0] == new[0]:
        old, new, first = old[1:], new[1:], first + 1
    text = b"\n".join(new).removesuffix(b"\r").removeprefix(codecs.BOM_UTF8).decode()
    return Replacement(file, first, first + len(old) - 1, text)


def _file_name(written: bytes) -> str:
    written = written.removesuffix(b"\t")
    if written.startswith(b'"'):
        written = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), written[1:-1])
    return os.fsdecode(written).removeprefix("b/")
