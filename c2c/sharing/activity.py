"""What ran during the recording, and whether it could have contended at all."""

import numpy as np

from structprof.c2c.profile.model import Run, Status, fingerprint
from structprof.c2c.sharing.batch import Batch

# With fewer, even a line that bounced all the time might show too few handovers.
ENOUGH_SAMPLES = 100
_ENOUGH_IN_PARALLEL = 40
_LEAST_PARALLEL_PART = 0.02
# Hardware samples come at no fixed rate, so their neighbours may be further off.
_HARDWARE_SLACK = 5


class Activity:
    def __init__(self) -> None:
        self.cost = 0.0
        self._samples = 0
        self._with_address = 0
        self._accesses = self._blind = 0
        self._busy = 0
        self._parallel = 0
        self._times: list[int] = []
        self._threads: set[int] = set()
        self._cores: set[int] = set()

    def add(self, batch: Batch) -> None:
        accesses = batch.accesses
        self._samples += int((accesses.primary & batch.counted).sum())
        self._with_address += len(
            np.unique(accesses.sample[(accesses.address != 0) & batch.counted])
        )
        charged = accesses.primary & batch.counted & batch.is_access
        self._accesses += int(charged.sum())
        self._blind += int((charged & (accesses.address == 0)).sum())
        rows = np.flatnonzero(accesses.primary & (batch.tid != 0))  # 0 is an idle CPU
        if not len(rows):
            return
        self.cost += float(batch.cost[rows].sum())
        time, core, tid = accesses.time[rows].view(np.int64), batch.core[rows], batch.tid[rows]
        self._times = [min([int(time[0]), *self._times]), max([int(time[-1]), *self._times])]
        self._threads.update(np.unique(tid).tolist())
        self._cores.update(np.unique(core).tolist())
        # The last sample before each core's present run of samples is another core's.
        changes = np.flatnonzero(np.diff(core, prepend=core[0]))
        before = np.zeros(len(rows), np.int64)
        before[changes] = changes - 1
        before = np.maximum.accumulate(before)
        close = batch.close[rows] * np.where(accesses.from_timer[rows], 1, _HARDWARE_SLACK)
        beside = (core != core[before]) & (tid != tid[before]) & (time - time[before] <= close)
        self._busy += len(rows)
        self._parallel += int(beside.sum())

    @property
    def blind(self) -> float:
        """The part of the sampled accesses that have no address."""
        return round(self._blind / max(self._accesses, 1), 6)

    def run(self, lost: int, contention_cost: float) -> Run:
        seconds = (self._times[1] - self._times[0]) / 1e9 if self._times else 0.0
        parallel = round(self._parallel / self._busy, 4) if self._busy else None
        threads, cores = len(self._threads), len(self._cores)
        costs = round(self.cost), round(contention_cost)
        id_ = fingerprint(*self._times, self._samples, costs[0])
        return Run(self._samples, lost, round(seconds, 3), threads, cores, parallel, *costs, id_)

    def status_without_findings(self) -> Status:
        if self._busy < ENOUGH_SAMPLES:
            return Status.TOO_FEW_SAMPLES
        if self._parallel < _LEAST_PARALLEL_PART * self._busy and self._parallel < ENOUGH_SAMPLES:
            return Status.NOT_CONCURRENT
        if self._with_address < ENOUGH_SAMPLES or self._parallel < _ENOUGH_IN_PARALLEL:
            return Status.TOO_FEW_SAMPLES
        return Status.NOTHING_FOUND
