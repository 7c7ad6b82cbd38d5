"""A review as the workflow commands by which GitHub Actions marks lines of a pull request."""

from structprof.cli.terminal import plain
from structprof.cli.views.review.model import Remark, Review

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(review: Review) -> str:
    return "".join(_command(remark) for remark in review.remarks)


def _command(remark: Remark) -> str:
    file, line = remark.place or ("", 0)
    properties = {"file": file, "line": line, "title": f"structprof {remark.rule}"}
    listed = ",".join(
        f"{key}={plain(str(value)).translate(_IN_PROPERTY)}"
        for key, value in properties.items()
        if value
    )
    message = "\n".join(map(plain, remark.sentences)).translate(_IN_MESSAGE)
    return f"::{_COMMANDS[remark.level]} {listed}::{message}\n"
