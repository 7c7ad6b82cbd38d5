"""Runs jobs on a Dask cluster that is already there."""

import asyncio
import contextlib
import logging
import subprocess
import sys
import time
import warnings
from collections.abc import Awaitable, Callable, Generator, Sequence
from typing import Any

from structprof.c2c.fleet.jobs import Answer, Job, answer_of, python_arguments
from structprof.errors import StructprofError

_POLL_SECONDS = 0.2


class Cluster:
    """Uses the asynchronous client: the usual one waits for ever on a peer that is silent."""

    def __init__(self, address: str, patience: float) -> None:
        """`patience` is how many seconds to wait for the scheduler, or for it to have a worker."""
        try:
            import distributed
        except ImportError:
            raise StructprofError(
                "--scheduler needs Dask; install it with: pip install distributed"
            ) from None
        logging.disable()  # Dask logs whole tracebacks of what is said here in a line
        self._killed = distributed.KilledWorker
        self._address = address
        self._patience = patience
        self._loop = asyncio.new_event_loop()
        self._client: Any = None

        async def connect() -> None:
            self._client = distributed.Client(address, asynchronous=True, set_as_default=False)
            await self._client

        try:
            self._wait(connect)
        except Exception as error:  # each transport has its own kinds
            self.close()
            why = f"within {patience:g} s" if isinstance(error, TimeoutError) else _brief(error)
            raise StructprofError(
                f"no Dask scheduler answers at {address} ({why}); "
                "check the address, as in tcp://HOST:8786, or raise --timeout"
            ) from None

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the work is done, or has failed with a better reason
            self._wait(self._client.close, 1)

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[Job, Answer], None, None]:
        """In the order in which they end. Dask gives a lost worker's jobs to another."""

        # Being local, this is sent whole. It names nothing of ours, since a worker that cannot
        # import a task dies of it. So would one in whose own process an analysis crashed.
        def structprof_merge(arguments: list[str]) -> tuple[int, bytes, bytes]:
            done = subprocess.run([sys.executable, *arguments], input=b"", capture_output=True)
            return done.returncode, done.stdout, done.stderr

        async def submit() -> list[Any]:
            tasks = [python_arguments(job) for job in jobs]
            return list(self._client.map(structprof_merge, tasks, pure=False))

        pending = dict(zip(self._wait(submit), jobs, strict=True))
        staffed = time.monotonic()
        while pending:
            if self._has_workers():
                staffed = time.monotonic()
            elif time.monotonic() - staffed > self._patience:
                raise StructprofError(
                    f"the scheduler at {self._address} has had no worker for {self._patience:g} s; "
                    "start some, or raise --timeout"
                )
            self._loop.run_until_complete(asyncio.sleep(_POLL_SECONDS))
            for future in list(pending):
                if future.done() and (answer := self._answer(future)) is not None:
                    yield pending.pop(future), answer

    def _wait(self, call: Callable[[], Awaitable[Any]], seconds: float | None = None) -> Any:
        async def bounded() -> Any:
            async with asyncio.timeout(seconds or self._patience):
                return await call()

        with warnings.catch_warnings(action="ignore"):  # tables of other packages' versions
            return self._loop.run_until_complete(bounded())

    def _answer(self, future: Any) -> Answer | None:
        """None if the result was lost with its worker, and is being made again."""
        try:
            return answer_of(*self._wait(lambda: future))
        except self._killed:
            return Answer("each worker that took it died")
        except TimeoutError:
            self._has_workers()
            return None
        except Exception as error:
            self._has_workers()
            raise StructprofError(
                f"the cluster cannot run the analysis ({_brief(error)}); "
                "it needs the same Python and Dask as here"
            ) from None

    def _has_workers(self) -> bool:
        """Raises if the scheduler is gone."""
        with contextlib.suppress(OSError):
            if self._client.status == "running":
                return bool(self._wait(self._client.nthreads))
        raise StructprofError(f"the scheduler at {self._address} no longer answers; merge again")


def _brief(error: BaseException) -> str:
    return str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
