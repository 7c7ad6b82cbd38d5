"""Which accesses a tick at one instruction reveals, and how to compute their addresses.

A tick lands just after the slow instruction, whose registers may be gone by then. So the
instructions that certainly ran before the tick, and those that certainly follow, are run on
symbols, and each address is solved from what the registers and memory hold at the tick.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from structprof.c2c.perfdata.ticks import Flag, Outcome
from structprof.c2c.record.ticks.solver import Solver
from structprof.c2c.record.ticks.steps import Action, Step, failing
from structprof.layout.machine.graph import Block, Graph
from structprof.layout.machine.instruction import Flow, Operand, Outline, Sum
from structprof.layout.machine.symbolic import Atom, Linear, Origin, State, evaluate, execute

# How many instructions after the slow one a tick may land.
SKID = 3
_BEHIND, _AHEAD = 16, 8
_MOST_ACCESSES = 6


class _Access(NamedTuple):
    instruction: int
    distance: int  # in instructions: -1 has just run, 0 is about to
    operand: Operand
    address: Linear | None
    base: Linear | None
    own_stack: bool


def plan(graph: Graph, ip: int, stack_registers: set[int]) -> list[Step]:
    """The steps for a tick at `ip`. The first ACCESS among them is the one to charge."""
    found = graph.find(ip)
    if found is None:
        return [failing(Outcome.NO_CODE)]
    behind = list(islice(_behind(graph, *found), _BEHIND))[::-1]
    ahead = list(islice(_ahead(*found), _AHEAD))
    solver, accesses = _run(graph, behind, ahead, stack_registers)
    slow = _slowest([one for one in accesses if -SKID <= one.distance < 0])
    if slow is None:
        slow = _slowest(_loop_tail(graph, *found, accesses))
    nearest = sorted(accesses, key=lambda one: abs(one.distance), reverse=True)
    others = {one.instruction: one for one in nearest if not one.own_stack}
    first = failing(Outcome.NO_ACCESS)
    if slow is not None:
        first = _step(solver, slow, ip)
        others.pop(slow.instruction, None)
    steps = (_step(solver, one, ip) for one in reversed(others.values()))
    rest = list(islice((step for step in steps if step.first is not None), _MOST_ACCESSES - 1))
    return [*solver.steps, first, *rest]


def _behind(graph: Graph, block: Block, place: int) -> Iterator[Outline]:
    """What ran before, latest first, as far as there is only one way."""
    while True:
        for instruction in reversed(block.instructions[:place]):
            if instruction.flow is Flow.CALL:
                return
            yield instruction
        if len(block.predecessors) != 1 or block.start == graph.entry:
            return
        block = block.predecessors[0]
        place = len(block.instructions)


def _ahead(block: Block, place: int) -> Iterator[Outline]:
    while True:
        for instruction in block.instructions[place:]:
            yield instruction
            if instruction.flow in (Flow.CALL, Flow.BRANCH):
                return
        if not block.successors:
            return
        block, place = block.successors[0], 0


def _run(
    graph: Graph, behind: list[Outline], ahead: list[Outline], stack_registers: set[int]
) -> tuple[Solver, list[_Access]]:
    registers = graph.machine.registers
    state: State = {one: Linear.of(Atom(Origin.ENTRY, detail=one)) for one in registers}
    solver = Solver()
    accesses = []
    for distance, instruction in enumerate(behind + ahead, -len(behind)):
        if distance == 0:
            for location, value in state.items():  # registers come first
                if isinstance(location, int):
                    solver.give(value, location)
                else:
                    solver.give_memory(location, value)
        effects = graph.effects(instruction)
        parts = effects.memory.address if effects.memory else None
        base = None if parts is None or parts.base is None else evaluate(state, Sum(parts.base))
        followed = set(state)
        # A loop can run an instruction twice, so its results go by distance, not by address.
        address = execute(state, distance, effects, lambda _: True)
        if effects.memory is None:
            continue
        own_stack = parts is not None and parts.base in stack_registers
        accesses.append(
            _Access(instruction.address, distance, effects.memory, address, base, own_stack)
        )
        if distance >= 0 and address is not None:
            for register, offset in effects.loads:
                if address.shifted(offset) not in followed:
                    solver.give_memory(address.shifted(offset), state[register])
    return solver, accesses


def _loop_tail(graph: Graph, block: Block, place: int, accesses: list[_Access]) -> list[_Access]:
    """At the top of a one-block loop, the accesses at its bottom whose address never changes.

    They probably just ran, and they will run, so their address is right either way.
    """
    if place >= SKID or block not in block.predecessors:
        return []
    changing = {register for one in block.instructions for register in graph.effects(one).written}
    tail = {one.address for one in block.instructions[place - SKID :]}
    return [
        one
        for one in accesses
        if one.instruction in tail
        and one.operand.address is not None
        and changing.isdisjoint(one.operand.address.registers)
    ]


def _slowest(candidates: list[_Access]) -> _Access | None:
    return max(
        candidates,
        key=lambda one: (one.operand.locked, not one.own_stack, one.distance),
        default=None,
    )


def _step(solver: Solver, access: _Access, ip: int) -> Step:
    operand = access.operand
    flags = (
        Flag.READS * operand.reads
        | Flag.WRITES * operand.writes
        | Flag.LOCKED * operand.locked
        | Flag.OWN_STACK * access.own_stack
    )
    return Step(
        Action.ACCESS,
        solver.formula(access.address),
        solver.formula(access.base),
        ip_offset=access.instruction - ip,
        width=operand.width,
        flags=Flag(flags),
        failure=Outcome.THREAD_LOCAL if operand.thread_local else Outcome.OVERWRITTEN,
    )
