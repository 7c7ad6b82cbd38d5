"""Signs that a program, or something outside it, depends on a record's exact layout."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from structprof.layout.source.c.declarations import (
    ARRAY,
    POINTER,
    Shape,
    address_of,
    arguments,
    bare,
    base_shape,
    callee,
    cast_type,
    operator,
    outside,
)
from structprof.layout.source.c.family import Family
from structprof.layout.source.c.units import Unit
from structprof.layout.source.syntax import children, kind, part, text, within

BYTES = re.compile(r"((un)?signed )?char|_*u(int)?8(_t)?|byte|u_?char")
BYTE_FUNCTIONS = re.compile(r"mem(set|cpy|move|cmp)|b(zero|copy|cmp)|explicit_bzero|unsafe_memcpy")
INPUT_OUTPUT = re.compile(
    r"[pf]?(read|write)(64|_unlocked)?|send(to)?|recv(from)?|ioctl|[gs]etsockopt|msg(snd|rcv)"
    r"|mq_(send|receive)|_*copy_(to|from)_user|MPI_\w+|(read|write|send|recv)_?(all|full\w*|n)"
    r"|(x|safe_|full_)(read|write)|\w*(crc\d*c?|checksum|csum)\w*"
)
_BYTE_ORDER = re.compile(r"(hton|ntoh)[sl]+|hto[bl]e\d+|[bl]e\d+(toh|_to_cpu)|cpu_to_[bl]e\d+")
_WIRE_TYPE = re.compile(r"\b__(be|le|sum)(16|32|64)\b")
_PACKED = re.compile(r"\b_*packed_*\b", re.IGNORECASE)
_PRAGMA_PACK = re.compile(r"#\s*pragma\s+pack\s*\(([^)]*)\)")


def why_frozen(family: Family) -> str | None:
    signs = _declared_so, _leaves_the_program, _read_as_another_type, _walked_by_address
    return next((reason for sign in signs for reason in sign(family)), None)


def _declared_so(family: Family) -> Iterator[str]:
    home = family.home
    if family.record.type == "union_specifier":
        yield "it is a union"
    if "uapi" in home.source.path.split("/"):
        yield f"{home.source.path} is an interface to user space"
    if wire := _WIRE_TYPE.search(text(family.record)):
        yield f"its {wire[0]} marks it as a wire format"
    for tag in sorted(family.tags & family.names.records.keys(), key=family.tag.__ne__):
        record, unit = family.names.records[tag]
        which = "it" if tag == family.tag else f"the type at {unit.place(record)}, which embeds it,"
        if _is_packed(unit, record):
            yield f"{which} is packed"
        if record.type == "union_specifier" and _overlays(family, tag):
            yield f"the union at {unit.place(record)} lays other members over it"


def _is_packed(unit: Unit, record: Node) -> bool:
    if any(
        _PACKED.search(unit.expanded(one.text)) for one in unit.attributes(*unit.extent(record))
    ):
        return True
    packing = [False]
    for pragma in _PRAGMA_PACK.finditer(unit.bare, 0, record.end_byte):
        words = [word.strip() for word in pragma[1].split(",")]
        if words[0] == "pop":
            packing = packing[:-1] or [False]
        elif words[0] == "push":
            packing.append(packing[-1] or len(words) > 1)
        else:
            packing[-1] = bool(words[0])
    return packing[-1]


def _overlays(family: Family, union: str) -> bool:
    return any(
        field.owner == union and not family.holds(field.shape) and "pad" not in name.lower()
        for name, fields in family.names.fields.items()
        for field in fields
    )


def _leaves_the_program(family: Family) -> Iterator[str]:
    for unit, call in family.each("call_expression"):
        name, given = callee(call), arguments(call)
        if INPUT_OUTPUT.fullmatch(name):
            if _takes_its_bytes(family, unit, call):
                yield f"its bytes go through {name}() at {unit.place(call)}, so it is a wire format"
        elif _BYTE_ORDER.fullmatch(name):
            converted = [*given, part(call.parent, "left")]
            if any(one and member_of(family, unit, one) for one in converted):
                yield f"{name}() at {unit.place(call)} marks it as a wire format"
        elif BYTE_FUNCTIONS.fullmatch(name) and any(family.points(unit, one) for one in given[:2]):
            shapes = (family.names.shape_of(unit, bare(one)) for one in given[:2])
            if name.endswith("cmp"):
                yield f"{name}() at {unit.place(call)} compares it byte by byte, padding and all"
            elif any(_is_byte_buffer(shape) for shape in shapes):
                yield f"it is copied to or from plain bytes at {unit.place(call)}"
    for unit, access in family.each("field_expression"):
        value = part(access.parent, "right") if text(part(access, "field")) == "iov_base" else None
        if value and family.points(unit, value):
            yield f"its bytes go into an iovec at {unit.place(access)}, so it is a wire format"


def _takes_its_bytes(family: Family, unit: Unit, call: Node) -> bool:
    """A function of the program's own, with a parameter of the type, does not."""
    given = arguments(call)
    if any(family.sizes_in(unit, one) for one in given):
        return True
    function = family.names.lookup(unit, part(call, "function") or call)
    is_typed = function is not None and family.is_named_in(text(function.declarator))
    return len(given) > 2 and not is_typed and any(family.points(unit, one) for one in given)


def _is_byte_buffer(shape: Shape | None) -> bool:
    return bool(shape and shape.steps in (POINTER, ARRAY) and BYTES.fullmatch(shape.name))


def _read_as_another_type(family: Family) -> Iterator[str]:
    names = family.names
    leading = leading_types(family)
    for unit, cast in family.each("cast_expression", "call_expression"):
        if not (written := cast_type(cast)):
            continue
        to, source = names.resolved(base_shape(unit, written)), names.shape_of(unit, bare(cast))
        tags = family.pointed_to(to), family.pointed_to(source)
        other = source if tags[0] else to
        if other is None or all(tags) or not any(tags) or other.steps != POINTER:
            continue
        is_record = other.is_tag or other.name in names.records
        if is_record and family.tag in tags and other.name not in leading:
            yield f"{unit.place(cast)} casts between it and {other.name}"
        elif tags[1] and not is_record and _is_offset_blindly(outside(cast)):
            yield f"{unit.place(cast)} reaches into it by a fixed offset"


def _is_offset_blindly(pointer: Node) -> bool:
    use = pointer.parent
    if use is None or "offsetof" in text(use) or any(within(use, "sizeof_expression")):
        return False
    if use.type == "binary_expression":
        return operator(use) == "+"
    return use.type == "subscript_expression" and part(use, "argument") == pointer


def _walked_by_address(family: Family) -> Iterator[str]:
    for unit, node in family.each("pointer_expression"):
        target = address_of(node)
        if not (target and (name := member_of(family, unit, target))):
            continue
        pointer = outside(node)
        while (
            pointer.parent and cast_type(pointer.parent) and not BYTES.search(text(pointer.parent))
        ):
            pointer = outside(pointer.parent)
        if _is_stepped(pointer) or any(map(_is_stepped, _copies(family, unit, pointer))):
            yield f"{unit.place(node)} steps from the address of {name} to its neighbours"


def _copies(family: Family, unit: Unit, pointer: Node) -> Iterator[Node]:
    """The uses of the local variable that a pointer initialises."""
    holder = pointer.parent
    if holder and holder.type == "init_declarator":
        for name in within(part(holder, "declarator"), "identifier"):
            for use in unit.occurrences(text(name)):
                found = family.names.lookup(unit, use)
                if found and found.declarator == holder:
                    yield outside(use)


def _is_stepped(pointer: Node) -> bool:
    return steps_from(pointer.parent) == pointer


def steps_from(node: Node | None) -> Node | None:
    """The operand that an expression indexes or adds to, if it does."""
    if kind(node) in ("subscript_expression", "update_expression"):
        return part(node, "argument")
    is_sum = kind(node) in ("binary_expression", "assignment_expression")
    return part(node, "left") if is_sum and operator(node) in ("+", "-", "+=", "-=") else None


def member_of(family: Family, unit: Unit, expression: Node) -> str | None:
    """The name of the record's member that an expression stands for."""
    expression = bare(expression)
    name = text(part(expression, "field") or expression)
    if not any(field.owner == family.tag for field in family.names.fields.get(name, ())):
        return None
    if expression.type == "field_expression":
        owner = family.names.owner_of(unit, expression)
        field = family.names.member(owner.name, name) if owner else None
        return name if field and field.owner == family.tag else None
    found = family.names.lookup(unit, expression) if expression.type == "identifier" else None
    return name if found and found.declaration in children(part(family.record, "body")) else None


def leading_types(family: Family) -> set[str]:
    """The types that start at the record's own address: its bases, its first member, and theirs."""
    names, leading = family.names, set[str]()
    waiting = [family.tag]
    fields = [field for same_name in names.fields.values() for field in same_name]
    while waiting:
        owner = waiting.pop()
        own = sorted((it for it in fields if it.owner == owner), key=lambda it: it.node.start_byte)
        bases = [field for field in own if kind(field.node.parent) == "base_class_clause"]
        for field in bases or own[:1]:
            shape = names.resolved(field.shape)
            if shape.is_object and shape.name not in leading:
                leading.add(shape.name)
                waiting.append(shape.name)
    return leading
