"""A sign of life on the terminal, for work that takes more than a second."""

import contextlib
import itertools
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from structprof import progress

_PATIENCE_SECONDS = 1.0
_ERASE = "\r\x1b[K"


class _Line:
    """Shown until the command first prints a result."""

    def __init__(self, title: str, terminal: TextIO) -> None:
        self._title = title
        self._terminal = terminal
        self._lock = threading.Lock()
        self._is_shown = False
        self._ended = threading.Event()
        threading.Thread(target=self._show, daemon=True).start()

    def erase(self) -> None:
        with self._lock:
            if self._is_shown:
                print(_ERASE, end="", file=self._terminal, flush=True)
            self._is_shown = False

    def end(self) -> None:
        self._ended.set()
        self.erase()

    def _show(self) -> None:
        start, pause = time.monotonic(), _PATIENCE_SECONDS
        while not self._ended.wait(pause):
            pause, seconds = 0.25, time.monotonic() - start
            text = f"{self._title}: {progress.latest() or 'working'}, {seconds:.0f} s"
            with self._lock, contextlib.suppress(OSError):
                if not self._ended.is_set():
                    width = os.get_terminal_size(self._terminal.fileno()).columns or 80
                    print(_ERASE + text[: width - 1], end="", file=self._terminal, flush=True)
                    self._is_shown = True


class _Watched:
    """A stream that takes the line away before anything is written to it."""

    def __init__(self, stream: TextIO, before: Any) -> None:
        self._stream = stream
        self._before = before

    def __getattr__(self, name: str) -> Any:
        if name == "buffer":
            self._before()
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._before()
        return self._stream.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        lines = iter(lines)
        first = list(itertools.islice(lines, 1))  # the work is often in making it
        self._before()
        self._stream.writelines(itertools.chain(first, lines))


@contextlib.contextmanager
def shown(title: str) -> Iterator[None]:
    line = _Line(title, sys.stderr)
    streams: list[Any] = [_Watched(sys.stdout, line.end), _Watched(sys.stderr, line.erase)]
    try:
        with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
            yield
    finally:
        line.end()


def end() -> None:
    """For a command that is about to take over the terminal."""
    sys.stdout.write("")
