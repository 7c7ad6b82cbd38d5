"""Checks each round's suspect lines: to confirm what ticks show, and to find what they lost."""

import platform
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from structprof.c2c.perfdata import watched
from structprof.c2c.perfdata.ticks import ACCESS, Flag, Outcome
from structprof.c2c.record.kernel import Kernel
from structprof.c2c.record.watch.points import MOST_HITS, MOST_POINTS, Hit, Point, Watched, watch
from structprof.c2c.record.watch.rounds import Round
from structprof.c2c.record.watch.suspects import LOST, Suspect, suspects
from structprof.errors import warn
from structprof.layout.machine.graph import Graph
from structprof.layout.machine.instruction import Operand

_SUSPECTS_A_ROUND = 2
_CONFIRMATIONS_A_LINE = 3
_MOST_SIGHTINGS = 2000
_MOST_FAILURES = 3
# How long an address that was found stands for a thread's lost ones, and when it is sought again.
_VALID_NANOSECONDS = 400_000_000
_SEARCH_NANOSECONDS = 300_000_000
_QUICK_NANOSECONDS = 15_000  # about twice what a hit costs
# Stores are silent once so many have each been followed by a look at the bytes.
_CHECKED_STORES = 8


class _Instruction(NamedTuple):
    start: int
    end: int
    operand: Operand


class _Found(NamedTuple):
    """An instruction kept hitting this address."""

    tid: int
    instruction: _Instruction
    address: int
    time: int


class Watcher:
    def __init__(
        self,
        graph_at: Callable[[int, int], tuple[Graph, int] | None],
        kernel: Kernel,
        ids: Container[int],
    ) -> None:
        self._graph_at = graph_at
        self._kernel = kernel
        self._ids = ids
        self._traps_after = platform.machine() == "x86_64"
        self._sightings: list[watched.Sighting] = []
        self._confirmations: Counter[tuple[int, int]] = Counter()
        self._searched: dict[tuple[int, int], int] = {}
        self._found: list[_Found] = []
        self._failures = 0

    def review(self, records: bytes) -> bytes:
        """Take decoded records, and return them with the lost addresses that could be found."""
        if self._failures == _MOST_FAILURES:
            return records
        round_ = Round(records, self._ids)
        try:
            for suspect in islice(filter(self._is_due, suspects(round_)), _SUSPECTS_A_ROUND):
                (self._search if suspect.is_search else self._confirm)(suspect)
                self._failures = 0
        except OSError as error:
            self._failures += 1
            if self._failures == _MOST_FAILURES:
                warn(f"no watchpoints to confirm findings with ({error.strerror}); see --no-watch")
        self._restore(round_)
        return bytes(round_.records)

    def blobs(self) -> dict[str, bytes]:
        return {watched.BLOB: watched.pack(self._sightings)} if self._sightings else {}

    def _is_due(self, suspect: Suspect) -> bool:
        line = suspect.pid, suspect.line
        if suspect.is_search:
            return suspect.time - self._searched.get(line, 0) > _SEARCH_NANOSECONDS
        has_room = len(self._sightings) < _MOST_SIGHTINGS
        return has_room and self._confirmations[line] < _CONFIRMATIONS_A_LINE

    def _confirm(self, suspect: Suspect) -> None:
        self._confirmations[suspect.pid, suspect.line] += 1
        seen = watch(self._kernel, suspect.pid, suspect.tids, suspect.points)
        sizes = dict(suspect.points)
        hits: dict[tuple[int, int, int, bool], list[Hit]] = defaultdict(list)
        for hit in seen.hits:
            instruction = self._instruction(suspect.pid, hit)
            if instruction and hit.address in sizes:
                hits[hit.address, hit.tid, hit.cpu, instruction.operand.writes].append(hit)
        uses = [
            watched.Use(
                at, sizes[at], tid, cpu, writes, len(some), writes and _is_silent(seen, some)
            )
            for (at, tid, cpu, writes), some in hits.items()
        ]
        if uses:
            self._sightings.append(watched.Sighting(suspect.pid, suspect.time, uses))

    def _search(self, suspect: Suspect) -> None:
        self._searched[suspect.pid, suspect.line] = suspect.time
        pending = list(suspect.points)
        while pending:
            points, pending = pending[:MOST_POINTS], pending[MOST_POINTS:]
            sizes = dict(points)
            hits = watch(self._kernel, suspect.pid, suspect.tids, points).hits
            counts = Counter(
                (hit.tid, self._instruction(suspect.pid, hit), hit.address)
                for hit in _in_quick_succession(hits)
            )
            halves = set()
            for (tid, instruction, address), count in counts.items():
                if instruction is None or count < MOST_HITS // 3 or address not in sizes:
                    continue
                if instruction.operand.width >= sizes[address]:
                    self._found.append(_Found(tid, instruction, address, suspect.time))
                else:  # it touched only part of the point: see which
                    half = sizes[address] // 2
                    halves |= {Point(address, half), Point(address + half, half)}
            pending += sorted(halves)

    def _instruction(self, pid: int, hit: Hit) -> _Instruction | None:
        found = self._graph_at(pid, hit.ip - self._traps_after)
        place = found and found[0].find_before(found[1] + 1)
        if not found or not place:
            return None
        outline = place[0].instructions[place[1]]
        operand, bias = found[0].effects(outline).memory, hit.ip - self._traps_after - found[1]
        start, end = outline.address + bias, outline.end + bias
        # Not so after a call or jump through memory, which traps at its target.
        is_at_hit = hit.ip == (end if self._traps_after else start)
        return _Instruction(start, end, operand) if operand and is_at_hit else None

    def _restore(self, round_: Round) -> None:
        ticks, accesses = round_.ticks, round_.accesses
        if len(ticks):
            oldest = int(ticks["time"].min()) - _VALID_NANOSECONDS
            self._found = [found for found in self._found if found.time > oldest]
        # A lost access is known by its instruction; one on an unknown path, by where it ends.
        by_place: dict[tuple[int, int, int], list[_Found]] = defaultdict(list)
        for found in self._found:
            by_place[Outcome.OVERWRITTEN, found.tid, found.instruction.start].append(found)
            by_place[Outcome.WHICH_PATH, found.tid, found.instruction.end].append(found)
        for row in np.flatnonzero(np.isin(accesses["outcome"], LOST)).tolist() if by_place else ():
            ip, access = int(ticks["ip"][row]), accesses[row]
            place = int(access["outcome"]), int(ticks["tid"][row]), ip + int(access["ip_offset"])
            if choices := by_place.get(place):
                round_.amend(row, _access(choices[row % len(choices)], ip))


def _in_quick_succession(hits: list[Hit]) -> Iterator[Hit]:
    """An instruction that takes longer to come back spends most of its time on other addresses."""
    ordered = sorted(hits, key=lambda hit: (hit.tid, hit.time))
    for before, hit in pairwise(ordered):
        if hit.tid == before.tid and hit.time - before.time < _QUICK_NANOSECONDS:
            yield hit


def _access(found: _Found, ip: int) -> NDArray[np.void]:
    operand = found.instruction.operand
    flags = Flag.REMEMBERED | Flag.READS * operand.reads | Flag.WRITES * operand.writes
    flags |= Flag.LOCKED * operand.locked
    ip_offset = found.instruction.start - ip
    return np.array((found.address, 0, ip_offset, operand.width, flags, Outcome.DECODED), ACCESS)


def _is_silent(seen: Watched, stores: list[Hit]) -> bool:
    looks = seen.unchanged.get(stores[0].address, [])
    followed = {bisect(looks, store.time) for store in stores} - {0, len(looks)}
    return len(followed) >= _CHECKED_STORES
