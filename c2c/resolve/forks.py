"""Doing part of a job in a copy of this process, on each further CPU."""

import io
import os
import pickle
import signal
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO, NoReturn, TypeVar

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

# Each copy reads the indexes of the debug info again, so more would gain little.
_MOST_PROCESSES = 8


def processes() -> int:
    """How many to use. A thread that is at work may hold a lock, which a copy would wait for."""
    is_alone = all(one.daemon or one is threading.main_thread() for one in threading.enumerate())
    if not is_alone or threading.current_thread() is not threading.main_thread():
        return 1
    return (
        min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)
        if hasattr(os, "sched_getaffinity")
        else 1
    )


def in_copies(
    shares: Sequence[Sequence[_Job]], work: Callable[[_Job], _Result], meanwhile: Callable[[], None]
) -> list[tuple[_Job, _Result]]:
    """A copy that warns, fails or cannot start leaves its jobs out, for the caller to do."""
    with ExitStack() as stack:
        pipes = [_start(share, work, stack) for share in shares]
        meanwhile()
        done: list[tuple[_Job, _Result]] = []
        for share, pipe in zip(shares, pipes, strict=True):
            with suppress(EOFError, pickle.UnpicklingError):
                done += zip(share, pickle.load(pipe), strict=False)
        return done


def _start(share: Sequence[_Job], work: Callable[[_Job], object], stack: ExitStack) -> BinaryIO:
    try:
        reading, writing = os.pipe()
        pipe = stack.enter_context(open(reading, "rb"))  # noqa: SIM115
        with open(writing, "wb") as results, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of the threads allowed above
            if not (pid := os.fork()):
                pipe.close()
                _serve(share, work, results)
    except OSError:
        return io.BytesIO()
    stack.callback(_end, pid)
    return pipe


def _serve(share: Sequence[_Job], work: Callable[[_Job], object], results: BinaryIO) -> NoReturn:
    done = []
    try:
        warnings.simplefilter("error")
        with suppress(Exception):
            for job in share:
                done.append(work(job))
        pickle.dump(done, results)
        results.flush()
    finally:
        os._exit(0)


def _end(pid: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # where the caller ignores SIGCHLD
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
