#!/usr/bin/env python3
"""Write a large PEBS recording of a real program. It is simulated: no hardware has a part in it.

The program's threads are single-stepped, their accesses are replayed through a model of coherent
caches, and loads and stores are drawn from the replay as `perf c2c record` would draw them.
"""

import argparse
import struct
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.c2c.simulated.hardware import Simulation

STEPS = 60_000  # instructions of each thread
ACCESSES = 1_000_000  # replayed
SECONDS = 10  # at perf's rate, 320,000 samples of four threads: more than one batch of a report
TIME_AT = 32  # in a sample: after the record's header, its id, ip, pid and tid


class LongSimulation(Simulation):
    """Hardware samples only, drawn once and then repeated at later times."""

    def __init__(self, program: Path, samples: int) -> None:
        super().__init__(program, steps=STEPS, accesses=ACCESSES, seconds=SECONDS)
        self._wanted = samples

    def _timer(self, *_event: object) -> None:
        pass

    def _pebs(self, attr: object) -> bytes:
        super()._pebs(attr)
        drawn, self._samples = sorted(self._samples), []
        for number in range(self._wanted):
            lap, place = divmod(number, len(drawn))
            time, record = drawn[place]
            time += lap * SECONDS * 10**9
            moved = record[:TIME_AT] + struct.pack("<Q", time) + record[TIME_AT + 8 :]
            self._samples.append((time, moved))
        return b""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="with two to four threads that never end")
    parser.add_argument("folder", type=Path, help="gets the file pebs.data")
    parser.add_argument("--samples", type=int, default=3_200_000)
    args = parser.parse_args()
    LongSimulation(args.program.resolve(), args.samples).record("pebs", args.folder)


if __name__ == "__main__":
    main()
