"""Which bytes are worth watching, going by one round of ticks."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from structprof.c2c.perfdata.ticks import Flag, Outcome
from structprof.c2c.record.watch.points import MOST_POINTS, Point
from structprof.c2c.record.watch.rounds import Round

LINE = 64
LOST = (Outcome.OVERWRITTEN, Outcome.WHICH_PATH)

_MOST_ROWS = 4000  # of a round; its hottest lines show in any part of it
_MOST_THREADS = 8
_LEAST_TICKS = 5
# A thread that loses the address of this part of its ticks may be waiting for a hot line.
_LOST_PART = 0.1


class Suspect(NamedTuple):
    pid: int
    line: int
    time: int
    tids: list[int]
    points: list[Point]
    is_search: bool  # for addresses that ticks lost; otherwise to confirm what they show


class _Access(NamedTuple):
    pid: int
    tid: int
    address: int
    width: int
    flags: int


def suspects(round_: Round) -> Iterator[Suspect]:
    """The written lines that several threads use, or might, the hottest first."""
    step = 1 + len(round_.first) // _MOST_ROWS
    ticks, accesses = round_.ticks[::step], round_.accesses[::step]
    known = (accesses["address"] != 0) & (accesses["flags"] & Flag.OWN_STACK.value == 0)
    columns = [
        ticks["pid"],
        ticks["tid"],
        accesses["address"],
        accesses["width"],
        accesses["flags"],
    ]
    lines: dict[tuple[int, int], list[_Access]] = defaultdict(list)
    for row in zip(*(column[known].tolist() for column in columns), strict=True):
        lines[row[0], row[2] // LINE * LINE].append(_Access(*row))
    losers = _losers(round_)
    for (pid, line), uses in sorted(lines.items(), key=lambda item: -len(item[1])):
        writers = {use.tid for use in uses if use.flags & Flag.WRITES}
        if len(uses) < _LEAST_TICKS or not writers:
            continue
        time = int(ticks["time"][ticks["pid"] == pid][-1])
        tids = [tid for tid, _ in Counter(use.tid for use in uses).most_common(_MOST_THREADS)]
        if lost := [tid for tid in losers[pid] if writers - {tid}][:_MOST_THREADS]:
            words = [Point(address, 8) for address in range(line, line + LINE, 8)]
            yield Suspect(pid, line, time, lost, words, is_search=True)
        if len(tids) > 1:
            yield Suspect(pid, line, time, tids, _hottest(uses, tids), is_search=False)


def _losers(round_: Round) -> dict[int, list[int]]:
    """By process, the threads that lose many addresses."""
    ticks = round_.ticks[round_.first]
    lost = np.isin(round_.accesses["outcome"][round_.first], LOST)
    tids, first, which = np.unique(ticks["tid"], return_index=True, return_inverse=True)
    counts = np.bincount(which, lost, len(tids))
    many = (counts >= _LEAST_TICKS) & (counts >= _LOST_PART * np.bincount(which, None, len(tids)))
    losers = defaultdict(list)
    for pid, tid in zip(ticks["pid"][first][many].tolist(), tids[many].tolist(), strict=True):
        losers[pid].append(tid)
    return losers


def _hottest(uses: list[_Access], tids: list[int]) -> list[Point]:
    """Each thread's most used bytes in turn, and those that it writes before those it reads."""
    rankings = []
    for tid in tids:
        own = [use for use in uses if use.tid == tid]
        counts = Counter(Point.within(use.address, use.width) for use in own)
        written = {Point.within(use.address, use.width) for use in own if use.flags & Flag.WRITES}
        rankings.append(sorted(counts, key=lambda point: (point not in written, -counts[point])))
    points = filter(None, chain.from_iterable(zip_longest(*rankings)))
    return list(dict.fromkeys(points))[:MOST_POINTS]
