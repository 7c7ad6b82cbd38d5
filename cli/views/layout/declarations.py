"""The C text that declares a member, a typedef or an enum."""

from typing import NamedTuple

from structprof.cli.terminal import plain
from structprof.layout.limits import CorruptTypeError
from structprof.layout.model import MAX_DEPTH, RECORDS, Kind, Type
from structprof.layout.records import is_opaque
from structprof.layout.spelling import Speller, dimension, specifier

_PLAIN_ENUM_SIZE = 4
PACKED = " __attribute__((__packed__))"


class Form(NamedTuple):
    """How members of one type are declared: `lead left prefix NAME suffix`."""

    lead: str
    left: str
    prefix: str
    suffix: str
    body: Type | None  # a record or enum that is written out in place of `left`
    is_pointee: bool = False  # the member only points to that body


class Forms(dict[Type, Form]):
    """With `expand`, typedefs give way to their types, and named records are written out too."""

    def __init__(self, expand: bool) -> None:
        super().__init__()
        self._expand = expand
        self._speller = Speller()

    def __missing__(self, type_: Type) -> Form:
        lead, bare, dimensions = _expanded(type_) if self._expand else ("", type_, "")
        left, prefix, suffix, core = self._speller.declarator(bare)
        form = Form(plain(lead), plain(left.rstrip()), prefix, dimensions + plain(suffix), None)
        if (not core.name or self._expand) and not prefix and _has_body(core):
            qualifiers, _, sigils = left.partition(specifier(core))
            sigils = sigils.strip()
            if not core.name or (core.kind in RECORDS and not sigils):
                prefix = f"{sigils} " if sigils else ""
                form = Form(form.lead + qualifiers, "", prefix, form.suffix, core, bool(sigils))
        self[type_] = form
        return form


def aligned(align: int | None) -> str:
    return f" __attribute__((__aligned__({align})))" if align else ""


def enum_body(enum: Type, tabs: str, in_hex: bool) -> str:
    head = f"enum {plain(enum.name)}".rstrip()
    values = [(plain(name), value) for name, value in enum.enumerators]
    if not values:
        return head
    width = max(len(name) for name, _ in values)
    rows = "".join(
        f"{tabs}\t{name:<{width}} = {number(value, in_hex)},\n" for name, value in values
    )
    return f"{head} {{\n{rows}{tabs}}}{'' if enum.size == _PLAIN_ENUM_SIZE else PACKED}"


def number(value: int, in_hex: bool) -> str:
    return f"{value:#x}" if in_hex and value else str(value)


def _has_body(type_: Type) -> bool:
    if type_.kind in RECORDS:
        return not (type_.name and is_opaque(type_)) and type_.size is not None
    return type_.kind is Kind.ENUM


def _expanded(type_: Type) -> tuple[str, Type, str]:
    """A comment that names the typedefs passed, the type behind them, and any array sizes."""
    comments, dimensions, names = "", "", []
    for _ in range(MAX_DEPTH):
        if type_.kind is Kind.TYPEDEF:
            names.append(type_.name)
        else:
            if names:
                comments += f"/* typedef {' -> '.join(names)} */ "
                names = []
            if type_.kind is not Kind.ARRAY:
                return comments, type_, dimensions
            dimensions += dimension(type_)
        type_ = type_.target
    raise CorruptTypeError
