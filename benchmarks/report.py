#!/usr/bin/env python3
"""Time `structprof c2c report` beside `perf c2c report`, and print a Markdown table.

Each figure is the median of whole processes, run in turn after one run that fills the page cache.
The recordings take 3.4 GB in the temporary folder while it runs.
Exit status: 0 if every target is met, 1 if not, 2 if a command failed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from layout import Cost, measure

HERE = Path(__file__).resolve().parent
STRUCTPROF = [os.path.join(os.path.dirname(sys.executable), "structprof"), "c2c", "report", "-i"]
PERF = ["perf", "c2c", "report", "--stdio", "--no-source", "-i"]
SAMPLES = 3_200_000
WORKS = ("real", "named", "tenfold")


class Row(NamedTuple):
    title: str
    ours: Cost
    peer: Cost
    result: str
    target: str
    is_met: bool


def enlarged(enlarge: str, folder: Path, samples: int) -> str:
    path = folder / f"{samples}.data"
    if not path.exists():
        command = [sys.executable, enlarge, path, "--samples", str(samples)]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return str(path)


def simulated(folder: Path) -> str:
    program, path = folder / "sessions", folder / "pebs.data"
    if not path.exists():
        subprocess.run(
            ["cc", "-O2", "-g", "-pthread", HERE / "sessions.c", "-o", program], check=True
        )
        command = [sys.executable, HERE / "simulate.py", program, folder, "--samples", str(SAMPLES)]
        subprocess.run(command, check=True)
    return str(path)


def named_row(path: str, runs: int) -> Row:
    report = json.loads(subprocess.check_output([*STRUCTPROF, path, "--format", "json"]))
    ours, perf = measure([[*STRUCTPROF, path], [*PERF, path]], runs)
    speed, named = perf.wall / ours.wall, report["naming"]["named"]
    title = f"{report['run']['samples']:,} samples, {named:.0%} named"
    is_met = speed >= 5 and named == 1
    return Row(title, ours, perf, f"speed {speed:.2f}", "speed 5, all named", is_met)


def rows(args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    works, enlarge, runs = args.only or WORKS, args.enlarge, max(args.runs, 1)
    if "real" in works:
        path = enlarged(enlarge, folder, SAMPLES)
        ours, perf = measure([[*STRUCTPROF, path], [*PERF, path]], runs)
        speed, memory = perf.wall / ours.wall, ours.megabytes / perf.megabytes
        result, is_met = f"speed {speed:.2f}, memory {memory:.2f}", speed >= 10 and memory <= 0.25
        yield Row("3.2 million samples", ours, perf, result, "speed 10, memory 0.25", is_met)
    if "named" in works:
        yield named_row(simulated(folder), runs)
        yield from (named_row(path, runs) for path in args.also)
    if "tenfold" in works:
        paths = (enlarged(enlarge, folder, samples) for samples in (10 * SAMPLES, SAMPLES))
        large, small = measure([[*STRUCTPROF, path] for path in paths], runs)
        time = large.wall / small.wall
        is_met = time <= 11 and large.megabytes < 1000
        title = "32 million, beside our 3.2"
        yield Row(title, large, small, f"time {time:.2f}", "time 11, under 1 GB", is_met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("enlarge", help="a script that takes OUTPUT --samples N")
    parser.add_argument("--only", choices=WORKS, action="append", help="may be repeated")
    parser.add_argument(
        "--also", action="append", default=[], metavar="FILE", help="a further recording to name"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the recordings, for reuse")
    parser.add_argument("--runs", type=int, default=3, help="default: %(default)s")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

    print("| Work | structprof | Peer | Ratio to the peer | Target |")
    print("|---" * 5 + "|")
    all_met = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        try:
            folder.mkdir(exist_ok=True)
            for row in rows(args, folder):
                verdict = f"{row.target}: {'met' if row.is_met else 'missed'}"
                print(f"| {' | '.join(map(str, [*row[:4], verdict]))} |", flush=True)
                all_met &= row.is_met
        except (OSError, subprocess.CalledProcessError) as error:
            print(error, file=sys.stderr)
            return 2
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
