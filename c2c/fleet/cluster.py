"""Runs jobs on a Dask cluster that is already there."""

import contextlib
import logging
import time
import warnings
from collections.abc import Generator, Sequence
from typing import Any

from structprof.c2c.fleet.jobs import Answer, Job, finish, start
from structprof.errors import StructprofError

_POLL_SECONDS = 0.2


def run_job(job: Job) -> Answer:
    """On a worker. A crash in the worker's own process would take its other tasks with it."""
    return finish(start(job))


class Cluster:
    def __init__(self, address: str, patience: float) -> None:
        """`patience` is how many seconds to wait for the scheduler, or for it to have a worker."""
        try:
            import distributed
        except ImportError:
            raise StructprofError(
                "--scheduler needs Dask; install it with: pip install 'structprof[dask]'"
            ) from None
        self._dask = distributed
        self._address = address
        self._patience = patience
        # Dask logs whole tracebacks of what is said here in a line.
        for name in ("distributed", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        try:
            with warnings.catch_warnings(action="ignore"):  # of other packages' versions
                self._client: Any = distributed.Client(
                    address, timeout=patience, set_as_default=False
                )
        except Exception as error:  # there is a kind for each transport
            cause = error.__cause__ or error
            raise StructprofError(
                f"no Dask scheduler answers at {address} ({str(cause) or type(cause).__name__}); "
                "check the address, as in tcp://HOST:8786, or raise --timeout"
            ) from None

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._client.close(timeout=1)

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[Job, Answer], None, None]:
        """In the order in which they end. Dask gives a lost worker's jobs to another."""
        pending = {self._client.submit(run_job, job, pure=False): job for job in jobs}
        staffed = time.monotonic()
        while pending:
            for future in [future for future in pending if future.done()]:
                if (answer := self._answer(future)) is not None:
                    yield pending.pop(future), answer
            if self._has_workers():
                staffed = time.monotonic()
            elif pending and time.monotonic() - staffed > self._patience:
                raise StructprofError(
                    f"the scheduler at {self._address} has had no worker for {self._patience:g} s; "
                    "start some, or raise --timeout"
                )
            time.sleep(_POLL_SECONDS if pending else 0)

    def _answer(self, future: Any) -> Answer | None:
        """None if the result was lost with its worker, and is being made again."""
        try:
            answer: Answer = future.result(timeout=self._patience)
        except TimeoutError:
            return None
        except self._dask.KilledWorker:
            return Answer("each worker that took it died")
        except Exception as error:
            self._has_workers()
            raise StructprofError(
                f"the cluster cannot run the analysis ({str(error).strip().splitlines()[-1:]}); "
                "install the same structprof on the scheduler and its workers"
            ) from None
        return answer

    def _has_workers(self) -> bool:
        async def ask() -> object:
            return await self._client.scheduler.ncores()

        with contextlib.suppress(OSError, AttributeError):
            if self._client.status == "running":
                return bool(self._client.sync(ask, callback_timeout=self._patience))
        raise StructprofError(f"the scheduler at {self._address} no longer answers; merge again")
