"""What each register holds at each instruction of a function, over all paths to it."""

import heapq
from collections.abc import Callable, Iterator
from typing import NamedTuple

from structprof.layout.machine.dominance import Dominance
from structprof.layout.machine.graph import Block, Graph
from structprof.layout.machine.instruction import Effects, Flow, Outline
from structprof.layout.machine.linkage import Linkage
from structprof.layout.machine.symbolic import (
    FRAME_BASE,
    IMAGE_BASE,
    Atom,
    Linear,
    Location,
    Origin,
    State,
    execute,
)

# Values settle in a few rounds. This only bounds the time on code that no compiler wrote.
_MOST_ROUNDS = 60
# How far past a pointer into the stack a callee is taken to write.
_LARGEST_LOCAL = 128


class Step(NamedTuple):
    instruction: Outline
    effects: Effects
    before: State  # registers only
    address: Linear | None  # of the memory operand
    moved: list[tuple[Linear, Linear]]  # each whole register loaded or stored: where, and what


class Input(NamedTuple):
    """One of several values that a register or slot may get."""

    value: Linear
    pc: int  # the last instruction that has it
    comes_round: bool = False  # from an earlier round of a loop


class Values:
    """Numbers a function's values, as static single assignment does.

    Two registers with equal `Linear`s hold the same value, however it travelled: through copies,
    arithmetic or spills to the stack.
    """

    def __init__(
        self, graph: Graph, frame_at: Callable[[int], tuple[int, int] | None], linkage: Linkage
    ) -> None:
        """`frame_at` gives the register and offset that make the frame address at a pc."""
        self.graph = graph
        self.dominance = Dominance(graph)
        self._frame_at = frame_at
        self._linkage = linkage
        self._machine = graph.machine
        self._entries: dict[Block, State] = {}
        self._exits: dict[Block, State] = {}
        self._merged: dict[Block, set[Location]] = {block: set() for block in graph.blocks}
        # Only an explicit realignment gives the stack pointer a value of its own.
        self._frames = {FRAME_BASE.terms} | {
            Linear.of(Atom(Origin.RESULT, one.address, self._machine.stack_pointer)).terms
            for block in graph.blocks
            for one in block.instructions
            if self._machine.stack_pointer in graph.effects(one).written
        }
        self.steps = {step.instruction.address: step for step in self._solve()}

    def is_on_stack(self, address: Linear) -> bool:
        return address.terms in self._frames

    def inputs(self, atom: Atom) -> list[Input]:
        """What paths bring to a merge, or what a conditional move chooses from.

        Nothing for another atom, or if not every way in is known.
        """
        step = self.steps.get(atom.address)
        if step and atom.origin is Origin.RESULT:
            return [Input(step.before[one], atom.address) for one in step.effects.selects]
        found = self.graph.find(atom.address) if atom.origin is Origin.MERGE else None
        if found is None or found[0] in self.dominance.open:
            return []
        block, location = found[0], atom.detail
        assert isinstance(location, int | Linear)
        sources = [one.instructions[-1].address for one in block.predecessors]
        inputs = [
            Input(state[location], pc, self.dominance.leads_to(block.start, pc))
            for state, pc in zip(self._incoming(block), sources, strict=False)
        ]
        if block.start == self.graph.entry:
            inputs.append(Input(self._on_entry()[location], block.start))
        return inputs

    def _solve(self) -> Iterator[Step]:
        order = self.dominance.order()
        rank = {block: number for number, block in enumerate(order)}
        pending = list(range(len(order)))
        queued = set(pending)
        for _ in range(_MOST_ROUNDS * len(order) + 1):
            if not pending:
                for block in order:
                    yield from self._steps(block)
                return
            number = heapq.heappop(pending)
            queued.remove(number)
            if self._update(order[number]):
                for successor in {rank[block] for block in order[number].successors} - queued:
                    heapq.heappush(pending, successor)
                    queued.add(successor)

    def _update(self, block: Block) -> bool:
        """Run a block afresh, and say whether that changed what leaves it."""
        state = self._meet(block)
        if state == self._entries.get(block):
            return False
        self._entries[block] = dict(state)
        for instruction in block.instructions:
            self._execute(state, instruction)
        changed = state != self._exits.get(block)
        self._exits[block] = state
        return changed

    def _on_entry(self) -> State:
        state: State = {
            register: Linear.of(Atom(Origin.ENTRY, detail=register))
            for register in self._machine.registers
        }
        state[self._machine.stack_pointer] = FRAME_BASE.shifted(-self._machine.entry_depth)
        return state

    def _incoming(self, block: Block) -> list[State]:
        if block in self.dominance.open:
            return []
        states = [self._exits[other] for other in block.predecessors if other in self._exits]
        return [*states, self._on_entry()] if block.start == self.graph.entry else states

    def _meet(self, block: Block) -> State:
        incoming, merged = self._incoming(block), self._merged[block]
        if len(incoming) == 1 and not merged:
            return dict(incoming[0])
        if not incoming:
            merged.update(self._machine.registers)
        state: State = dict(incoming[0]) if incoming else {}
        for other in incoming[1:]:
            for location, _ in state.items() - other.items():
                merged.add(location)
                del state[location]
        for location in merged:
            if all(location in other for other in incoming):
                state[location] = Linear.of(Atom(Origin.MERGE, block.start, location))
            else:
                state.pop(location, None)
        # Where paths are unknown, the unwind table still knows the frame.
        anchors = {self._machine.stack_pointer, self._machine.frame_pointer}
        if merged & anchors and (frame := self._frame_at(block.start)) and frame[0] in anchors:
            state[frame[0]] = FRAME_BASE.shifted(-frame[1])
        return state

    def _execute(self, state: State, instruction: Outline) -> Linear | None:
        effects = self.graph.effects(instruction)
        if instruction.flow is Flow.CALL:
            return self._call(state, instruction.address, effects)
        address = execute(state, instruction.address, effects, self.is_on_stack)
        is_fixed = address is not None and address.terms == IMAGE_BASE.terms
        if address and is_fixed and (content := self._linkage.content(address)):
            for register in _receivers(effects)[:1]:
                loaded = Atom(Origin.RESULT, instruction.address, register)
                state[register] = state[register].replacing({loaded: content})
        return address

    def _call(self, state: State, pc: int, effects: Effects) -> Linear | None:
        result = self._machine.result
        if offset := self._linkage.described_offset(state[result]):
            state[result] = offset  # such a call keeps every other register
            return None
        passed = [state[register] for register in self._machine.arguments]
        for pointer in filter(self.is_on_stack, passed):
            _forget_locals(state, pointer)
        address = execute(state, pc, effects, self.is_on_stack)
        if variable := self._linkage.indexed_address(passed[0]):
            state[result] = variable
        return address

    def _steps(self, block: Block) -> Iterator[Step]:
        state = dict(self._entries[block])
        for instruction in block.instructions:
            effects = self.graph.effects(instruction)
            before: State = {register: state[register] for register in self._machine.registers}
            address = self._execute(state, instruction)
            moved = []
            if address is not None:
                moved += [(address.shifted(at), state[one]) for one, at in effects.loads]
                moved += [(address.shifted(at), before[one]) for one, at in effects.stores]
                if (sum_ := effects.adds) is not None:
                    moved.append((address, state[sum_].plus(before[sum_], -1)))
            yield Step(instruction, effects, before, address, moved)


def _receivers(effects: Effects) -> list[int]:
    return [register for register, _ in effects.loads] if effects.adds is None else [effects.adds]


def _forget_locals(state: State, pointer: Linear) -> None:
    """A callee may fill the variable, whose end is unknown. Saved arguments are no part of it."""
    state.pop(pointer, None)
    for slot in [one for one in state if isinstance(one, Linear) and one.terms == pointer.terms]:
        is_argument = any(atom.origin is Origin.ENTRY for atom, _ in state[slot].terms)
        if 0 < slot.constant - pointer.constant < _LARGEST_LOCAL and not is_argument:
            del state[slot]
