"""Which fields are used together by one thread, and which by two in turn, on whatever lines."""

from typing import NamedTuple

import numpy as np

from structprof.c2c.resolve.accesses import NONE, Ints
from structprof.c2c.resolve.roots import Root
from structprof.c2c.sharing.batch import Batch
from structprof.c2c.sharing.tally import Tally

# How many of a thread's next accesses count as going with one.
_COMPANIONS = 3
# Within how many nanoseconds another thread's access counts as the next turn.
_TURN = 100_000_000
_ROWS_A_TURN = 8


class Pair(NamedTuple):
    field: int
    other: int
    samples: float


class Pairs:
    def __init__(self, roots: list[Root]) -> None:
        self.companions = Tally(Pair)  # of one object, by one thread
        self.rivals = Tally(Pair)  # of one object, by two threads, one of them writing
        self.neighbours = Tally(Pair)  # likewise, but of adjacent objects or elements
        self.variables = Tally(Pair)  # likewise, but of different globals
        self._roots = roots

    def add(self, batch: Batch) -> None:
        accesses = batch.accesses
        is_users = np.array([*(root.is_users for root in self._roots), False])[accesses.root]
        is_private = accesses.own_stack & ~is_users  # a struct on a stack may well be lent out
        batch = batch[(accesses.root != NONE) & accesses.is_exact & ~is_private]
        if len(batch):
            self._add_companions(batch)
            _count(self.rivals, batch, *_turns(batch, batch.accesses.object_start))
            self._add_neighbours(batch)
            self._add_variables(batch)

    def _add_companions(self, batch: Batch) -> None:
        start, tid, field = batch.accesses.object_start, batch.tid, batch.accesses.field
        time = batch.accesses.time.view(np.int64)
        rows = np.lexsort((start, tid))
        for step in range(1, _COMPANIONS + 1):
            one, other = rows[:-step], rows[step:]
            together = (tid[one] == tid[other]) & (start[one] == start[other])
            together &= (field[one] != field[other]) & (
                time[other] - time[one] <= batch.close[other]
            )
            _count(self.companions, batch, one[together], other[together])

    def _add_neighbours(self, batch: Batch) -> None:
        """Elements count as adjacent if none between them was sampled."""
        accesses = batch.accesses
        root, start, array = accesses.root, accesses.object_start, accesses.array_start
        size = np.array([one.type.size or 0 for one in self._roots], np.int64)[root]
        for is_element, unit in enumerate((start, start + np.maximum(accesses.element_start, 0))):
            rank = np.unique(unit, return_inverse=True)[1]
            for shift in (0, 1):
                one, other = _turns(batch, (rank + shift) // 2)
                distance = np.abs(start[one] - start[other])
                adjacent = (root[one] == root[other]) & (rank[one] != rank[other])
                if is_element:
                    adjacent &= (distance == 0) & (array[one] == array[other])
                else:
                    adjacent &= distance == size[one]
                _count(self.neighbours, batch, one[adjacent], other[adjacent])

    def _add_variables(self, batch: Batch) -> None:
        batch = batch[np.array([one.is_global for one in self._roots])[batch.accesses.root]]
        if len(batch):
            one, other = _turns(batch, batch.accesses.owner.astype(np.int64))
            differ = batch.accesses.root[one] != batch.accesses.root[other]
            _count(self.variables, batch, one[differ], other[differ])


def _turns(batch: Batch, key: Ints) -> tuple[Ints, Ints]:
    """Pair each row with one from the turn before, which another thread had at the same key."""
    rows = np.argsort(key, kind="stable")
    key, tid = key[rows], batch.tid[rows]
    begins = np.concatenate([[True], (key[1:] != key[:-1]) | (tid[1:] != tid[:-1])])
    firsts, turn = np.flatnonzero(begins), np.cumsum(begins) - 1
    # A long turn is still one handover, so only its first rows count.
    later = np.flatnonzero((turn > 0) & (np.arange(len(rows)) - firsts[turn] < _ROWS_A_TURN))
    first, stop = firsts[turn[later] - 1], firsts[turn[later]]
    # Not always the turn's last row, which tends to be the same field.
    earlier = first + rows[later] % (stop - first)
    same = key[earlier] == key[later]
    one, other = rows[earlier[same]], rows[later[same]]
    time, writes = batch.accesses.time.view(np.int64), batch.accesses.writes
    clash = (time[other] - time[one] <= _TURN) & (writes[one] | writes[other])
    clash &= batch.core[one] != batch.core[other]  # threads take turns at per-CPU data too
    return one[clash], other[clash]


def _count(tally: Tally[Pair], batch: Batch, rows: Ints, others: Ints) -> None:
    one, other = batch.accesses.field[rows], batch.accesses.field[others]
    tally.add(field=np.minimum(one, other), other=np.maximum(one, other), samples=1)
