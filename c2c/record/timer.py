"""The back end that needs no PMU: a timer samples registers, from which accesses are decoded."""

from dataclasses import replace

from structprof.c2c.perfdata.abi import EventType, SoftwareEvent
from structprof.c2c.perfdata.attr import Attr
from structprof.c2c.record.events import Event, sampling_attr
from structprof.c2c.record.machine import Machine
from structprof.c2c.record.options import Sampling
from structprof.c2c.record.ticks import decoder

NAME = "timer"

# Enough to tell a hot field from a cold one, and prime, to keep out of step with the program.
_SIDE_FREQUENCY = 499


def events(sampling: Sampling, machine: Machine) -> list[Event]:
    attr = replace(
        sampling_attr(sampling, machine),
        type=EventType.SOFTWARE,
        config=SoftwareEvent.CPU_CLOCK,
        sample_type=decoder.LIVE_SAMPLE_TYPE,
        sample_regs_intr=decoder.register_mask(),
        sample_stack_user=decoder.STACK_BYTES,
    )
    return [Event("cpu-clock", attr)]


def beside_hardware(sampling: Sampling, machine: Machine) -> list[Event]:
    """A slow timer, to see the accesses that a latency filter hides."""
    return events(replace(sampling, frequency=_SIDE_FREQUENCY, period=None), machine)


def is_timer(attr: Attr) -> bool:
    return (attr.type, attr.config) == (EventType.SOFTWARE, SoftwareEvent.CPU_CLOCK)


def stored(attr: Attr) -> Attr:
    """How the file describes an event: the timer's samples are decoded on their way there."""
    if not is_timer(attr):
        return attr
    return replace(
        attr, sample_type=decoder.STORED_SAMPLE_TYPE, sample_regs_intr=0, sample_stack_user=0
    )
