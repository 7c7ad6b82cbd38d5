"""Gathers the evidence of contention: which fields met on a line, where, and by whose hand."""

from typing import NamedTuple

import numpy as np

from structprof.c2c.grouping import Groups
from structprof.c2c.resolve.accesses import NONE
from structprof.c2c.resolve.resolver import Resolver
from structprof.c2c.sharing._partners import Seen
from structprof.c2c.sharing.batch import Batch
from structprof.c2c.sharing.origins import Origins
from structprof.c2c.sharing.pairing import (
    INFERRED_WINDOW,
    MEASURED_WINDOW,
    Pairing,
    fields_by_offset,
)
from structprof.c2c.sharing.relations import relate
from structprof.c2c.sharing.tally import Tally
from structprof.c2c.sharing.timeline import Timeline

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
    returning: int  # 1 if the same core had used these bytes not long before


class Hand(NamedTuple):
    field: int
    site: int
    evidence: int
    writes: int
    locked: int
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
        self.resolver = resolver
        self.line_size = line_size
        self.inferred = inferred
        self.edges = Tally(Edge)
        self.hands = Tally(Hand)
        self.cells = Tally(Cell)
        self.timeline = Timeline()
        self.origins = Origins(resolver)
        self.on_several_cores: set[int] = set()  # fields

    def add(self, batch: Batch) -> None:
        self.timeline.extend(batch.accesses.time)
        # A timer beside the hardware sees what a latency filter hides, so it can name a partner.
        window = INFERRED_WINDOW if self.inferred else MEASURED_WINDOW
        pairs = Pairing(batch, self.resolver, self.line_size, window)
        batch, accesses = pairs.batch, pairs.batch.accesses
        self.on_several_cores.update(np.unique(accesses.field[pairs.has(Seen.ELSEWHERE)]).tolist())

        paired = (pairs.same != NONE) | (pairs.other != NONE)
        slow = paired if self.inferred else batch.hitm | batch.peer | (batch.store_miss & paired)
        remote = batch.remote_dram & ~slow
        on_hot_line = np.isin(pairs.line, pairs.line[slow | remote])
        rows = np.flatnonzero(on_hot_line & (paired | slow | remote))
        if not len(rows):
            return
        field = fields_by_offset(accesses, self.resolver.fields, on_hot_line & ~remote)
        cost = batch.cost * (slow | remote)
        relation = np.zeros(len(batch), np.int64)
        beside = rows[pairs.other[rows] != NONE]
        relation[beside] = relate(self.resolver, accesses[beside], accesses[pairs.other[beside]])
        self.edges.add(
            rows,
            field=field,
            tid=batch.tid,
            other=np.where(pairs.other != NONE, field[pairs.other], NONE),
            relation=relation,
            on_same_bytes=pairs.same != NONE,
            remote=remote,
            returning=pairs.has(Seen.RETURNS),
            samples=(slow | remote) & batch.counted,
            cost=cost,
            hitm=batch.hitm,
            peer=batch.peer,
            writes=accesses.writes,
            rivalled=pairs.has(Seen.RIVALLED),
            repeats=pairs.has(Seen.REPEATS),
            retakes=pairs.has(Seen.RETAKES),
            own_handovers=pairs.handovers(Seen.RETAKES) & slow,
            other_handovers=pairs.handovers(Seen.INTERRUPTED) & slow,
        )
        self.hands.add(
            rows,
            field=field,
            site=accesses.site,
            evidence=accesses.evidence,
            writes=accesses.writes,
            locked=accesses.locked,
            tid=batch.tid,
            cpu=batch.cpu,
            samples=batch.counted,
        )
        self.timeline.add(field[rows], accesses.time[rows], cost[rows])
        self.origins.add(accesses[rows], field[rows])
        in_line = accesses.location % self.line_size
        self.cells.add(
            np.flatnonzero(on_hot_line),
            owner=accesses.owner,
            line=accesses.position.view(np.int64) - in_line,
            start=pairs.start,
            size=pairs.end - pairs.start,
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
            self._forget_cheap_lines()

    def _forget_cheap_lines(self) -> None:
        columns = self.cells.columns
        lines = Groups(columns["line"], columns["owner"]).of_row
        heat = np.bincount(lines, columns["cost"])[lines]
        rank = np.empty(len(lines), np.int64)
        rank[np.lexsort((lines, -heat))] = np.arange(len(lines))
        self.cells.keep(rank < _MOST_CELLS // 2)
