"""Replaces the timer's samples in a stream of records. No register or stack byte comes out."""

import platform
import struct
from collections.abc import Collection

import numpy as np

from structprof.c2c.kernel.running import RunningKernel
from structprof.c2c.perfdata.abi import Misc, Record, Sample
from structprof.c2c.perfdata.spaces import RECORDS, AddressSpaces
from structprof.c2c.perfdata.ticks import MOST_CALLERS
from structprof.c2c.record.ticks._rewrite import Rewriter, split
from structprof.c2c.record.ticks.code import Cache, LiveBinaries, ProcessCode
from structprof.c2c.record.ticks.kernel import KernelCode
from structprof.c2c.record.ticks.steps import FLAGS
from structprof.errors import StructprofError
from structprof.layout.machine.graph import Graph
from structprof.layout.machine.machines import machine_for

_COMMON = Sample.IDENTIFIER | Sample.IP | Sample.TID | Sample.TIME | Sample.CPU | Sample.PERIOD
LIVE_SAMPLE_TYPE = _COMMON | Sample.CALLCHAIN | Sample.STACK_USER | Sample.REGS_INTR
STORED_SAMPLE_TYPE = _COMMON | Sample.ADDR | Sample.CALLCHAIN | Sample.RAW | Sample.DATA_SRC

# Enough for a function's locals and a few small callers.
STACK_BYTES = 512
KERNEL_FRAMES = MOST_CALLERS + 1  # the first is the ip

# The kernel's number for each general register, to its DWARF number.
_REGISTERS = {
    "x86_64": {**dict(enumerate([0, 3, 2, 1, 4, 5, 6, 7])), 9: FLAGS}
    | {8 + n: n for n in range(8, 16)},
    "aarch64": {n: n for n in range(32)},
}
_TIME_WORD = 4  # in a tick
_TIME_FROM_END = 24  # in any other record


def register_mask() -> int:
    return sum(1 << bit for bit in _registers(platform.machine()))


def _registers(architecture: str) -> dict[int, int]:
    if architecture not in _REGISTERS:
        raise StructprofError(
            f"the timer decodes x86-64 and AArch64 code, not {architecture}; "
            "record with 'perf c2c record' and report on that"
        )
    return _REGISTERS[architecture]


class TickDecoder:
    def __init__(
        self,
        ids: Collection[int],
        *,
        beside_hardware: bool = False,
        kernel: RunningKernel | None = None,
    ) -> None:
        """Beside hardware, ticks claim no load or store, so that perf does not count them."""
        architecture = platform.machine()
        self.ids = set(ids)  # of the timer's events
        order = list(_registers(architecture).values())
        machine = machine_for(architecture)
        assert machine is not None
        self._spaces = AddressSpaces()
        binaries = LiveBinaries(machine, architecture)
        self._processes = Cache(lambda pid: ProcessCode(pid, self._spaces, binaries))
        self._rewriter = Rewriter(
            self._processes.__getitem__,
            KernelCode(kernel or RunningKernel()),
            order,
            machine.stack_pointer,
            machine.frame_pointer,
            not beside_hardware,
        )

    def graph_at(self, pid: int, ip: int) -> tuple[Graph, int] | None:
        """The function that a process runs at `ip`, and that address in the function's terms."""
        found = self._processes[pid].find(ip)
        graph = found[0].graph(found[1]) if found else None
        return (graph, found[1]) if found and graph else None

    def rewrite(self, records: bytes) -> bytes:
        """Take the records of all rings at once: one CPU's ticks may need another's mappings."""
        output, others, starts = split(records, self.ids)
        ticks = np.array(starts, np.int64)
        times = np.frombuffer(records, np.uint64, len(records) // 8)[ticks // 8 + _TIME_WORD]
        order = np.argsort(times, kind="stable")
        ticks, times = ticks[order], times[order]
        done = 0
        for record in sorted(others, key=_time_of):
            if (pid := _code_changed(record)) is not None:
                until = max(done, int(np.searchsorted(times, np.uint64(_time_of(record)))))
                output += self._rewriter.rewrite(records, ticks[done:until])
                done = until
                self._processes.pop(pid, None)
            if struct.unpack_from("I", record)[0] in RECORDS:
                self._spaces.add(record)
        return bytes(output + self._rewriter.rewrite(records, ticks[done:]))


def _time_of(record: bytes) -> int:
    return int.from_bytes(record[-_TIME_FROM_END:][:8], "little")


def _code_changed(record: bytes) -> int | None:
    """The process whose code this record maps, replaces or ends."""
    if len(record) < 24:
        return None
    kind, misc, _, pid, _, tid = struct.unpack_from("IHHiii", record)
    changes = (
        (kind in (Record.MMAP, Record.MMAP2) and not misc & Misc.MMAP_DATA)
        or (kind == Record.COMM and misc & Misc.COMM_EXEC)
        or (kind in (Record.FORK, Record.EXIT) and pid == tid)
    )
    return pid if changes else None
