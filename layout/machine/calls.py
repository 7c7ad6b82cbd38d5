"""Where a call leads, through the procedure linkage table and the global offset table."""

import struct
from functools import cached_property

from structprof.layout.binaries.elf import ElfFile
from structprof.layout.machine.graph import Graph
from structprof.layout.machine.instruction import Flow, Machine
from structprof.layout.machine.symbolic import IMAGE_BASE, Linear
from structprof.layout.machine.values import Step, Values

_LONGEST_STUB = 24
_RELOCATION = struct.Struct("<QIIq")
_SYMBOL = struct.Struct("<I2xHQ8x")
_RELATIVE = (8, 1027)  # R_X86_64_RELATIVE, R_AARCH64_RELATIVE


class Calls:
    def __init__(self, elf: ElfFile, machine: Machine) -> None:
        self._elf = elf
        self._machine = machine

    def callee(self, values: Values, call: Step) -> int | str | None:
        """A function's address in this file, or the name of one in another."""
        target = call.instruction.target
        if target is None:
            return self._through_table(values, call)
        if not self._is_stub(target):
            return target
        graph = Graph(self._machine, self._elf.read, target, [(target, target + _LONGEST_STUB)])
        stub = Values(graph, lambda _: None)
        jump = graph.blocks[0].instructions[-1] if graph.blocks else None
        if jump is None or jump.flow is not Flow.JUMP:
            return None
        return self._through_table(stub, stub.steps[jump.address])

    def _is_stub(self, address: int) -> bool:
        tables = (one for one in self._elf.sections if one.name.startswith((".plt", ".iplt")))
        return any(0 <= address - table.address < table.size for table in tables)

    def _through_table(self, values: Values, step: Step) -> int | str | None:
        slot: Linear | None = step.address
        if step.effects.jumps_to is not None:
            target = step.before[step.effects.jumps_to]
            origins = (values.steps.get(atom.address) for atom, _ in target.terms)
            moves = (move for origin in origins if origin for move in origin.moved)
            slot = next((where for where, what in moves if what == target), None)
        if slot is None or slot.terms != IMAGE_BASE.terms or not self._is_table(slot.constant):
            return None
        return self._slots.get(slot.constant)

    def _is_table(self, address: int) -> bool:
        # Any other pointer to a function may have changed since the program was loaded.
        tables = (one for one in self._elf.sections if one.name.startswith(".got"))
        return any(0 <= address - table.address < table.size for table in tables)

    @cached_property
    def _slots(self) -> dict[int, int | str]:
        """What the loader puts in each slot of the table."""
        symbols, names = self._rows(".dynsym", _SYMBOL), bytes(self._elf.section(".dynstr") or b"")
        slots: dict[int, int | str] = {}
        for table in (".rela.dyn", ".rela.plt"):
            for slot, kind, number, addend in self._rows(table, _RELOCATION):
                if kind in _RELATIVE:
                    slots[slot] = addend
                elif 0 < number < len(symbols):
                    name, section, address = symbols[number]
                    imported = names[name : names.find(b"\0", name)].decode(errors="replace")
                    slots[slot] = address if section else imported
        return slots

    def _rows(self, section: str, row: struct.Struct) -> list[tuple[int, ...]]:
        data = self._elf.section(section) or b""
        return list(row.iter_unpack(data[: len(data) - len(data) % row.size]))
