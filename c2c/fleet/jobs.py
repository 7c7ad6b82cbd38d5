"""One recording's analysis, in a process of its own: whatever befalls that, it costs one file."""

import hashlib
import json
import os
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

import msgspec

from structprof import __version__
from structprof.c2c.fleet.inputs import header_file
from structprof.c2c.profile.model import Profile

_WORKER = "structprof.c2c.fleet.worker"
_START = 1 << 16
_SPARE_DESCRIPTORS = 16


class Job(NamedTuple):
    path: str
    mark: str  # another machine may have another file at that path
    folder: str  # the user's, from which paths count
    binaries: Sequence[str]
    roots: Sequence[str]
    version: str = __version__
    is_alone: bool = False  # so it may fork, to use the other CPUs


class Answer(msgspec.Struct):
    result: Profile | str  # or why there is none
    warnings: list[str] = []


def mark_of(recording: str) -> str:
    with open(header_file(recording), "rb") as file:
        return f"{os.fstat(file.fileno()).st_size} {hashlib.sha256(file.read(_START)).hexdigest()}"


def python_arguments(job: Job) -> list[str]:
    return ["-P", "-m", _WORKER, json.dumps(job)]  # -P: the user's folder holds no modules of ours


def answer_of(status: int, output: bytes, errors: bytes) -> Answer:
    """Given how the job's process ended."""
    if status < 0:
        hint = "; if memory ran out, use fewer workers" * (status == -signal.SIGKILL)
        return Answer(f"its analysis was ended by a signal ({signal.strsignal(-status)}){hint}")
    if status:
        last = errors.decode(errors="replace").strip().rpartition("\n")[2]
        if "No module named" in last:
            return Answer(f"its worker lacks structprof ({last}); install {__version__} there")
        return Answer(f"its analysis failed: {last or f'exit status {status}'}")
    try:
        return msgspec.convert(json.loads(output), Answer)
    except (ValueError, msgspec.ValidationError) as error:
        return Answer(f"its worker's answer cannot be read ({error})")


def run_locally(jobs: Sequence[Job], workers: int) -> Generator[tuple[Job, Answer], None, None]:
    """In the order in which they end. Closing it ends those that still run."""
    running: set[subprocess.Popen[bytes]] = set()
    lock = threading.Lock()
    is_closed = False
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS
    workers = max(min(workers, len(jobs), descriptors // 2), 1)  # each has two pipes

    def run(job: Job) -> Answer:
        arguments = python_arguments(job._replace(is_alone=workers == 1))
        command, pipe = [sys.executable, *arguments], subprocess.PIPE
        with lock:
            if is_closed:
                return Answer("it was interrupted")
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
            running.add(process)
        output, errors = process.communicate()
        with lock:
            running.remove(process)
        return answer_of(process.returncode, output, errors)

    with ThreadPoolExecutor(workers) as pool:
        try:
            futures = {pool.submit(run, job): job for job in jobs}
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        finally:
            with lock:
                is_closed = True
                for process in running:
                    process.kill()
