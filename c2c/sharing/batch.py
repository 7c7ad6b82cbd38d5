"""A batch of accesses, with who made each and what it cost."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from structprof.c2c.perfdata.data_source import DataSources
from structprof.c2c.perfdata.recording import Recording
from structprof.c2c.perfdata.samples import Rows, Samples
from structprof.c2c.perfdata.ticks import Outcome
from structprof.c2c.resolve.accesses import Accesses, Ints, Mask

# Most CPUs give stores no latency. One that misses L1 waits about as long as a load from another
# core's cache.
_STORE_MISS_CYCLES = 70
_CLOSE_NANOSECONDS = 2_000_000


@dataclass
class Batch:
    accesses: Accesses
    tid: Ints
    cpu: Ints
    core: Ints  # where the CPU was not recorded, each thread counts as a core
    is_access: Mask  # False for a sample that hit no load or store
    counted: Mask  # not from a timer that ran beside the hardware
    cost: NDArray[np.float64]  # nanoseconds for the timer, else cycles; of the primary rows
    close: Ints  # nanoseconds within which two samples count as simultaneous
    hitm: Mask
    peer: Mask
    store_miss: Mask
    remote_dram: Mask

    def __len__(self) -> int:
        return len(self.tid)

    def __getitem__(self, rows: Rows) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_:
            rows = slice(None) if rows.all() else np.flatnonzero(rows)
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})


def batch_of(recording: Recording, samples: Samples, accesses: Accesses) -> Batch:
    sample, primary, timed = accesses.sample, accesses.primary, accesses.from_timer
    sources = DataSources(samples.data_src)
    period = np.maximum(samples.period, 1).astype(np.float64)[sample]
    unmeasured = np.where(sources.store_l1_miss, _STORE_MISS_CYCLES, 1)
    latency = np.where(samples.latency > 0, samples.latency, unmeasured)[sample]
    counted = timed == (recording.source == "timer")
    core = np.where(samples.cpu < 0, samples.tid, recording.machine.core_of(samples.cpu))
    ticks = np.where(timed, np.minimum(2 * period, 1e12), 0).astype(np.int64)
    # An idle CPU's ticks are in the kernel too, but wait for no memory.
    hit_access = (accesses.outcome != Outcome.NO_ACCESS) & (
        (samples.pid[sample] != 0) | (accesses.address != 0)
    )
    return Batch(
        accesses,
        tid=samples.tid[sample].astype(np.int64),
        cpu=samples.cpu[sample].astype(np.int64),
        core=core[sample].astype(np.int64),
        is_access=np.where(timed, hit_access, (sources.load | sources.store)[sample]),
        counted=counted,
        cost=np.where(timed, period, period * latency) * (primary & counted),
        close=np.maximum(ticks, _CLOSE_NANOSECONDS),
        hitm=sources.hitm[sample] & primary,
        peer=sources.peer[sample] & primary,
        store_miss=sources.store_l1_miss[sample] & primary,
        remote_dram=sources.remote_dram[sample] & primary,
    )
