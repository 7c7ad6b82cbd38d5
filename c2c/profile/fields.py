"""A profile's sampled fields and their types."""

from msgspec import Struct

from structprof.c2c.profile.terms import Code, Verdict


class Use(Struct):
    code: Code
    samples: int


class FieldProfile(Struct):
    """A sampled field, contended or not."""

    name: str
    path: list[tuple[str, str]]  # from the outermost object in: a type's id, a member's key
    variable: str | None  # the global that holds it
    type: str | None
    offset: int | None
    size: int | None
    reads: int
    writes: int
    timer_reads: int | None  # by a timer that ran beside the hardware, and sees L1 hits too
    timer_writes: int | None
    run_share: float
    contention: float
    verdict: Verdict | None
    several_cores: bool  # used one instance of it
    readers: list[Use]
    writers: list[Use]
    used_with: dict[str, int]


class MemberLayout(Struct):
    name: str
    type: str
    bit_offset: int
    bit_size: int
    line: int | None


class TypeLayout(Struct):
    id: str  # a hash of the name, the declaring file and the layout
    name: str
    kind: str
    size: int | None
    align: int | None
    file: str | None
    line: int | None
    members: list[MemberLayout]
