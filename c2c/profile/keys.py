"""How a profile refers to types and members, so that a rebuild keeps the references."""

import hashlib
import os
from functools import lru_cache

from structprof.layout.model import Member, Type, underlying
from structprof.layout.records import known_name

_DEEPEST_ANONYMOUS = 8


def record_key(record: Type, depth: int = 0) -> str:
    """A record's name; an anonymous one goes by its members."""
    if name := known_name(record):
        return name
    members = record.members if depth < _DEEPEST_ANONYMOUS else ()
    return "{" + ",".join(member_key(member, depth + 1) for member in members) + "}"


def member_key(member: Member, depth: int = 0) -> str:
    return member.name or record_key(underlying(member.type), depth)


def declaring_file(record: Type) -> str | None:
    """The file's name alone: its folder differs from one machine to the next."""
    return os.path.basename(record.declared.file) if record.declared else None


@lru_cache(4096)
def layout_id(record: Type) -> str:
    members = [(member_key(one), one.bit_offset, one.bit_size) for one in record.members]
    identity = (record_key(record), declaring_file(record), record.size, members)
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]
