"""The code of running processes, each instruction decoded once."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from structprof.c2c.perfdata.spaces import AddressSpaces, Mapping
from structprof.c2c.perfdata.ticks import Outcome
from structprof.c2c.record.mapped import find_mapped
from structprof.c2c.record.ticks._plans import Plan
from structprof.c2c.record.ticks._rewrite import Unwind
from structprof.c2c.record.ticks.planner import plan
from structprof.c2c.record.ticks.steps import failing
from structprof.errors import StructprofError
from structprof.layout.binaries.elf import ElfFile
from structprof.layout.code.program import Program
from structprof.layout.machine.graph import Graph
from structprof.layout.machine.instruction import Machine

Value = TypeVar("Value")

_NO_CODE = Plan(0, [failing(Outcome.NO_CODE)])


class Cache(dict[int, Value]):
    """A dictionary that computes what it lacks, so that a hit costs no Python call."""

    def __init__(self, compute: Callable[[int], Value]) -> None:
        self._compute = compute

    def __missing__(self, address: int) -> Value:
        value = self[address] = self._compute(address)
        return value


class BinaryCode:
    """Plans and unwind rules by link-time address."""

    def __init__(self, program: Program, machine: Machine) -> None:
        self.program = program
        self.plans = Cache(self._plan)
        self._machine = machine
        self._graphs: dict[tuple[int, int], Graph] = {}

    def unwind(self, address: int) -> Unwind | None:
        rule = self.program.unwind_rule(address)
        return rule and Unwind(rule, self._machine.frame_pointer)

    def graph(self, address: int) -> Graph | None:
        piece = self.program.function_range(address)
        if piece and piece not in self._graphs:
            self._graphs[piece] = Graph(self._machine, self.program.elf.read, piece[0], [piece])
        return self._graphs[piece] if piece else None

    def _plan(self, address: int) -> Plan:
        graph = self.graph(address)
        if graph is None:
            return _NO_CODE
        stack_registers = {self._machine.stack_pointer}
        rule = self.program.unwind_rule(address)
        if rule and rule.cfa_register == self._machine.frame_pointer:
            stack_registers.add(rule.cfa_register)
        return Plan(address, *plan(graph, address, stack_registers))


class LiveBinaries:
    """The files that processes have mapped, each opened once."""

    def __init__(self, machine: Machine, architecture: str) -> None:
        self._machine = machine
        self._architecture = architecture
        self._began = time.time_ns()
        self._opened: dict[tuple[object, ...], BinaryCode | None] = {}

    def code(self, pid: int, mapping: Mapping) -> BinaryCode | None:
        if not mapping.path.startswith("/") or mapping.path == "//anon":
            return None
        # An inode's number is free for another file as soon as it is deleted; not while we map it.
        key = (mapping.path, mapping.device, mapping.inode)
        if key not in self._opened:
            elf = self._open(pid, mapping)
            usable = elf and (elf.architecture, elf.pointer_size) == (self._architecture, 8)
            self._opened[key] = BinaryCode(Program(elf), self._machine) if elf and usable else None
        return self._opened[key]

    def _open(self, pid: int, mapping: Mapping) -> ElfFile | None:
        process, extent = Path(f"/proc/{pid}"), range(mapping.start, mapping.end)
        if found := find_mapped(process, mapping.path, extent, mapping.inode, self._began):
            with suppress(StructprofError):
                return ElfFile.open(found[0])
        return None


class ProcessCode:
    """Plans and unwind rules by runtime address, valid until the process's code changes."""

    def __init__(self, pid: int, spaces: AddressSpaces, binaries: LiveBinaries) -> None:
        self.plans = Cache(self._plan)
        self.unwinds = Cache(self._unwind)
        self._pid = pid
        self._spaces = spaces
        self._binaries = binaries

    def _plan(self, ip: int) -> Plan:
        found = self.find(ip)
        return found[0].plans[found[1]] if found else _NO_CODE

    def _unwind(self, ip: int) -> Unwind | None:
        found = self.find(ip)
        return found[0].unwind(found[1]) if found else None

    def find(self, ip: int) -> tuple[BinaryCode, int] | None:
        mapping = self._spaces.current_mapping(self._pid, ip)
        if mapping is None or not mapping.is_executable:
            return None
        code = self._binaries.code(self._pid, mapping)
        if code is None:
            return None
        address = code.program.elf.address_of(ip - mapping.start + mapping.offset)
        return None if address is None else (code, address)
