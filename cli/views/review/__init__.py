"""Findings for the places where code is reviewed. `diff`, `check` and `suggest` share these."""

import sys

from structprof.cli.terminal import wants_color
from structprof.cli.views.review import annotations, as_json, markdown, sarif, text
from structprof.cli.views.review.model import Review

_WRITERS = {
    "json": as_json.render,
    "markdown": markdown.render,
    "sarif": sarif.render,
    "github": annotations.render,
    "plain": text.for_mail,
}
FORMATS = ("text", *_WRITERS, "patch")


def write(review: Review, form: str, color: str = "auto") -> None:
    """To standard output. `color` is the value of `--color`."""
    if form == "text":
        sys.stdout.write(text.for_terminal(review, wants_color(color)))
        return
    # These are for other programs, so they do not follow the locale.
    sys.stdout.flush()
    if form == "patch":
        sys.stdout.buffer.write(review.patch)
    else:
        sys.stdout.buffer.write(_WRITERS[form](review).encode(errors="backslashreplace"))
