"""Types as pahole prints them, down to the spacing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from structprof.cli.terminal import plain
from structprof.cli.views.layout import comments
from structprof.cli.views.layout.declarations import PACKED, Form, Forms, aligned, enum_body, number
from structprof.layout.cachelines import DEFAULT_SIZE
from structprof.layout.holes import Gap, Occupancy, occupancy, storage_unit
from structprof.layout.limits import Budget
from structprof.layout.model import Kind, Member, Role, Type
from structprof.layout.packing import NaturalAlignments
from structprof.layout.records import BASES, Path, has_variants, inner_record, is_opaque

# Rewrites a member's line, given the way to that member.
Annotator = Callable[[Path, str], str]

_TYPE_WIDTH = 26
_TAB_WIDTH = 8
_STRUCTS = (Kind.STRUCT, Kind.CLASS)
_FIELD = Role.FIELD
_UNNAMED = {Role.BASE: "<ancestor>", Role.VIRTUAL_BASE: "<virtual ancestor>", Role.TAG: "<tag>"}


class _Level(NamedTuple):
    """Where the members of one record are printed."""

    depth: int
    path: Path = ()  # to the member that is this record
    base: int = 0  # the record's offset in the outermost one
    in_union: bool = False
    is_pointee: bool = False  # so it is no part of the outermost one

    @property
    def tabs(self) -> str:
        return "\t" * self.depth

    @property
    def is_variant(self) -> bool:
        return bool(self.path) and self.path[-1][1].role is Role.VARIANT


class Printer:
    def __init__(
        self,
        line_size: int = DEFAULT_SIZE,
        expand: bool = False,
        in_hex: bool = False,
        annotators: Sequence[Annotator] = (),
    ) -> None:
        self._line_size = line_size
        self._expand = expand
        self._in_hex = in_hex
        self._annotators = annotators
        self._forms = Forms(expand)
        self._natural = NaturalAlignments()
        self._paddings: dict[Type, int] = {}

    def text(self, type_: Type) -> str:
        """The definition of a record, an enum or a typedef, up to its semicolon."""
        if type_.kind is Kind.TYPEDEF:
            form = Forms(expand=False)[type_.target]
            name = f"{form.prefix}{plain(type_.name)}{form.suffix}"
            if form.body is None:
                return f"typedef {form.left} {name};"
            return f"typedef {form.lead}{self._definition(form.body, name)};"
        if type_.typedef_name:
            return f"typedef {self._definition(type_, plain(type_.typedef_name))};"
        return f"{self._definition(type_, '')};"

    def _definition(self, type_: Type, name: str) -> str:
        self._budget = Budget()
        self._line = 0
        self._name_width = 55 if self._expand else 21 if type_.kind is Kind.UNION else 23
        return self._body(type_, _Level(1), name)

    def _body(self, type_: Type, level: _Level, name: str, is_misaligned: bool = False) -> str:
        """From the keyword to the closing brace, then `name` and the attributes."""
        outer_tabs, name = level.tabs[1:], name and f" {name}"
        if type_.kind is Kind.ENUM:
            return enum_body(type_, outer_tabs, self._in_hex) + name
        used = occupancy(type_)
        self._budget.spend(len(used.members), level.depth)
        if type_.kind is Kind.UNION or has_variants(type_):
            keyword = "union" if type_.kind is Kind.UNION else "enum"
            rows = self._alternatives(type_, used, level)
        else:
            keyword = type_.kind
            rows = self._sequence(type_, used, level)
            is_packed = is_misaligned or self._natural.is_packed(type_, used)
            name = PACKED + name if is_packed else name + aligned(type_.forced_align)
        head = f"{keyword} {plain(type_.name)}".rstrip() + _base_list(used.members)
        if level.is_variant:
            head, name = keyword, ""
        return "\n".join([f"{head} {{", *rows, f"{outer_tabs}}}{name}"])

    def _alternatives(self, record: Type, used: Occupancy, level: _Level) -> list[str]:
        rows: list[str] = []
        first_line, level = self._line, level._replace(in_union=record.kind is Kind.UNION)
        is_enum = record.kind is not Kind.UNION
        for member in used.members:
            if member.role is not Role.TAG:  # each variant shows it
                self._member(rows, record, member, level)
                self._line = first_line
        if is_enum and level.depth == 1:
            rows += "", "\t" + comments.enum_summary(record.size or 0, used, self._line_size)
        return rows

    def _sequence(self, record: Type, used: Occupancy, level: _Level) -> list[str]:
        rows: list[str] = []
        paddings: list[int] = []
        tabs, members, holes = level.tabs, used.members, used.holes
        last, remarks = None, list[str]()
        for index, member in enumerate(members):
            gap = holes.get(index)
            if gap or remarks or member.is_bitfield or (last and last.is_bitfield):
                rows += self._between(last, member, gap, remarks, level)
                remarks = []
            self._member(rows, record, member, level, 0 < index == len(members) - 1)
            if member.type.kind in _STRUCTS or member.bit_size != 8 * (member.type.size or -1):
                remarks = self._remarks(member, paddings)
            last = member
        if remarks:
            rows += "", *(tabs + remark for remark in remarks)
        if last and used.padding.bytes:
            rows += self._tail(record, last, used.padding, level)
        if level.depth == 1:
            summary = comments.summary(record.size or 0, used, paddings, self._line_size)
            rows += "", *(tabs + line for line in summary)
        return rows

    def _member(
        self, rows: list[str], record: Type, member: Member, level: _Level, is_last: bool = False
    ) -> None:
        tabs = "\t" * level.depth
        offset, size = storage_unit(member)
        first_bit = member.bit_offset - 8 * offset
        offset += level.base
        if offset // self._line_size > self._line and not level.is_pointee:
            self._line = offset // self._line_size
            rows.append(tabs + comments.boundary(offset, self._line_size))

        form = self._forms[member.type]
        if form.suffix[:3] in ("[0]", "[]", "[]["):
            is_flexible = is_last and not level.in_union
            rest = form.suffix.partition("]")[2]
            form = form._replace(suffix=("[]" if is_flexible else "[0]") + rest)
        name = plain(member.name)
        after = f":{member.bit_size}" if member.is_bitfield else ""
        if member.forced_align:
            after += aligned(member.forced_align)
        type_width = _TYPE_WIDTH + _TAB_WIDTH * (1 - level.depth)
        width = type_width + self._name_width - 1
        if form.body is None and member.role is _FIELD:
            left = form.left.ljust(type_width)
            code = f"{form.lead}{left} {form.prefix}{name}{form.suffix}{after};".ljust(width)
        else:
            code = self._compound(record, member, form, level, after, type_width)

        if self._in_hex or member.is_bitfield or not size:
            place = self._place(member, offset, first_bit, size)
        else:
            place = f"{offset:5} {size:5}"
        row = f"{tabs}{code} /* {place} */"
        if self._annotators and not level.is_pointee:
            for annotate in self._annotators:
                row = annotate((*level.path, (record, member)), row)
        rows.append(row)

    def _compound(
        self, record: Type, member: Member, form: Form, level: _Level, after: str, type_width: int
    ) -> str:
        """The declaration of what is not a mere field, or has its type written out."""
        width = type_width + self._name_width - 1
        name = _UNNAMED.get(member.role) or plain(member.name)
        body = form.body
        if member.role is Role.VARIANT:
            body, after = inner_record(record, member), ""
        elif body and member.role in BASES:
            body = inner_record(record, member)
        if body is None:
            code = f"{form.lead}{form.left:<{max(type_width, 0)}} {name}{form.suffix}{after};"
            return (f"/* {code} */" if member.role in BASES else code).ljust(width)

        base = 0 if form.is_pointee else level.base + member.offset
        path, is_pointee = (*level.path, (record, member)), form.is_pointee or level.is_pointee
        inner = _Level(level.depth + 1, path, base, level.in_union, is_pointee)
        is_misaligned = not form.is_pointee and self._natural.is_misaligned(record, member, body)
        if form.body is not member.type and member.role is _FIELD:
            text = self._body(body, inner, form.prefix + name, is_misaligned)
            return f"{form.lead}{text}{form.suffix}{after};"
        text = self._body(body, inner, "", is_misaligned)
        if body.name and not inner.is_variant:
            return f"{text}{name}{after};"
        text, brace, end = f"{text}{name and ' '}{name}{after};".rpartition("}")
        return text + (brace + end).ljust(width)

    def _place(self, member: Member, offset: int, first_bit: int, size: int) -> str:
        start, length = number(offset, self._in_hex), number(size, self._in_hex)
        if member.is_bitfield:
            return f"{start:>5}:{number(first_bit, self._in_hex):>2} {length:>2}"
        return f"{start:>5} {length:>5}"

    def _remarks(self, member: Member, paddings: list[int]) -> list[str]:
        """What there is to say about a member's own padding, which is added to `paddings`."""
        type_ = member.type
        if type_.size is None:
            return ["/* size unknown: this file only declares that type */"]
        if member.is_bitfield or (member.role in BASES and not member.bit_size):
            return []
        if spare := type_.size - member.bit_size // 8:
            return [f"/* {comments.counted(spare, 'byte')} of its {type_.size} shared */"]
        if type_.kind not in _STRUCTS:
            return []
        if type_ not in self._paddings:
            self._paddings[type_] = 0 if is_opaque(type_) else occupancy(type_).padding.bytes
        if padding := self._paddings[type_]:
            paddings.append(padding)
            return [comments.inner_padding(padding)]
        return []

    def _between(
        self,
        last: Member | None,
        member: Member,
        gap: Gap | None,
        remarks: list[str],
        level: _Level,
    ) -> list[str]:
        tabs = level.tabs
        if gap:
            remarks = [*remarks, *comments.hole(gap)]
        rows = ["", *remarks] if remarks else []
        if last and gap and gap.bits and member.is_bitfield and last.bit_size:
            if storage_unit(last)[0] == storage_unit(member)[0]:
                rows.append(self._filler(member.type, gap.bits, level))
            else:
                rows += "", "/* Force alignment to the next boundary: */"
                rows.append(self._filler(member.type, 0, level))
        is_bits = last and (last.is_bitfield or member.is_bitfield)
        if last and is_bits and (shared := comments.shared_unit(last, member)):
            rows += [shared] if rows else ["", shared]
        return [*(row and tabs + row for row in rows), ""] if rows else []

    def _tail(self, record: Type, last: Member, padding: Gap, level: _Level) -> list[str]:
        """Padding that no alignment explains is put down to unnamed bit-fields."""
        if level.is_variant:
            return ["", f"{level.tabs}/* XXX {comments.counted(padding.bytes, 'byte')} unused */"]
        size = last.type.size or 0
        if record.forced_align or size.bit_count() != 1 or not 8 < padding.bytes <= _MAX_FILLED:
            return []
        if padding.bytes < (record.align or 1):
            return []
        filler = level.tabs + self._filler(last.type, 8 * size, level)
        return ["", f"{level.tabs}/* Force padding: */", *[filler] * -(-padding.bytes // size)]

    def _filler(self, type_: Type, bits: int, level: _Level) -> str:
        form = self._forms[type_]
        type_width = _TYPE_WIDTH + _TAB_WIDTH * (1 - level.depth)
        return f"{form.lead}{(form.left or 'int').ljust(type_width)} :{bits};"


_MAX_FILLED = 4096


def _base_list(members: Sequence[Member]) -> str:
    if not members or members[0].role is _FIELD is members[-1].role:
        return ""
    bases = [
        ("virtual " if member.role is Role.VIRTUAL_BASE else "") + plain(member.type.name)
        for member in members
        if member.role in BASES
    ]
    return f" : {', '.join(bases)}" if bases else ""
