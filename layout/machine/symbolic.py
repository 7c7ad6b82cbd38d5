"""Running instructions on symbols instead of numbers."""

from collections.abc import Callable, Hashable, Mapping
from enum import IntEnum, auto
from typing import NamedTuple

from structprof.layout.machine.instruction import (
    IMAGE,
    THREAD,
    Effects,
    Extend,
    Operand,
    Sum,
    signed,
)

# Longer sums are hashes and counters, not addresses.
MOST_TERMS = 4


class Origin(IntEnum):
    IMAGE = auto()  # the load bias
    THREAD = auto()  # the thread pointer
    FRAME = auto()  # the canonical frame address
    ENTRY = auto()  # what a register held at the start
    RESULT = auto()  # what an instruction left in a register
    MERGE = auto()  # what a register or slot holds where paths meet
    EXTENDED = auto()  # the low half of another value
    NARROWED = auto()  # a smaller part of another value
    KNOWN = auto()  # a number that a sample supplies


class Atom(NamedTuple):
    """A value that is no sum of others."""

    origin: Origin
    address: int = 0
    detail: Hashable = None


class Linear(NamedTuple):
    """A constant plus multiples of atoms."""

    terms: frozenset[tuple[Atom, int]] = frozenset()
    constant: int = 0

    @staticmethod
    def of(atom: Atom) -> "Linear":
        return Linear(frozenset({(atom, 1)}))

    def shifted(self, offset: int) -> "Linear":
        return Linear(self.terms, signed(self.constant + offset)) if offset else self

    def plus(self, other: "Linear", times: int = 1) -> "Linear":
        if not other.terms:
            return self.shifted(other.constant * times)
        terms = dict(self.terms)
        for atom, factor in other.terms:
            terms[atom] = signed(terms.get(atom, 0) + factor * times)
        kept = frozenset(term for term in terms.items() if term[1])
        return Linear(kept, signed(self.constant + other.constant * times))

    def replacing(self, values: Mapping[Atom, "Linear"]) -> "Linear":
        result = self
        for atom, factor in self.terms:
            if atom in values:
                result = result.plus(Linear.of(atom), -factor).plus(values[atom], factor)
        return result


IMAGE_BASE = Linear.of(Atom(Origin.IMAGE))
THREAD_BASE = Linear.of(Atom(Origin.THREAD))
FRAME_BASE = Linear.of(Atom(Origin.FRAME))
_PSEUDO_REGISTERS = {IMAGE: IMAGE_BASE, THREAD: THREAD_BASE}

# A register, or the address of an 8-byte slot of memory.
Location = int | Linear
State = dict[Location, Linear]


def evaluate(state: State, parts: Sum) -> Linear:
    value = Linear(constant=parts.offset)
    if parts.base is not None:
        value = (_PSEUDO_REGISTERS.get(parts.base) or state[parts.base]).shifted(parts.offset)
    if parts.indexed is None:
        return value
    index = state[parts.indexed]
    is_small = not index.terms and 0 <= index.constant < 1 << 7
    if parts.extend is not Extend.NONE and not is_small:
        origin = Origin.NARROWED if parts.extend is Extend.SIGNED_NARROW else Origin.EXTENDED
        index = Linear.of(Atom(origin, detail=(index, parts.extend)))
    return value.plus(index, parts.scale)


def address_of(state: State, memory: Operand) -> Linear | None:
    if memory.is_thread_local and memory.in_segment:
        return THREAD_BASE.plus(evaluate(state, memory.in_segment))
    return evaluate(state, memory.address) if memory.address else None


def execute(
    state: State, address: int, effects: Effects, is_slot: Callable[[Linear], bool]
) -> Linear | None:
    """Advance `state` over one instruction, and return the address of its memory operand.

    Memory is followed only where `is_slot` says so. Slots are taken not to alias.
    """
    changes: State = {}
    for register, parts in effects.assigns:
        value = _assigned(state, parts)
        if value is not None and len(value.terms) <= MOST_TERMS:
            changes[register] = value
    added = () if effects.adds is None or effects.adds in changes else (effects.adds,)
    for register in effects.written - changes.keys():
        changes[register] = Linear.of(Atom(Origin.RESULT, address, register))
    memory = effects.memory
    target = address_of(state, memory) if memory else None
    if memory and target is not None and is_slot(target):
        if memory.writes:
            for offset in range(-(target.constant % 8), memory.width, 8):
                state.pop(target.shifted(offset), None)
        for register, offset in effects.stores:
            state[target.shifted(offset)] = state[register]
        for register, offset in (*effects.loads, *((one, 0) for one in added)):
            changes[register] = state.setdefault(target.shifted(offset), changes[register])
    for register in added:
        value = state[register].plus(changes[register])
        is_short = len(value.terms) <= MOST_TERMS
        changes[register] = value if is_short else Linear.of(Atom(Origin.RESULT, address))
    state.update(changes)
    return target


def _assigned(state: State, parts: Sum) -> Linear | None:
    """None for a product of two unknowns."""
    if parts.times is None or parts.indexed is None:
        return evaluate(state, parts)
    for index, size in ((parts.indexed, parts.times), (parts.times, parts.indexed)):
        terms, constant = state[size]
        if not terms and 0 <= constant < 1 << 31:
            return evaluate(state, parts._replace(indexed=index, scale=parts.scale * constant))
    return None
