"""Running instructions on symbols instead of numbers."""

from collections.abc import Callable, Hashable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from structprof.layout.machine.instruction import IMAGE, Effects, Extend, Sum, signed

# Longer sums are hashes and counters, not addresses.
MOST_TERMS = 4


class Origin(Enum):
    IMAGE = auto()  # the load bias
    FRAME = auto()  # the canonical frame address
    ENTRY = auto()  # what a register held at the start
    RESULT = auto()  # what an instruction left in a register
    MERGE = auto()  # what a register or slot holds where paths meet
    EXTENDED = auto()  # the low half of another value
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
FRAME_BASE = Linear.of(Atom(Origin.FRAME))

# A register, or the address of an 8-byte slot of memory.
Location = int | Linear
State = dict[Location, Linear]


def evaluate(state: State, parts: Sum) -> Linear:
    value = Linear(constant=parts.offset)
    if parts.base is not None:
        value = (IMAGE_BASE if parts.base == IMAGE else state[parts.base]).shifted(parts.offset)
    if parts.indexed is None:
        return value
    index = state[parts.indexed]
    if parts.extend is not Extend.NONE:
        index = Linear.of(Atom(Origin.EXTENDED, detail=(index, parts.extend)))
    return value.plus(index, parts.scale)


def execute(
    state: State, address: int, effects: Effects, is_slot: Callable[[Linear], bool]
) -> Linear | None:
    """Advance `state` over one instruction, and return the address of its memory operand.

    Memory is followed only where `is_slot` says so. Slots are taken not to alias.
    """
    changes: State = {}
    for register, parts in effects.assigns:
        value = evaluate(state, parts)
        if len(value.terms) <= MOST_TERMS:
            changes[register] = value
    for register in effects.written - changes.keys():
        changes[register] = Linear.of(Atom(Origin.RESULT, address, register))
    memory = effects.memory
    target = evaluate(state, memory.address) if memory and memory.address else None
    if memory and target is not None and is_slot(target):
        if memory.writes:
            for offset in range(-(target.constant % 8), memory.width, 8):
                state.pop(target.shifted(offset), None)
        for register, offset in effects.stores:
            state[target.shifted(offset)] = state[register]
        for register, offset in effects.loads:
            changes[register] = state.setdefault(target.shifted(offset), changes[register])
    state.update(changes)
    return target
