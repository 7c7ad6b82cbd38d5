"""What each register holds at each instruction of a function, over all paths to it."""

import heapq
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import networkx as nx

from structprof.layout.machine.graph import Block, Graph
from structprof.layout.machine.instruction import Effects, Flow, Outline
from structprof.layout.machine.symbolic import (
    FRAME_BASE,
    Atom,
    Linear,
    Location,
    Origin,
    State,
    execute,
)

# Values settle in a few rounds. This only bounds the time on code that no compiler wrote.
_MOST_ROUNDS = 60
_OUTSIDE = -1


class Step(NamedTuple):
    instruction: Outline
    effects: Effects
    before: State  # registers only
    address: Linear | None  # of the memory operand
    moved: list[tuple[Linear, Linear]]  # each whole register loaded or stored: where, and what


class Values:
    """Numbers a function's values, as static single assignment does.

    Two registers with equal `Linear`s hold the same value, however it travelled: through copies,
    arithmetic or spills to the stack.
    """

    def __init__(self, graph: Graph, frame_at: Callable[[int], tuple[int, int] | None]) -> None:
        """`frame_at` gives the register and offset that make the frame address at a pc."""
        self.graph = graph
        self._frame_at = frame_at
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

    def inputs(self, merge: Atom) -> list[tuple[Linear, int]] | None:
        """The values that meet in a MERGE atom, each with the instruction it comes from.

        None if not every way in is known.
        """
        found, location = self.graph.find(merge.address), merge.detail
        if found is None or not isinstance(location, int | Linear):
            return None
        block = found[0]
        states = self._incoming(block)
        sources = [one.instructions[-1].address for one in block.predecessors if one in self._exits]
        if not states or any(location not in state for state in states):
            return None
        pairs = zip(states, [*sources, self.graph.entry], strict=False)
        return [(state[location], source) for state, source in pairs]

    def goes_with(self, other: int, address: int) -> bool:
        """Whether the instruction at `other` has run, or is about to, when `address` is reached."""
        first, second = self.graph.find(other), self.graph.find(address)
        if first is None or second is None:
            return False
        start = second[0].start
        while start not in (first[0].start, _OUTSIDE):
            start = self._dominators.get(start, _OUTSIDE)
        return start != _OUTSIDE

    @cached_property
    def _flow(self) -> "nx.DiGraph[int]":
        flow: nx.DiGraph[int] = nx.DiGraph()
        flow.add_node(_OUTSIDE)
        for block in self.graph.blocks:
            flow.add_edges_from((block.start, successor.start) for successor in block.successors)
            if block.start == self.graph.entry or not block.predecessors:
                flow.add_edge(_OUTSIDE, block.start)
        return flow

    @cached_property
    def _dominators(self) -> dict[int, int]:
        return dict(nx.immediate_dominators(self._flow, _OUTSIDE))

    def _solve(self) -> Iterator[Step]:
        by_start = {block.start: block for block in self.graph.blocks}
        finished = list(nx.dfs_postorder_nodes(self._flow, _OUTSIDE))[:-1]
        order = [by_start[start] for start in reversed(finished)]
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

    def _incoming(self, block: Block) -> list[State]:
        states = [self._exits[other] for other in block.predecessors if other in self._exits]
        if block.start == self.graph.entry:
            start: State = {
                register: Linear.of(Atom(Origin.ENTRY, detail=register))
                for register in self._machine.registers
            }
            start[self._machine.stack_pointer] = FRAME_BASE.shifted(-self._machine.entry_depth)
            states.append(start)
        return states

    def _meet(self, block: Block) -> State:
        incoming, merged = self._incoming(block), self._merged[block]
        if len(incoming) == 1 and not merged:
            return dict(incoming[0])
        if not incoming:
            merged.update(self._machine.registers)
        state: State = {}
        for location, value in (incoming[0] if incoming else {}).items():
            if all(other.get(location) == value for other in incoming):
                state[location] = value
            elif all(location in other for other in incoming):
                merged.add(location)
        for location in merged:
            if all(location in other for other in incoming):
                state[location] = Linear.of(Atom(Origin.MERGE, block.start, location))
        # Where paths are unknown, or run through a call that never returns, the unwind table
        # still knows the frame.
        anchors = {self._machine.stack_pointer, self._machine.frame_pointer}
        if merged & anchors and (frame := self._frame_at(block.start)) and frame[0] in anchors:
            state[frame[0]] = FRAME_BASE.shifted(-frame[1])
        return state

    def _execute(self, state: State, instruction: Outline) -> Linear | None:
        if instruction.flow is Flow.CALL:
            for register in self._machine.arguments:  # the callee may write through these
                state.pop(state[register], None)
        effects = self.graph.effects(instruction)
        return execute(state, instruction.address, effects, self.is_on_stack)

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
            yield Step(instruction, effects, before, address, moved)
