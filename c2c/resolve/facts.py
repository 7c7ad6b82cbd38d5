"""What debug info says about the values in one function."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from structprof.c2c.resolve.libraries import is_array_pointer
from structprof.c2c.resolve.paths import pointee, walk
from structprof.c2c.resolve.roots import Root
from structprof.layout.code.functions import Function, Variable
from structprof.layout.code.places import CFA, Place, PlaceKind
from structprof.layout.machine.instruction import Flow, Machine
from structprof.layout.machine.symbolic import FRAME_BASE, Atom, Linear, Origin
from structprof.layout.machine.values import Step, Values
from structprof.layout.model import POINTERS, RECORDS, Type, underlying


class Fact(NamedTuple):
    """An object of a known type starts at `start`."""

    start: Linear
    root: Root
    extent: range | None = None  # the only bytes of it that are there
    is_pointed_to: bool = True  # so it may be one of an array
    is_array: bool = False  # it certainly is


class Move(NamedTuple):
    """A load or store of a whole register."""

    pc: int
    address: Linear
    value: Linear


def pointed_to(holder: Type, offset: int, value: Linear, name: str) -> Fact | None:
    """What `value` points to, if it is the pointer at an offset in `holder`."""
    target = pointee(holder, offset) if value.terms else None
    if target is None:
        return None
    is_array = is_array_pointer(walk(holder, offset)[-1].members)
    return Fact(value, Root(target, f"*{name}"), is_array=is_array)


class Facts:
    def __init__(
        self,
        values: Values,
        function: Function | None,
        callee_of: Callable[[Step], Function | None],
    ) -> None:
        self.values = values
        self._callee_of = callee_of
        self._places = [
            (variable, place)
            for variable in (function.variables if function else ())
            for place in variable.places
            if place.register == CFA or place.register in values.graph.machine.registers
        ]
        self._starts = np.array([place.start for _, place in self._places], np.uint64)
        self._ends = np.array([place.end for _, place in self._places], np.uint64)
        self._claims: dict[Atom, list[tuple[Step, Variable, Place]]] = defaultdict(list)
        self._calls: dict[Atom, list[tuple[Step, int]]] = defaultdict(list)
        self.moves: dict[Atom, list[Move]] = defaultdict(list)
        self._index_places(self._index_steps())

    def at(self, step: Step, value: Linear) -> Iterator[Fact]:
        """From the variables that have a place at this instruction, and a part in the value."""
        for variable, place in self._placed_at(step):
            shares = not _base(place, step).terms.isdisjoint(value.terms)
            if shares and (fact := self._fact(step, variable, place)):
                yield fact

    def through(self, move: Move) -> Iterator[Fact]:
        """From the variables that DWARF says are reached through the pointer that is moved."""
        step = self.values.steps[move.pc]
        for variable, place in self._placed_at(step):
            slot = _base(place, step).shifted(place.offset)
            if place.kind is PlaceKind.INDIRECT and slot == move.address:
                yield _stored(move.value.shifted(place.beyond), variable, place)

    def anywhere(self, atom: Atom, is_wanted: Callable[[int], bool]) -> Iterator[Fact]:
        """From the variables and callees that get the value, at the instructions wanted."""
        for step, variable, place in self._claims.get(atom, ()):
            if is_wanted(step.instruction.address) and (fact := self._fact(step, variable, place)):
                yield fact
        for step, register in self._calls.get(atom, ()):
            callee = self._callee_of(step) if is_wanted(step.instruction.address) else None
            taken = _parameters(callee, self.values.graph.machine).get(register) if callee else None
            fact = taken and pointed_to(taken.type, 0, step.before[register], taken.name)
            if fact and fact.root.is_record:  # anything may be passed as bytes
                yield fact

    def returner(self, atom: Atom) -> Function | None:
        """The function that returned the value, and nothing beside it."""
        step = self.values.steps.get(atom.address)
        is_result = (atom.origin, atom.detail) == (Origin.RESULT, self.values.graph.machine.result)
        if not is_result or step is None or step.instruction.flow is not Flow.CALL:
            return None
        callee = self._callee_of(step)
        return callee if callee and callee.returns.size == 8 else None

    def _placed_at(self, step: Step) -> Iterator[tuple[Variable, Place]]:
        pc = np.uint64(step.instruction.address)
        return map(
            self._places.__getitem__, np.flatnonzero((self._starts <= pc) & (pc < self._ends))
        )

    def _fact(self, step: Step, variable: Variable, place: Place) -> Fact | None:
        value = _base(place, step).shifted(place.offset)
        if place.kind is PlaceKind.INDIRECT:
            return None
        if place.kind is PlaceKind.VALUE:
            # The register may hold a pointer inside the variable, as with a slice.
            return pointed_to(variable.type, place.piece_offset, value, variable.name)
        fact = _stored(value, variable, place)
        # After `long n = p->count`, gcc may say that n lives in *p.
        return fact if self.values.is_on_stack(value) or fact.root.is_record else None

    def _index_steps(self) -> dict[int | None, list[int]]:
        """Also gives the instructions that read each register."""
        uses: dict[int | None, list[int]] = defaultdict(list)
        for pc, step in sorted(self.values.steps.items()):
            for register in _registers_read(step):
                uses[register].append(pc)
            for where, what in step.moved:
                for atom, _ in what.terms:
                    self.moves[atom].append(Move(pc, where, what))
            if step.instruction.flow is Flow.CALL:
                for register in self.values.graph.machine.arguments:
                    for atom, _ in step.before[register].terms:
                        self._calls[atom].append((step, register))
        return uses

    def _index_places(self, uses: dict[int | None, list[int]]) -> None:
        for variable, place in self._places:
            if place.kind is not PlaceKind.VALUE:
                continue
            # A place may be claimed before the register is set; a use of the register is safe.
            pcs = uses[place.register]
            pcs = pcs[(first := bisect_left(pcs, place.start)) : first + 1]
            if variable.is_parameter and not variable.inline_depth:
                pcs.append(self.values.graph.entry)
            pcs = [pc for pc in pcs if place.start <= pc < place.end]
            if len(variable.places) > 1:  # each entry of a location list is exact
                pcs.append(place.start)
            for step in filter(None, map(self.values.steps.get, set(pcs))):
                for atom, _ in _base(place, step).terms:
                    self._claims[atom].append((step, variable, place))


def _base(place: Place, step: Step) -> Linear:
    assert place.register is not None
    return FRAME_BASE if place.register == CFA else step.before[place.register]


def _stored(address: Linear, variable: Variable, place: Place) -> Fact:
    size = place.piece_size or variable.type.size or 0
    extent = range(place.piece_offset, place.piece_offset + size)
    root = Root(variable.type, variable.name)
    return Fact(address.shifted(-place.piece_offset), root, extent, is_pointed_to=False)


def _registers_read(step: Step) -> set[int]:
    effects = step.effects
    sums = [parts for _, parts in effects.assigns]
    if effects.memory and effects.memory.address:
        sums.append(effects.memory.address)
    return {one for parts in sums for one in parts.registers} | {one for one, _ in effects.stores}


def _parameters(callee: Function, machine: Machine) -> dict[int, Variable]:
    """By the register that passes each."""
    passed = {
        place.register: one
        for one in callee.parameters
        for place in one.places
        if place.start <= callee.entry < place.end and place.register is not None
        if (place.kind, place.offset, place.piece_offset) == (PlaceKind.VALUE, 0, 0)
    }
    if passed or underlying(callee.returns).kind in RECORDS:
        return passed
    # Unoptimised code names only the slots that it saves them in, but keeps to the ABI.
    for one, register in zip(callee.parameters, machine.arguments, strict=False):
        if not one.places or underlying(one.type).kind not in POINTERS:
            break
        passed[register] = one
    return passed
