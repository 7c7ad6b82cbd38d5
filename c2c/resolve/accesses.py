"""Memory accesses as NumPy columns, and the names found for them."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from structprof.c2c.grouping import Groups
from structprof.c2c.perfdata import ticks
from structprof.c2c.perfdata.data_source import DataSources
from structprof.c2c.perfdata.recording import Recording
from structprof.c2c.perfdata.samples import Rows, Samples
from structprof.c2c.perfdata.ticks import Flag, Outcome

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

NONE = -1
_LOW_BITS = 47


class Evidence(IntEnum):
    """What gave an access its name."""

    NONE = 0
    SYMBOL = 1
    INSTRUCTION = 2
    NEIGHBOUR = 3
    ALLOCATION = 4


@dataclass
class Accesses:
    """A row for each access, in time order.

    Every sample has exactly one primary row, even if it has no address. The other rows are
    accesses near a timer's tick, and the further fields that a wide access covers.
    """

    sample: Ints  # index into the batch of samples
    primary: Mask
    from_timer: Mask
    outcome: NDArray[np.uint8]  # a ticks.Outcome: why the timer has no address
    time: NDArray[np.uint64]
    space: NDArray[np.int32]
    ip: NDArray[np.uint64]  # of the instruction that made the access
    address: NDArray[np.uint64]  # 0 if unknown
    base: NDArray[np.uint64]  # the pointer that the instruction added to; 0 if unknown
    width: Ints  # 0 if unknown
    writes: Mask  # an instruction that reads and writes counts as a write
    locked: Mask
    own_stack: Mask
    # Equal for accesses to the same byte, whichever process made them: `owner` and `position`
    # in any batch, and `location`, which packs the two, in this one.
    owner: NDArray[np.int32]
    position: NDArray[np.uint64]
    location: Ints

    site: Ints  # index into Resolver.sites
    evidence: NDArray[np.uint8]
    root: Ints  # index into Resolver.roots: the kind of object, or NONE
    offset: Ints  # in that object; with no root, in the symbol or mapping
    is_exact: Mask  # False where the address is lost, or `offset` takes an unknown index as 0
    symbol: Ints  # a number for each variable with a symbol, or NONE
    allocation: Ints  # index into Resolver.allocations.objects, or NONE
    field: Ints  # index into Resolver.fields, or NONE if neither address nor type is known
    # The rest count from the start of the object.
    field_start: Ints
    array_start: Ints  # of the outermost array that the field is in, or NONE
    element_start: Ints

    def __len__(self) -> int:
        return len(self.sample)

    def __getitem__(self, rows: Rows) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_:
            rows = slice(None) if rows.all() else np.flatnonzero(rows)
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def joined(self, other: Self) -> Self:
        """With further rows of the same samples, still in time order."""
        columns = vars(self).items()
        both = {name: np.concatenate([mine, getattr(other, name)]) for name, mine in columns}
        return type(self)(**both)[np.argsort(both["sample"], kind="stable")]

    @property
    def object_start(self) -> Ints:
        """As a `location`. It holds only where `is_exact`."""
        return self.location - self.offset


def accesses_of(recording: Recording, samples: Samples) -> Accesses:
    """What the samples themselves say: nothing is named yet."""
    from_timer = ~recording.from_hardware(samples)
    sources = DataSources(samples.data_src)
    count = len(samples)
    columns: dict[str, NDArray[Any]] = {
        "sample": np.arange(count),
        "primary": np.ones(count, np.bool_),
        "outcome": np.where(from_timer, Outcome.NO_ACCESS, Outcome.DECODED).astype(np.uint8),
        "ip": samples.ip,
        "address": np.where(sources.load | sources.store, samples.address, np.uint64(0)),
        "base": np.zeros(count, np.uint64),
        "width": np.zeros(count, np.int64),
        "writes": sources.writes,
        "locked": sources.locked,
        "own_stack": np.zeros(count, np.bool_),
    }
    if from_timer.any():
        columns = _with_ticks(columns, samples, np.flatnonzero(from_timer))
    sample = columns["sample"]
    time = samples.time[sample]
    space = recording.spaces.space_of(samples.pid, samples.time)[sample]
    owner, position = recording.spaces.locate(space, columns["address"], time)
    unknown = ("site", "root", "symbol", "allocation", "field", "array_start", "element_start")
    return Accesses(
        **columns,
        **{name: np.full(len(sample), NONE) for name in unknown},
        from_timer=from_timer[sample],
        time=time,
        space=space,
        owner=owner,
        position=position.copy(),
        location=_pack(owner, position),
        evidence=np.zeros(len(sample), np.uint8),
        offset=np.zeros(len(sample), np.int64),
        is_exact=np.ones(len(sample), np.bool_),
        field_start=np.zeros(len(sample), np.int64),
    )


def _with_ticks(
    columns: dict[str, NDArray[Any]], samples: Samples, timed: Ints
) -> dict[str, NDArray[Any]]:
    found, number, primary = ticks.unpack(samples.raw[timed])
    sample, flags = timed[number], found["flags"]
    decoded = {
        "sample": sample,
        "primary": primary,
        "outcome": found["outcome"],
        "ip": samples.ip[sample] + found["ip_offset"].astype(np.int64).view(np.uint64),
        "address": found["address"],
        "base": found["base"],
        "width": found["width"].astype(np.int64),
        "writes": flags & Flag.WRITES.value != 0,
        "locked": flags & Flag.LOCKED.value != 0,
        "own_stack": flags & Flag.OWN_STACK.value != 0,
    }
    rest = np.ones(len(samples), np.bool_)
    rest[sample] = False
    both = {name: np.concatenate([columns[name][rest], decoded[name]]) for name in columns}
    order = np.argsort(both["sample"], kind="stable")
    return {name: column[order] for name, column in both.items()}


def _pack(owner: NDArray[np.int32], position: NDArray[np.uint64]) -> Ints:
    """One sortable number: a rank for the owner and the high bits, then the low bits."""
    high = (position >> np.uint64(_LOW_BITS)).view(np.int64)
    rank = Groups(owner.astype(np.int64) << (64 - _LOW_BITS) | high).of_row
    return rank << _LOW_BITS | position.view(np.int64) & (1 << _LOW_BITS) - 1
