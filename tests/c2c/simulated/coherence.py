"""Replay threads through private caches that never evict, kept coherent as by MESI."""

import heapq
from enum import IntEnum
from itertools import cycle
from typing import NamedTuple

from tests.c2c.simulated.trace import Access

LINE = 64
ACCESSES = 60_000


class Source(IntEnum):
    """Where the line was. The value is the latency in cycles."""

    OWN_CACHE = 5
    SHARED_CACHE = 45
    OTHER_CORE = 110  # modified there
    MEMORY = 250


class Replayed(NamedTuple):
    cycle: float
    tid: int
    access: Access
    source: Source


def replay(threads, random, accesses=ACCESSES):
    """Each thread has a core, repeats its stretch of accesses, and waits for each in turn.

    The caches are warm, as they are for nearly all of a real run.
    """
    programs = {tid: cycle(own) for tid, own in threads.items() if own}
    clocks = [(0.0, tid) for tid in sorted(programs)]
    lines = {}
    for tid in programs:
        for access in threads[tid]:
            _use(lines, tid, access)
    replayed = []
    for _ in range(accesses):
        now, tid = clocks[0]
        access = next(programs[tid])
        source = _use(lines, tid, access)
        replayed.append(Replayed(now, tid, access, source))
        heapq.heapreplace(clocks, (now + source * random.uniform(0.5, 1.5), tid))
    return replayed[accesses // 4 :]


def _use(lines, core, access):
    line = access.address // LINE
    holders, modified = lines.get(line, (set(), False))
    if core in holders and (not access.writes or len(holders) == 1):
        source = Source.OWN_CACHE
    elif modified:
        source = Source.OTHER_CORE
    else:
        source = Source.SHARED_CACHE if holders else Source.MEMORY
    if access.writes:
        lines[line] = {core}, True
    elif source != Source.OWN_CACHE:
        lines[line] = holders | {core}, False
    return source
