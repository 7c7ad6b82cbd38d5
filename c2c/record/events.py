"""What a back end hands to the collector: the events to open."""

from dataclasses import dataclass, replace

from structprof.c2c.perfdata.abi import Sample
from structprof.c2c.perfdata.attr import Attr
from structprof.c2c.record.machine import DUMMY, Machine
from structprof.c2c.record.options import DEFAULT_FREQUENCY, Sampling
from structprof.errors import StructprofError, warn

# Every event has these, so that its samples start alike and its other records end alike.
COMMON_FIELDS = Sample.IDENTIFIER | Sample.IP | Sample.TID | Sample.TIME | Sample.CPU


class UnavailableError(StructprofError):
    """A back end cannot work here, though another may."""


@dataclass(frozen=True)
class Event:
    name: str  # in perf's syntax
    attr: Attr
    cpus: frozenset[int] | None = None  # None for all
    in_group: bool = False  # led by the nearest earlier event that is not
    most_precise: bool = False  # `precise_ip` is to be lowered until the kernel accepts it
    writes_trace: bool = False  # to an AUX ring, in place of samples


@dataclass(frozen=True)
class Plan:
    backend: str
    events: tuple[Event, ...]


def side_band(context_switches: bool = False) -> Event:
    """The event that reports mappings, names, forks and exits, from every CPU."""
    attr = replace(
        DUMMY,
        sample_period=1,
        sample_type=COMMON_FIELDS,
        sample_id_all=True,
        mmap=True,
        mmap2=True,
        mmap_data=True,
        comm=True,
        comm_exec=True,
        task=True,
        context_switch=context_switches,
    )
    return Event("dummy:u", attr)


def sampling_attr(sampling: Sampling, machine: Machine) -> Attr:
    """The rate and the privilege levels, which back ends then add to."""
    if sampling.only_kernel and not machine.may_sample_kernel:
        raise StructprofError(
            "sampling the kernel is not permitted; run 'sudo sysctl kernel.perf_event_paranoid=1'"
        )
    return Attr(
        freq=sampling.period is None,
        sample_period=sampling.period or allowed_frequency(sampling.frequency, machine),
        sample_type=COMMON_FIELDS | Sample.PERIOD,
        sample_id_all=True,
        exclude_user=sampling.only_kernel,
        exclude_kernel=sampling.only_user or not machine.may_sample_kernel,
    )


def memory_attr(sampling: Sampling, machine: Machine) -> Attr:
    """The same, with the fields in which hardware describes an access."""
    attr = sampling_attr(sampling, machine)
    fields = attr.sample_type | Sample.ADDR | Sample.DATA_SRC
    fields |= Sample.WEIGHT_STRUCT if machine.has_split_weight else Sample.WEIGHT
    if machine.may_sample_kernel:
        fields |= Sample.PHYS_ADDR
    if sampling.callers:
        fields |= Sample.CALLCHAIN
    return replace(attr, sample_type=fields)


def allowed_frequency(asked: int | None, machine: Machine) -> int:
    frequency = asked or DEFAULT_FREQUENCY
    limit = machine.setting("perf_event_max_sample_rate", frequency)
    if frequency > limit:
        warn(
            f"sampling at {limit} Hz, not {frequency}; "
            f"for more, run 'sudo sysctl kernel.perf_event_max_sample_rate={frequency}'"
        )
    return min(frequency, limit)
