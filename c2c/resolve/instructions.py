"""Evidence from the instruction: the type of the pointer that it goes through."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from structprof.c2c.resolve.images import CodeAddress
from structprof.c2c.resolve.pointers import AmbiguousError, Pointers, Target, outermost
from structprof.layout.code.functions import Function
from structprof.layout.code.program import Program
from structprof.layout.machine.calls import Calls
from structprof.layout.machine.graph import Graph
from structprof.layout.machine.instruction import Flow, Operand, Sum
from structprof.layout.machine.symbolic import Atom, Linear, Origin, evaluate
from structprof.layout.machine.values import Step, Values

_FUNCTIONS_KEPT = 256
_MADE_HERE = (Origin.RESULT, Origin.MERGE, Origin.EXTENDED)

NO_VARIABLE = "no variable in the debug info holds the pointer"
AMBIGUOUS = "the pointer is cast between types that do not fit together"


class Typing(NamedTuple):
    operand: Operand | None = None
    target: Target | None = None
    base_offset: int | None = None  # of the instruction's base register, in the object
    from_argument: bool = False  # so its callers may know more
    why_not: str = ""


class Instructions:
    def __init__(self) -> None:
        self._pointers = lru_cache(_FUNCTIONS_KEPT)(self._analyse)
        self._calls: dict[Program, Calls] = {}

    def typing(self, code: CodeAddress, callers: Sequence[CodeAddress] = ()) -> Typing:
        """`callers` are return addresses. The outermost object that any of them knows wins."""
        if code.program is None:
            return Typing(why_not=code.why_missing)
        pointers = self._pointers_at(code.program, code.address)
        step = pointers.values.steps.get(code.address) if pointers else None
        if pointers is None or step is None or step.effects.memory is None:
            return Typing(why_not=f"{code.binary}: the instruction cannot be decoded")
        operand = step.effects.memory
        if step.address is None or operand.address is None:
            return Typing(operand, why_not="thread-local or gathered memory")
        typing = Typing(operand, from_argument=_is_from_argument(pointers, step.address))
        base = evaluate(step.before, Sum(operand.address.base))
        try:
            found = self._targets(code.program, pointers, step, step.address, base, callers)
            target = outermost(list(found))
        except AmbiguousError:
            return typing._replace(why_not=AMBIGUOUS)
        if target is not None:
            return typing._replace(target=target, base_offset=found[target])
        has_types = code.program.has_debug_info
        return typing._replace(
            why_not=NO_VARIABLE if has_types else f"{code.binary}: {code.program.lacks}"
        )

    def _targets(
        self,
        program: Program,
        pointers: Pointers,
        step: Step,
        address: Linear,
        base: Linear,
        callers: Sequence[CodeAddress],
    ) -> dict[Target, int | None]:
        """What the function and its callers take the address for, each with the base's offset."""
        found: dict[Target, int | None] = {}
        if target := pointers.locate(address, step.instruction.address):
            inside = None if target.start is None else base.plus(target.start, -1)
            found[target] = None if inside is None or inside.terms else inside.constant
        if not callers or not _is_from_argument(pointers, address):
            return found
        caller = callers[0].program
        outer = caller and self._pointers_at(caller, callers[0].address - 1)
        call = outer and _call_before(outer.values, callers[0].address)
        if caller and outer and call:
            # After a tail call, the return address belongs to a call with other arguments.
            callee, entry = self._callee(caller, outer.values, call), pointers.values.graph.entry
            names = program.symbols.function_names(entry)
            by_name = callee in names or caller.imported_by(call.instruction) in names
            if by_name or (caller is program and callee == entry):
                address, base = _as_passed(address, call), _as_passed(base, call)
                found |= self._targets(caller, outer, call, address, base, callers[1:])
        return found

    def _callee(self, program: Program, values: Values, call: Step) -> int | str | None:
        if program not in self._calls:
            self._calls[program] = Calls(program.elf, values.graph.machine)
        return self._calls[program].callee(values, call)

    def _pointers_at(self, program: Program, pc: int) -> Pointers | None:
        if function := program.function_at(pc):
            return self._pointers(program, tuple(function.ranges))
        piece = program.function_range(pc)
        return self._pointers(program, (piece,)) if piece else None

    def _analyse(self, program: Program, ranges: tuple[tuple[int, int], ...]) -> Pointers | None:
        machine = program.machine
        if machine is None:
            return None

        def frame_at(pc: int) -> tuple[int, int] | None:
            rule = program.unwind_rule(pc)
            return rule and (rule.cfa_register, rule.cfa_offset)

        def callee_of(call: Step) -> Function | None:
            callee = self._callee(program, values, call)
            return _own_function(program, callee) if isinstance(callee, int) else None

        entry = ranges[0][0]
        values = Values(Graph(machine, program.elf.read, entry, ranges), frame_at)
        return Pointers(program, _own_function(program, entry), values, callee_of)


def _own_function(program: Program, entry: int) -> Function | None:
    """None too where the linker folded several into one, whose types may be any of theirs."""
    function = program.function_at(entry)
    return function if function and function.entry == entry and not function.is_folded else None


def _call_before(values: Values, return_address: int) -> Step | None:
    found = values.graph.find_before(return_address)
    call = found[0].instructions[found[1]] if found else None
    if call is None or call.flow is not Flow.CALL or call.end != return_address:
        return None
    return values.steps.get(call.address)


def _is_from_argument(pointers: Pointers, address: Linear) -> bool:
    arguments = pointers.values.graph.machine.arguments
    passed = [
        factor
        for atom, factor in address.terms
        if atom.origin is Origin.ENTRY and atom.detail in arguments
    ]
    local = [factor for atom, factor in address.terms if atom.origin in _MADE_HERE]
    return 1 in passed and len(passed) + len(local) == len(address.terms)


def _as_passed(value: Linear, call: Step) -> Linear:
    """A callee's value in its caller's terms. What the callee made itself is an unknown index."""
    return value.replacing(
        {
            atom: call.before[atom.detail]
            if atom.origin is Origin.ENTRY and isinstance(atom.detail, int)
            else Linear.of(Atom(Origin.KNOWN, detail=atom))
            for atom, _ in value.terms
        }
    )
