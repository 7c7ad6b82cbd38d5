"""A recording's events, and which of them sample memory accesses."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from structprof.c2c.perfdata import features
from structprof.c2c.perfdata.abi import EventType, Feature, Sample, SoftwareEvent
from structprof.c2c.perfdata.attr import Attr
from structprof.c2c.perfdata.header import Header
from structprof.c2c.perfdata.machine import Machine
from structprof.c2c.perfdata.scan import Scan

Source = Literal["pebs", "ibs", "spe", "timer"]

_MEMORY_FIELDS = Sample.ADDR | Sample.DATA_SRC
_TIMER_FIELDS = _MEMORY_FIELDS | Sample.CALLCHAIN | Sample.RAW
_INTEL_LOADS_AND_STORES = {0x01CD, 0x02CD, 0x82D0, 0x05D0, 0x06D0}
_INTEL_LOADS_AUX = 0x8203


@dataclass(frozen=True)
class Event:
    attr: Attr
    name: str
    source: Source | None  # None if it samples no memory accesses


def read_events(
    header: Header, scan: Scan, machine: Machine, spe_events: Collection[int], is_ours: bool
) -> list[Event]:
    pmus: dict[int, str] = features.read_feature(
        header, Feature.PMU_MAPPINGS, features.pmu_names, {}
    )
    listed: list[str] = features.read_feature(header, Feature.EVENT_DESC, features.event_names, [])
    names = dict(enumerate(listed)) | scan.event_names
    events = []
    for index, attr in enumerate(header.attrs):
        pmu = pmus.get(attr.type, "")
        source: Source | None
        if index in spe_events:
            source = "spe"
        elif attr.type == EventType.SOFTWARE:
            source = "timer" if is_ours and _is_timer(attr) else None
        else:
            source = _hardware_source(attr, pmu, machine, index in scan.memory_events)
        name = names.get(index) or f"event {attr.config:#x} of PMU {pmu or attr.type}"
        events.append(Event(attr, name, source))
    return events


def _is_timer(attr: Attr) -> bool:
    has_fields = attr.sample_type & _TIMER_FIELDS == _TIMER_FIELDS
    return attr.config == SoftwareEvent.CPU_CLOCK and has_fields


def _hardware_source(attr: Attr, pmu: str, machine: Machine, saw_access: bool) -> Source | None:
    """Any event may ask for ADDR and DATA_SRC, so its samples or its encoding must bear it out."""
    if not attr.sample_type & Sample.DATA_SRC:
        return None
    if pmu == "ibs_op":
        return "ibs"
    if machine.cpuid.startswith(("AuthenticAMD", "HygonGenuine")):
        return "ibs" if saw_access else None  # the kernel passes precise `cycles` on to IBS
    if not machine.architecture and attr.type > max(EventType) and not attr.precise_ip:
        return "ibs" if saw_access else None  # the file has lost its features; PEBS is precise
    if machine.architecture in ("aarch64", "arm64"):
        return "spe" if saw_access else None  # a trace that `perf inject` has decoded
    encoding = attr.config & 0xFFFF
    if encoding == _INTEL_LOADS_AUX:
        return None
    return (
        "pebs" if saw_access or (attr.precise_ip and encoding in _INTEL_LOADS_AND_STORES) else None
    )
