"""What an analysis found, keyed by type and field. docs/profile.md describes each key.

Profiles get committed and attached, so nothing here is a runtime address, a host name, a command
line, an absolute path or source text.
"""

from enum import StrEnum

from msgspec import Struct

from structprof.c2c.profile.fields import FieldProfile as FieldProfile
from structprof.c2c.profile.fields import MemberLayout as MemberLayout
from structprof.c2c.profile.fields import ObjectProfile as ObjectProfile
from structprof.c2c.profile.fields import TypeLayout as TypeLayout
from structprof.c2c.profile.fields import Use as Use
from structprof.c2c.profile.terms import Code as Code
from structprof.c2c.profile.terms import Verdict as Verdict

VERSION = 1


class Status(StrEnum):
    FOUND = "found"
    NOTHING_FOUND = "nothing-found"
    TOO_FEW_SAMPLES = "too-few-samples"
    NOT_CONCURRENT = "not-concurrent"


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
    silent_stores: bool = False  # watchpoints saw stores of the value that was already there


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
    writers: list[int] = []  # those of the threads that wrote


class AllocationSite(Struct):
    """Where the objects of a finding were allocated."""

    code: Code  # `via` is the allocator's function
    size: int
    objects: int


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
    allocations: list[AllocationSite] = []
    caveat: str | None = None  # what the evidence could not settle
    confirmed: bool = False  # watchpoints saw both sides, at exact addresses
    timeline: list[float] = []  # its cost in equal steps of the run, as a part of the highest


class LatentCause(StrEnum):
    BASE_ADDRESS = "base-address"
    WIDER_LINES = "wider-lines"


class Latent(Struct):
    """Two fields that would share a line at another base address, or a line twice as long."""

    fields: tuple[str, str]
    pattern: Pattern
    cause: LatentCause
    samples: int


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
    blind: float = 0  # with no address, whether named or not: sharing could hide among these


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
    objects: list[ObjectProfile] = []
    latent: list[Latent] = []
