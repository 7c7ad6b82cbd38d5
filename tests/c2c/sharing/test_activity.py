"""An all-clear needs threads that ran at the same time."""

import pytest

from structprof.c2c.perfdata.extras import Extras
from tests.c2c.perfdata.handmade import TIMER, Handmade
from tests.programs import report

HEAP = 0x10000


def two_writers(folder, ticks_a_turn, distance):
    """Each has a CPU, and ticks so many times in a row."""
    made = Handmade(TIMER).mmap(0, 10, HEAP, 4096, "//anon")
    made.preface = Extras("timer", finished=True).pack()
    for number in range(2400):
        cpu = number // ticks_a_turn % 2
        made.tick(1 + 250_000 * number, HEAP + distance * cpu, writes=True, cpu=cpu, tid=11 + cpu)
    found = report(made.write(folder))
    return found["status"], round(found["run"]["parallel"], 2)


@pytest.mark.parametrize("ticks_a_turn", [1, 2])
def test_cores_that_tick_in_turn_run_at_once(tmp_path, ticks_a_turn):
    assert two_writers(tmp_path, ticks_a_turn, distance=8) == ("found", 1)
    assert two_writers(tmp_path, ticks_a_turn, distance=512) == ("nothing-found", 1)


@pytest.mark.parametrize("ticks_a_turn", [4, 12, 40])
def test_alternate_time_slices_are_no_all_clear(tmp_path, ticks_a_turn):
    assert two_writers(tmp_path, ticks_a_turn, distance=8) == ("not-concurrent", 0)
