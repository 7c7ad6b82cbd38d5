"""Gathers the evidence of contention: which fields met on a line, where, and by whose hand."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from structprof.c2c.grouping import Groups
from structprof.c2c.resolve.accesses import NONE, Accesses, Ints, Mask
from structprof.c2c.resolve.resolver import Resolver
from structprof.c2c.sharing._partners import Search, Seen
from structprof.c2c.sharing.batch import Batch
from structprof.c2c.sharing.relations import relate
from structprof.c2c.sharing.tally import Tally

# How far apart two accesses may be and still be paired. Hardware samples are sparse, but each
# proves by itself that the line had just been elsewhere.
_INFERRED_WINDOW = 100_000_000
_MEASURED_WINDOW = 2_000_000_000
_MOST_CELLS = 400_000


class Edge(NamedTuple):
    """A field's accesses that had the same kind of conflict."""

    field: int
    tid: int
    other: int  # the field that another core used on other bytes of the line, or NONE
    relation: int
    on_same_bytes: int  # 1 if another core also used this field's own bytes
    remote: int  # 1 for loads from another node's memory, which are in no conflict
    samples: float
    cost: float
    hitm: float
    peer: float
    writes: float
    rivalled: float  # the rest count accesses by their `Seen`
    repeats: float
    retakes: float
    # Samples at which the line had just changed hands: over this field's bytes, and `other`'s.
    own_handovers: float
    other_handovers: float


class Hand(NamedTuple):
    field: int
    site: int
    evidence: int
    writes: int
    tid: int
    cpu: int
    samples: float


class Cell(NamedTuple):
    """Some bytes of one contended line."""

    owner: int
    line: int
    start: int  # in the line
    size: int
    field: int
    root: int
    object_start: int  # from the line's start
    is_exact: int
    writes: int
    tid: int
    samples: float
    cost: float


class Contention:
    def __init__(self, resolver: Resolver, line_size: int, *, inferred: bool) -> None:
        self.line_size = line_size
        self.inferred = inferred
        self.edges = Tally(Edge)
        self.hands = Tally(Hand)
        self.cells = Tally(Cell)
        self.on_several_cores: set[int] = set()  # fields
        self._resolver = resolver

    def add(self, batch: Batch) -> None:
        # A timer beside the hardware sees what a latency filter hides, so it can name a partner.
        known = np.flatnonzero(batch.accesses.address)
        line = batch.accesses.location[known] // self.line_size
        order = np.argsort(line, kind="stable")
        batch, line = batch[known[order]], line[order]
        accesses = batch.accesses
        same, other, seen = self._partners(batch, line)
        elsewhere = _has(seen, Seen.ELSEWHERE)
        self.on_several_cores.update(np.unique(accesses.field[elsewhere]).tolist())

        paired = (same != NONE) | (other != NONE)
        proven = batch.hitm | batch.peer
        slow = paired if self.inferred else proven | (batch.store_miss & paired)
        on_hot_line = np.isin(line, line[slow | batch.remote_dram])
        involved = on_hot_line & (paired | slow | batch.remote_dram)
        if not involved.any():
            return
        field = self._fields(accesses, on_hot_line)
        relation = np.zeros(len(batch), np.int64)
        rows = np.flatnonzero(involved & (other != NONE))
        relation[rows] = relate(self._resolver, accesses[rows], accesses[other[rows]])
        remote = batch.remote_dram & ~slow
        handovers = partial(_handovers, batch, line, seen * slow)
        columns: dict[str, NDArray[Any]] = {
            "field": field,
            "tid": batch.tid,
            "other": np.where(other != NONE, field[other], NONE),
            "relation": relation,
            "on_same_bytes": same != NONE,
            "remote": remote,
            "samples": (slow | remote) & batch.counted,
            "cost": batch.cost * (slow | remote),
            "hitm": batch.hitm,
            "peer": batch.peer,
            "writes": accesses.writes,
            "rivalled": _has(seen, Seen.RIVALLED),
            "repeats": _has(seen, Seen.REPEATS),
            "retakes": _has(seen, Seen.RETAKES),
            "own_handovers": handovers(Seen.RETAKES, same),
            "other_handovers": handovers(Seen.INTERRUPTED, other),
        }
        self.edges.add(**{name: column[involved] for name, column in columns.items()})
        self._add_hands(batch[involved], field[involved])
        self._add_cells(batch[on_hot_line], field[on_hot_line], columns["cost"][on_hot_line])

    def _extents(self, accesses: Accesses) -> tuple[Ints, Ints]:
        """The bytes of its line that each access uses. A lock's words count as one."""
        fields = self._resolver.fields
        is_lock = np.array([field.is_lock for field in fields], np.bool_)[accesses.field]
        typed = accesses.root != NONE
        into = np.where(typed, accesses.offset - accesses.field_start, 0)
        left = fields.sizes[accesses.field] - into
        width = np.where(accesses.width > 0, accesses.width, np.clip(left, 1, 8))
        start = accesses.location % self.line_size - into * is_lock
        end = start + np.where(is_lock, into + left, width)
        return np.maximum(start, 0), np.minimum(end, self.line_size)

    def _partners(self, batch: Batch, line: Ints) -> tuple[Ints, Ints, NDArray[np.uint8]]:
        accesses = batch.accesses
        same, other = np.empty((2, len(batch)), np.int64)
        seen = np.empty(len(batch), np.uint8)
        Search(
            line,
            *self._extents(accesses),
            accesses.time.view(np.int64),
            batch.core,
            batch.tid,
            accesses.writes.view(np.uint8),
            _INFERRED_WINDOW if self.inferred else _MEASURED_WINDOW,
        ).find(same, other, seen)
        return same, other, seen

    def _fields(self, accesses: Accesses, wanted: Mask) -> Ints:
        """Where there is no type, each offset in a symbol or mapping becomes a field."""
        field = accesses.field.copy()
        rows = np.flatnonzero(wanted & (accesses.root == NONE))
        groups = Groups(accesses.offset[rows], field[rows])
        first = rows[groups.first]
        places = zip(field[first].tolist(), accesses.offset[first].tolist(), strict=True)
        numbers = [self._resolver.fields.within(*place) for place in places]
        field[rows] = np.array(numbers, np.int64)[groups.of_row]
        return field

    def _add_hands(self, batch: Batch, field: Ints) -> None:
        accesses = batch.accesses
        self.hands.add(
            field=field,
            site=accesses.site,
            evidence=accesses.evidence,
            writes=accesses.writes,
            tid=batch.tid,
            cpu=batch.cpu,
            samples=batch.counted,
        )

    def _add_cells(self, batch: Batch, field: Ints, cost: NDArray[np.float64]) -> None:
        accesses = batch.accesses
        in_line = accesses.location % self.line_size
        start, end = self._extents(accesses)
        self.cells.add(
            owner=accesses.owner,
            line=accesses.position.view(np.int64) - in_line,
            start=start,
            size=end - start,
            field=field,
            root=accesses.root,
            object_start=in_line - accesses.offset,
            is_exact=accesses.is_exact,
            writes=accesses.writes,
            tid=batch.tid,
            samples=batch.counted,
            cost=cost,
        )
        if len(self.cells) > _MOST_CELLS:
            columns = self.cells.columns
            lines = Groups(columns["line"], columns["owner"]).of_row
            heat = np.bincount(lines, columns["cost"])[lines]
            rank = np.empty(len(lines), np.int64)
            rank[np.lexsort((lines, -heat))] = np.arange(len(lines))
            self.cells.keep(rank < _MOST_CELLS // 2)


def _has(seen: NDArray[np.uint8], flag: Seen) -> Mask:
    found: Mask = seen & flag.value != 0
    return found


def _handovers(batch: Batch, line: Ints, seen: NDArray[np.uint8], how: Seen, partner: Ints) -> Mask:
    """Rows that took the line at once, or took it back. Of a sample's, one counts for each line."""
    time = batch.accesses.time.view(np.int64)
    at_once = np.abs(time - time[partner]) <= batch.close
    rows = np.flatnonzero(_has(seen, how) & (at_once | _has(seen, Seen.RETURNS)))
    marked = np.zeros(len(batch), np.bool_)
    marked[rows[Groups(batch.accesses.sample[rows], line[rows]).first]] = True
    return marked
