"""Writing to a terminal or a pipe."""

import io
import os
import sys
from collections.abc import Iterable

from structprof.errors import StructprofError

# The parameters of SGR escapes.
BOLD, DIM, RED, GREEN, YELLOW, MAGENTA, CYAN = "1", "2", "1;31", "32", "33", "1;35", "36"
VERDICT_COLORS = {"false-sharing": RED, "true-sharing": MAGENTA}

# C0 and C1 controls, and the marks that reverse the direction of text.
_UNSAFE = [*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}


def plain(text: str) -> str:
    """Make text from a binary or a recording safe to print on one line."""
    return text if text.isprintable() else text.translate(_ESCAPES)


def wants_color(when: str = "auto") -> bool:
    """Whether to colour standard output, given the value of `--color`."""
    if when != "auto":
        return when == "always"
    return sys.stdout.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"


def has_terminal() -> bool:
    """For both input and output."""
    return bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())


def need_terminal(output_format: str) -> None:
    """Refuse `--tui` where it cannot work."""
    if output_format != "text":
        raise StructprofError("--tui and --format exclude each other; drop one")
    if not has_terminal():
        raise StructprofError("--tui needs a terminal for its input and output; drop it in a pipe")


def note(message: str) -> None:
    """Tell the user something on standard error."""
    try:
        if sys.stderr:  # None would mean standard output
            print(f"structprof: {plain(message)}", file=sys.stderr, flush=True)
    except OSError:  # a log on a full disk must cost neither the work nor the exit status
        sys.stderr = io.StringIO()


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def paint(text: str, style: str, color: bool) -> str:
    """`style` is the parameters of an SGR escape, such as `RED`. Without `color` it is unused."""
    return f"\x1b[{style}m{text}\x1b[0m" if color and style and text else text
