#!/usr/bin/env python3
"""Measure what the preloaded library costs a program, and print a Markdown table.

Each figure is the median CPU time of the program alone, which it reports through bash's `times`.
The variants run in turn. With the log, the timer samples at 10 Hz, so that it costs nothing.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from structprof.c2c.perfdata import heap
from structprof.c2c.perfdata.recording import Recording

STORM = Path(__file__).resolve().parent.parent / "tests/c2c/preload/programs/storm.c"
RECORD = [sys.executable, "-m", "structprof", "c2c", "record", "-u"]
VARIANTS = {
    "Alone": [],
    "Signal": [*RECORD, "--backend", "signal", "--no-allocations"],
    "Log": [*RECORD, "--backend", "timer", "-F", "10"],
}
PYTHON = "import json; [len(json.loads(json.dumps([{'a': [n] * 9}] * 99))) for n in range(6000)]"


def cpu_seconds(prefix: list[str], command: list[str], folder: str) -> float:
    shell = ["bash", "-c", '"$@" > /dev/null; times', "bash", *command]
    done = subprocess.run([*prefix, *shell], cwd=folder, check=True, capture_output=True, text=True)
    children = re.findall(r"(\d+)m([\d.]+)s", done.stdout)[2:]
    return sum(60 * int(minutes) + float(seconds) for minutes, seconds in children)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    works = {
        "100 million `malloc` and `free`, nothing else": ["./storm", "100"],
        "CPython with `PYTHONMALLOC=malloc`, on JSON": [
            *("env", "PYTHONMALLOC=malloc", sys.executable, "-c", PYTHON)
        ],
        "Starting `true` 500 times": ["sh", "-c", "for n in $(seq 500); do /bin/true; done"],
    }
    print(f"| Program | {' | '.join(VARIANTS)} | Size of the log |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", STORM, "-o", "storm"], cwd=folder, check=True)
        for title, command in works.items():
            rounds = [
                [cpu_seconds(prefix, command, folder) for prefix in VARIANTS.values()]
                for _ in range(runs)
            ]
            alone, *others = map(statistics.median, zip(*rounds, strict=True))
            with Recording.open(os.path.join(folder, "perf.data")) as recording:
                size = len(recording.blobs[heap.BLOB])
            costs = " | ".join(f"{seconds / alone - 1:+.0%}" for seconds in others)
            print(f"| {title} | {alone:.2f} s | {costs} | {size / 1e3:,.0f} kB |", flush=True)


if __name__ == "__main__":
    main()
