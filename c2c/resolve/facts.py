"""What debug info says about the values in one function."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from structprof.c2c.resolve.paths import walk
from structprof.c2c.resolve.roots import Root
from structprof.layout.code.functions import Function, Variable
from structprof.layout.code.places import CFA, Place, PlaceKind
from structprof.layout.machine.symbolic import FRAME_BASE, Atom, Linear
from structprof.layout.machine.values import Step, Values
from structprof.layout.model import POINTERS, Type, underlying


class Fact(NamedTuple):
    """An object of a known type starts at `start`."""

    start: Linear
    root: Root
    extent: range | None = None  # the only bytes of it that are there
    is_pointed_to: bool = True  # so it may be one of an array


def pointed_to(pointer: Type | None, value: Linear, name: str) -> Fact | None:
    if pointer is None or underlying(pointer).kind not in POINTERS or not value.terms:
        return None
    target = underlying(pointer).target
    return Fact(value, Root(target, f"*{name}")) if underlying(target).size is not None else None


class Facts:
    def __init__(self, values: Values, function: Function | None) -> None:
        self._values = values
        self._places = [
            (variable, place)
            for variable in (function.variables if function else ())
            for place in variable.places
            if place.register == CFA or place.register in values.graph.machine.registers
        ]
        self._starts = np.array([place.start for _, place in self._places], np.uint64)
        self._ends = np.array([place.end for _, place in self._places], np.uint64)
        self._by_atom: dict[Atom, list[tuple[int, Fact]]] = defaultdict(list)
        self._moves: dict[Atom, list[tuple[int, Linear, Linear]]] = defaultdict(list)
        self._index()

    def at(self, step: Step) -> Iterator[Fact]:
        """From the variables that have a place at this instruction."""
        pc = np.uint64(step.instruction.address)
        for number in np.flatnonzero((self._starts <= pc) & (pc < self._ends)):
            if fact := _fact(*self._places[number], step, self._values):
                yield fact

    def elsewhere(self, atom: Atom, pc: int) -> Iterator[Fact]:
        """From variables that held the same value on the way to `pc`.

        One on another path proves nothing: that path may have cast the value to another type.
        """
        return (fact for at, fact in self._by_atom[atom] if self._values.goes_with(at, pc))

    def moves(self, atom: Atom, pc: int) -> Iterator[tuple[int, Linear, Linear]]:
        """Each load or store of the value on the way to `pc`: its pc, address and value."""
        return (move for move in self._moves[atom] if self._values.goes_with(move[0], pc))

    def _index(self) -> None:
        uses: dict[int | None, list[int]] = defaultdict(list)
        for pc, step in sorted(self._values.steps.items()):
            for register in _registers_read(step):
                uses[register].append(pc)
            for where, what in step.moved:
                for atom, _ in what.terms:
                    self._moves[atom].append((pc, where, what))
        for variable, place in self._places:
            if place.kind is not PlaceKind.VALUE:
                continue
            # A place may be claimed before the register is set; a use of the register is safe.
            pcs = uses[place.register]
            pcs = pcs[(first := bisect_left(pcs, place.start)) : first + 1]
            if variable.is_parameter and not variable.inline_depth:
                pcs.append(self._values.graph.entry)
            for pc in pcs:
                found = self._values.steps.get(pc) if place.start <= pc < place.end else None
                if found and (fact := _fact(variable, place, found, self._values)):
                    for atom, _ in fact.start.terms:
                        self._by_atom[atom].append((pc, fact))


def _registers_read(step: Step) -> set[int]:
    effects = step.effects
    sums = [parts for _, parts in effects.assigns]
    if effects.memory and effects.memory.address:
        sums.append(effects.memory.address)
    return {one for parts in sums for one in parts.registers} | {one for one, _ in effects.stores}


def _fact(variable: Variable, place: Place, step: Step, values: Values) -> Fact | None:
    assert place.register is not None
    base = FRAME_BASE if place.register == CFA else step.before[place.register]
    value = base.shifted(place.offset)
    if place.kind is PlaceKind.MEMORY:
        size = place.piece_size or variable.type.size or 0
        extent = range(place.piece_offset, place.piece_offset + size)
        root = Root(variable.type, variable.name)
        # After `long n = p->count`, gcc may say that n lives in *p.
        if not root.is_record and not values.is_on_stack(value):
            return None
        return Fact(value.shifted(-place.piece_offset), root, extent, is_pointed_to=False)
    # The register may hold a pointer inside the variable, as with a slice or a `unique_ptr`.
    parts = walk(variable.type, place.piece_offset)
    if not parts or parts[-1].offset != place.piece_offset:
        return None
    return pointed_to(parts[-1].type, value, variable.name)
