#!/usr/bin/env python3
"""Time `structprof --version` beside a bare start of the same Python.

Exit status: 0 if the target is met, 1 if not.
"""

import sys

from layout import STRUCTPROF, measure

MOST = 3


def main() -> int:
    ours, bare = measure([[STRUCTPROF[0], "--version"], [sys.executable, "-c", "pass"]], runs=20)
    ratio = ours.wall / bare.wall
    print(f"structprof {ours}; Python {bare}; {ratio:.2f} times as long; target {MOST}")
    return int(ratio > MOST)


if __name__ == "__main__":
    sys.exit(main())
