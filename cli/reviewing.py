"""The options that `diff` and `check` have in common."""

import argparse

from structprof.cli.views.review import FORMATS

LINE_SIZES = (32, 64, 128, 256)


def add_arguments(parser: argparse.ArgumentParser, formats: tuple[str, ...] = FORMATS) -> None:
    add = parser.add_argument
    add("--format", choices=formats, default="text")
    add("--color", choices=("auto", "always", "never"), default="auto")
    add("-c", "--cacheline_size", type=int, choices=LINE_SIZES, metavar="BYTES",
        help="32, 64, 128 or 256")  # fmt: skip
    add("--source", default=".", metavar="DIR", help="the repository (default: the current one)")
    add("--symfs", metavar="DIR", help="look for debug files under this directory")
