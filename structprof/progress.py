"""How far the present work has come. The command line shows it, if it takes long."""

_latest = [""]


def report(text: str) -> None:
    _latest[0] = text


def latest() -> str:
    return _latest[0]
