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
    outside,
)
from structprof.layout.source.c.family import Family
from structprof.layout.source.c.flow import Flow, View
from structprof.layout.source.c.units import Unit
from structprof.layout.source.syntax import children, part, text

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
    if _is_plain_data(family) and (wire := _WIRE_TYPE.search(text(family.record))):
        yield f"its {wire[0]} marks it as a wire format"
    for tag in sorted(family.tags & family.names.records.keys(), key=family.tag.__ne__):
        record, unit = family.names.records[tag]
        which = "it" if tag == family.tag else f"the type at {unit.place(record)}, which embeds it,"
        if _is_packed(unit, record):
            yield f"{which} is packed"
        if record.type == "union_specifier" and _overlays(family, tag):
            yield f"the union at {unit.place(record)} lays other members over it"


def _is_plain_data(family: Family) -> bool:
    """With a pointer or a lock in it, a member in network order is just an address or a port."""
    return not re.search(r"\*|atomic|mutex|lock|list_head", text(family.record), re.IGNORECASE)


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
        elif _BYTE_ORDER.fullmatch(name) and _is_plain_data(family):
            converted = [*given, part(call.parent, "left")]
            if any(one and member_of(family, unit, one) for one in converted):
                yield f"{name}() at {unit.place(call)} marks it as a wire format"
        elif BYTE_FUNCTIONS.fullmatch(name) and any(family.points(unit, one) for one in given[:2]):
            shapes = (family.names.shape_of(unit, bare(one)) for one in given[:2])
            if name.endswith("cmp"):
                yield f"{name}() at {unit.place(call)} compares it byte by byte, padding and all"
            elif any(_is_other_memory(family, shape) for shape in shapes):
                yield f"it is copied to or from another type at {unit.place(call)}"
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


def _is_other_memory(family: Family, shape: Shape | None) -> bool:
    if shape is None or not shape.steps.startswith((POINTER, ARRAY)):
        return False
    headers = family.leading & family.names.records.keys()
    return shape.name not in {"void", *family.tags, *headers}


def _read_as_another_type(family: Family) -> Iterator[str]:
    names = family.names
    for unit, cast in family.each("cast_expression", "call_expression"):
        written = cast_type(cast)
        if written and family.pointed_to(base_shape(unit, written)) == family.tag:
            source = names.shape_of(unit, bare(cast))
            if source and source.steps == POINTER and _is_unrelated(family, source):
                yield f"{unit.place(cast)} casts a pointer to {source.name} into one to it"
    flow = Flow(names, ends_at=family.pointed_to)
    for unit, pointer, tag in _pointers(family):
        for view in flow.views(unit, pointer):
            name = callee(view.call) if view.call else ""
            if tag == family.tag and _is_unrelated(family, view.shape):
                yield f"{unit.place(pointer)} casts it to {view.shape.name}"
            elif view.steps_on:
                yield f"{view.place} reaches into it by a fixed offset"
            elif INPUT_OUTPUT.fullmatch(name) or name == "memcmp":
                yield f"its bytes go through {name}() at {view.place}, so it is a wire format"


def _pointers(family: Family) -> Iterator[tuple[Unit, Node, str]]:
    """Each pointer to one of the family that is cast, passed or assigned."""
    kinds = "argument_list", "cast_expression", "init_declarator", "assignment_expression"
    for unit, node in family.each(*kinds):
        value = part(node, "value") or part(node, "right")
        for pointer in [value] if value else node.named_children:
            if tag := family.pointed_to(family.names.shape_of(unit, pointer)):
                yield unit, pointer, tag


def _is_unrelated(family: Family, shape: Shape) -> bool:
    is_record = shape.is_tag or shape.name in family.names.records
    return is_record and shape.name not in family.tags and shape.name not in family.leading


def _walked_by_address(family: Family) -> Iterator[str]:
    flow = Flow(family.names, ends_at=lambda shape: shape.is_tag or BYTES.fullmatch(shape.name))
    for unit, node in family.each("pointer_expression"):
        target = address_of(node)
        name = target and member_of(family, unit, target)
        shape = family.names.shape_of(unit, node) if name else None
        if shape and ARRAY not in shape.steps:
            views = [View(unit, outside(node), shape), *flow.views(unit, node)]
            if view := next((view for view in views if view.steps_on), None):
                yield f"{view.place} steps from the address of {name} to its neighbours"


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
