"""What an analysis found, keyed by type and field. docs/profile.md describes each key.

Profiles get committed and attached, so nothing here is a runtime address, a host name, a command
line, an absolute path or source text.
"""

from enum import StrEnum

from msgspec import Struct

VERSION = 1


class Status(StrEnum):
    FOUND = "found"
    NOTHING_FOUND = "nothing-found"
    TOO_FEW_SAMPLES = "too-few-samples"
    NOT_CONCURRENT = "not-concurrent"


class Verdict(StrEnum):
    FALSE_SHARING = "false-sharing"
    TRUE_SHARING = "true-sharing"
    REMOTE_MEMORY = "remote-memory"
    UNKNOWN = "unknown"  # hardware saw contention, but no sample shows with what


class Pattern(StrEnum):
    FIELDS = "fields"
    ELEMENTS = "elements"
    GLOBALS = "globals"
    ALLOCATIONS = "allocations"
    DATA = "data"
    LOCK = "lock"


class Thread(Struct, frozen=True, order=True):
    tid: int
    name: str


class Code(Struct, frozen=True, order=True):
    """Where an access was made: the first frame in the user's own code."""

    function: str
    file: str | None = None
    line: int | None = None
    via: str | None = None  # the library function that made the access for it


class Accessor(Struct):
    code: Code
    samples: int
    threads: list[Thread]
    cpus: list[int]


class Party(Struct):
    """A field's part in a finding."""

    name: str
    reads: int
    writes: int
    type: str | None
    offset: int | None  # in `type`; in an array, of its first element
    size: int | None
    variables: list[str]  # the globals that hold it
    evidence: list[str]  # what named it
    unnamed_because: str | None
    readers: list[Accessor]
    writers: list[Accessor]


class Conflict(Struct):
    """Two fields that other cores used on one line; the same field twice, in two objects."""

    fields: tuple[str, str]
    share: float


class Span(Struct):
    """Some bytes of the line that a finding draws. No samples means unknown, not cold."""

    offset: int
    size: int
    name: str
    object: int | None  # which of the line's objects, counted from 1
    reads: int
    writes: int
    threads: list[int]
    takes_part: bool


class Finding(Struct):
    verdict: Verdict
    pattern: Pattern | None
    share: float
    run_share: float
    inferred: bool
    samples: int
    hitm: int | None
    peer: int | None
    lines: int
    fields: list[Party]
    conflicts: list[Conflict]
    line: list[Span]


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


class Run(Struct):
    samples: int
    lost: int
    seconds: float
    threads: int
    cores: int
    parallel: float | None  # the part of the samples taken while another core ran another thread


class Naming(Struct):
    """Each figure is a part of the samples that hit a memory access."""

    samples: int
    named: float
    by_symbol: float  # no more than a symbol and an offset; also among `unnamed`
    unnamed: dict[str, float]  # by reason


class Profile(Struct):
    version: int
    source: str
    status: Status
    architecture: str
    line_size: int
    totals: dict[str, int | None]
    run: Run
    naming: Naming
    findings: list[Finding]
    fields: list[FieldProfile]
    types: list[TypeLayout]
