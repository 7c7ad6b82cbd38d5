"""Options that commands of several kinds take, so that each is spelt and explained once."""

import argparse
import contextlib
from collections.abc import Callable

DEFAULT_RECORDING = "perf.data"

# The `add_argument` of a parser or of a group.
Add = Callable[..., object]


def add_color(add: Add) -> None:
    choices = "auto", "always", "never"
    add("--color", choices=choices, default="auto", help="auto: on a terminal, unless NO_COLOR")


def add_format(add: Add, *formats: str) -> None:
    add("--format", choices=formats, default=formats[0], help="default: %(default)s")


def add_symfs(add: Add) -> None:
    add("--symfs", metavar="DIR", help="look for binaries and debug files under DIR first")


def add_source(add: Add) -> None:
    add("--source", default=".", metavar="DIR", help="where the source is (default: here)")


def between(least: float, most: float) -> Callable[[str], float]:
    """The `type` of an option that takes a number, perhaps with a fraction."""

    def number(text: str) -> float:
        with contextlib.suppress(ValueError):
            if least <= float(text) <= most:
                return float(text)
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from {least} to {most}")

    return number


def whole(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    """The `type` of an option that takes a whole number."""

    def number(text: str) -> int:
        if text.isascii() and text.isdigit() and len(text) <= 20 and least <= int(text) <= most:
            return int(text)
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from {least} to {most}")

    return number
