"""What the user asked to have recorded."""

from dataclasses import dataclass

BACKENDS = ("pebs", "ibs", "spe", "timer", "signal")
DEFAULT_FREQUENCY = 4000
DEFAULT_LATENCY = 30


@dataclass(frozen=True, kw_only=True)
class Target:
    """Whose accesses. Beside any other choice, the command only sets how long to record."""

    command: tuple[str, ...] = ()
    pids: tuple[int, ...] = ()
    tids: tuple[int, ...] = ()
    all_cpus: bool = False
    cpus: frozenset[int] | None = None
    cgroups: tuple[str, ...] = ()

    @property
    def attaches(self) -> bool:
        return bool(self.pids or self.tids)

    @property
    def cpu_wide(self) -> bool:
        return not self.attaches and (self.all_cpus or bool(self.cgroups) or self.cpus is not None)


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Which accesses, and how often. None leaves the choice to the back end."""

    backend: str | None = None
    events: tuple[str, ...] = ()  # in perf's syntax
    loads: bool = True
    stores: bool = True
    contention: bool = True  # false where the level and latency of accesses are all that is wanted
    only_user: bool = False
    only_kernel: bool = False
    frequency: int | None = None
    period: int | None = None
    min_latency: int | None = None
    callers: bool = False
    allocations: bool = True  # log those of a command that we start
    watch: bool = True  # check suspect lines with hardware watchpoints

    @property
    def latency(self) -> int:
        """The threshold, for hardware that has one by default."""
        return DEFAULT_LATENCY if self.min_latency is None else self.min_latency
