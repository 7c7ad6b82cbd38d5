"""Pairs each access with the nearest in time that another core made to the same line."""

from functools import cached_property

import numpy as np

from structprof.c2c.grouping import Groups
from structprof.c2c.resolve.accesses import NONE, Accesses, Ints, Mask
from structprof.c2c.resolve.catalog import Fields
from structprof.c2c.resolve.resolver import Resolver
from structprof.c2c.sharing._partners import Search, Seen
from structprof.c2c.sharing.batch import Batch

# How far apart two accesses may be and still be paired. Hardware samples are sparse, but each
# proves by itself that the line had just been elsewhere.
INFERRED_WINDOW = 100_000_000
MEASURED_WINDOW = 2_000_000_000
_LONG_TURN = 3  # samples


class Pairing:
    """`batch` holds the accesses that have an address, by line and then time.

    `same` is each row's partner on its own bytes and `other` on the rest of the line, or NONE.
    Partners conflict: one of the two writes.
    """

    def __init__(
        self,
        batch: Batch,
        resolver: Resolver,
        size: int,
        window: int,
        shift: int = 0,
        middle: int = 0,
    ) -> None:
        """Lines are `size` long and start `shift` early. `other` lies across any `middle`."""
        known = np.flatnonzero(batch.accesses.address)
        line = (batch.accesses.location[known] + shift) // size
        order = np.argsort(line, kind="stable")
        self.batch, self.line = batch[known[order]], line[order]
        accesses = self.batch.accesses
        start, end = _extents(accesses, resolver.fields)
        into_line = (accesses.location + shift) % size
        self.start, self.end = np.maximum(into_line + start, 0), np.minimum(into_line + end, size)
        self.same, self.other = np.empty((2, len(order)), np.int64)
        self._seen = np.empty(len(order), np.uint8)
        self._time = accesses.time.view(np.int64)
        who = self.batch.core, self.batch.tid, accesses.writes.view(np.uint8)
        search = Search(self.line, self.start, self.end, self._time, *who, window, middle)
        search.find(self.same, self.other, self._seen)
        # A reused address is a new object, whether on the heap or in an ended thread's stack.
        of_same = Seen.RETAKES | Seen.RIVALLED | Seen.ELSEWHERE
        for partner, flags in ((self.same, of_same), (self.other, Seen.INTERRUPTED)):
            rows = np.flatnonzero(partner != NONE)
            in_two_stacks = accesses.own_stack[rows] & accesses.own_stack[partner[rows]]
            rows = rows[
                in_two_stacks | ~resolver.allocations.coexist(accesses, rows, partner[rows])
            ]
            partner[rows] = NONE
            self._seen[rows] &= 0xFF ^ int(flags)

    def has(self, flag: Seen) -> Mask:
        found: Mask = self._seen & flag.value != 0
        return found

    def handovers(self, how: Seen) -> Mask:
        """Rows that took the line at once, or took it back. Of a sample's, one counts a line."""
        partner = self.same if how is Seen.RETAKES else self.other
        at_once = np.abs(self._time - self._time[partner]) <= self.batch.close
        rows = np.flatnonzero(self.has(how) & (at_once | self.has(Seen.RETURNS)))
        # Between two long turns a line moves once, and does not bounce.
        rows = rows[~(self._in_long_turn[rows] & self._in_long_turn[partner[rows]])]
        marked = np.zeros(len(self.line), np.bool_)
        marked[rows[Groups(self.batch.accesses.sample[rows], self.line[rows]).first]] = True
        return marked

    @cached_property
    def _in_long_turn(self) -> Mask:
        """A turn is a run of one thread's samples on a line, each right after the last."""
        tid, sample = self.batch.tid, self.batch.accesses.sample
        begins = np.ones(len(tid), np.bool_)
        begins[1:] = (self.line[1:] != self.line[:-1]) | (tid[1:] != tid[:-1])
        turn = np.cumsum(begins) - 1
        at_once = np.diff(self._time, prepend=self._time[:1]) <= self.batch.close
        stays = ~begins & at_once & (np.diff(sample, prepend=sample[:1]) != 0)
        is_long: Mask = np.bincount(turn, stays)[turn] + 1 >= _LONG_TURN
        return is_long


def fields_by_offset(accesses: Accesses, fields: Fields, wanted: Mask) -> Ints:
    """The `field` column, with one for each wanted offset in a symbol or mapping of no type."""
    field = accesses.field.copy()
    rows = np.flatnonzero(wanted & (accesses.root == NONE))
    groups = Groups(accesses.offset[rows], field[rows])
    first = rows[groups.first]
    places = zip(field[first].tolist(), accesses.offset[first].tolist(), strict=True)
    field[rows] = np.array([fields.within(*place) for place in places], np.int64)[groups.of_row]
    return field


def _extents(accesses: Accesses, fields: Fields) -> tuple[Ints, Ints]:
    """The bytes that each access uses, from its address. A lock's words count as one."""
    is_lock = np.array([field.is_lock for field in fields], np.bool_)[accesses.field]
    into = np.where(accesses.root != NONE, accesses.offset - accesses.field_start, 0)
    left = fields.sizes[accesses.field] - into
    width = np.where(accesses.width > 0, accesses.width, np.clip(left, 1, 8))
    return -into * is_lock, np.where(is_lock, left, width)
