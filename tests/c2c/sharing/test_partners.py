"""The compiled search against the definition, tried on every pair."""

import numpy as np
import pytest

from structprof.c2c.sharing._partners import Search

WINDOW = 40


@pytest.mark.parametrize("middle", [0, 32])
@pytest.mark.parametrize("seed", range(5))
def test_partners_are_the_nearest_conflicts(seed, middle):
    random, count = np.random.default_rng(seed), 300
    line = np.sort(random.integers(0, 4, count))
    time = np.cumsum(random.integers(1, 9, count))
    width = 1 << random.integers(0, 5, count)
    start = random.integers(0, 64, count) // width * width
    core = random.integers(0, 4, count)
    writes = random.random(count) < 0.2
    same, other = np.empty((2, count), np.int64)
    columns = line, start, start + width, time, core, core + 100, writes.view(np.uint8)
    Search(*columns, WINDOW, middle).find(same, other, np.empty(count, np.uint8))

    for row in range(count):
        gap = abs(time - time[row])
        conflict = (line == line[row]) & (core != core[row]) & (writes | writes[row])
        overlap = (start < start[row] + width[row]) & (start[row] < start + width)
        across = (start < middle) != (start[row] < middle) if middle else True
        for found, fits in ((same[row], overlap), (other[row], ~overlap & across)):
            candidates = conflict & fits & (gap <= WINDOW)
            if candidates.any():
                assert candidates[found]
                assert gap[found] == gap[candidates].min()
            else:
                assert found == -1
