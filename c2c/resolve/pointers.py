"""Which object and offset an address in one function stands for."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from math import gcd
from typing import NamedTuple

from structprof.c2c.resolve.facts import Fact, Facts, pointed_to
from structprof.c2c.resolve.fields import spell
from structprof.c2c.resolve.paths import UNBOUNDED, Part, room, walk
from structprof.c2c.resolve.roots import Fit, Root, fit
from structprof.layout.code.functions import Function
from structprof.layout.code.program import Program
from structprof.layout.machine.instruction import Flow
from structprof.layout.machine.symbolic import IMAGE_BASE, Atom, Linear, Origin
from structprof.layout.machine.values import Step, Values

# How many loads and merges a pointer is followed back through.
_DEEPEST = 8
# Stands for any whole number: the count of a loop's rounds.
_ROUNDS = Linear.of(Atom(Origin.KNOWN))


class Target(NamedTuple):
    root: Root
    offset: int  # where an index is unknown, it is taken to be 0
    start: Linear | None  # of the object, if that can be said
    is_exact: bool = True  # False if `offset` lacks the index of an array inside the object
    is_indexed: bool = False  # the object is one of an array


class AmbiguousError(Exception):
    """Debug info gives the address two types that do not fit together."""


class Pointers:
    def __init__(
        self,
        program: Program,
        function: Function | None,
        values: Values,
        callee_of: Callable[[Step], Function | None],
    ) -> None:
        self.values = values
        self._program = program
        self._callee_of = callee_of
        self._facts = Facts(values, function)
        self._followed: dict[tuple[Linear, int], Target | None] = {}
        self._is_fixed = program.is_fixed

    def locate(self, address: Linear, pc: int, depth: int = 0) -> Target | None:
        """What `address` points into at the instruction `pc`. May raise AmbiguousError."""
        step = self.values.steps[pc]
        near = _targets(address, self._facts.at(step))
        far = _targets(address, self._carried(address, pc, depth))
        try:
            target = outermost(near + far)
        except AmbiguousError:
            if not any(one.root.is_record for one in near):
                raise
            target = outermost(near)  # the variable in scope is what the source says here
        if target is None or not target.root.is_users:
            merged = self._through_merges(address, depth)
            return outermost([one for one in (target, merged) if one])
        return target

    def _follow(self, address: Linear, pc: int, depth: int) -> Target | None:
        """`locate` for a step on the way back, which may lead in a circle."""
        key = (address, pc)
        if key not in self._followed:
            if depth >= _DEEPEST or pc not in self.values.steps:
                return None
            self._followed[key] = None
            try:
                self._followed[key] = self.locate(address, pc, depth + 1)
            except AmbiguousError:
                return None
        return self._followed[key]

    def _carried(self, address: Linear, pc: int, depth: int) -> Iterator[Fact | None]:
        """Facts that come from where the address's parts were made or kept."""
        if IMAGE_BASE.terms <= address.terms or self._is_fixed:
            yield self._global(address)
        for atom, factor in address.terms:
            if factor != 1 or atom.origin is Origin.IMAGE:
                continue
            yield from self._facts.elsewhere(atom, pc)
            yield self._returned(atom)
            if atom.origin is not Origin.FRAME:
                for at, where, what in self._facts.moves(atom, pc):
                    yield _held(self._follow(where, at, depth), what)

    def _global(self, address: Linear) -> Fact | None:
        variable = self._program.global_at(address.constant % (1 << 64))
        if variable is None:
            return None
        base = IMAGE_BASE if IMAGE_BASE.terms <= address.terms else Linear()
        root = Root(variable.type, variable.name, is_global=True)
        return Fact(base.shifted(variable.address), root, is_pointed_to=False)

    def _returned(self, atom: Atom) -> Fact | None:
        if atom.origin is not Origin.RESULT or atom.detail != self.values.graph.machine.result:
            return None
        step = self.values.steps.get(atom.address)
        callee = self._callee_of(step) if step and step.instruction.flow is Flow.CALL else None
        return pointed_to(callee.returns, Linear.of(atom), f"{callee.name}()") if callee else None

    def _through_merges(self, address: Linear, depth: int) -> Target | None:
        """Where paths meet, a pointer has the type that every one of them gives it."""
        for atom, factor in sorted(address.terms, key=repr):
            inputs = self.values.inputs(atom) if atom.origin is Origin.MERGE else None
            if not inputs or factor != 1:
                continue
            itself = Linear.of(atom).terms
            stride = gcd(*(value.constant for value, _ in inputs if value.terms == itself))
            found = [
                self._follow(address.replacing({atom: value.plus(_ROUNDS, stride)}), pc, depth)
                for value, pc in inputs
                if value.terms != itself and (stride or value != Linear())  # null has no type
            ]
            first = found[0] if found else None
            if first and all(one and _agree(first, one) for one in found):
                return first._replace(start=None)
        return None


def outermost(targets: list[Target]) -> Target | None:
    """The largest of several objects that hold one address, if each holds the next."""
    best = None
    for target in sorted(targets, key=_rank):
        if best is None or not best.root.is_record:
            best = target
            continue
        match fit(target.root.type, best.root.type, target.offset - best.offset):
            case Fit.MEMBER:
                best = target
            case Fit.CLASH if target.is_exact and best.is_exact:
                raise AmbiguousError
            case Fit.CLASH if best.is_exact:
                best = target  # they differ by the index that one of them lacks
    return best


def _rank(target: Target) -> tuple[bool, int, int, bool, bool, str]:
    root = target.root
    depth = len(walk(root.type, target.offset))
    known = target.is_exact and target.start is not None
    return root.is_record, root.type.size or 0, depth, known, target.is_indexed, root.variable


def _agree(first: Target, second: Target) -> bool:
    same_place = (first.offset, first.is_exact) == (second.offset, second.is_exact)
    types = first.root.type, second.root.type
    return same_place and types[0].size == types[1].size and fit(*types, 0) is Fit.MEMBER


def _held(holder: Target | None, value: Linear) -> Fact | None:
    """What a value points to, given the place that it was loaded from or stored to."""
    parts = walk(holder.root.type, holder.offset) if holder else []
    if holder is None or not parts or parts[-1].offset != holder.offset:
        return None
    return pointed_to(parts[-1].type, value, spell(holder.root, parts))


def _targets(address: Linear, facts: Iterable[Fact | None]) -> list[Target]:
    return [target for fact in set(facts) if fact and (target := _target(address, fact))]


def _target(address: Linear, fact: Fact) -> Target | None:
    pointers = {term for term in fact.start.terms if term[1] == 1}
    if not pointers <= address.terms or (fact.start.terms and not pointers):
        return None
    indices, offset = address.plus(fact.start, -1)
    strides = {abs(factor) for _, factor in indices}
    if fact.extent is not None and offset not in fact.extent:
        return None
    root, size = fact.root, fact.root.type.size or 0
    parts = walk(root.type, offset)
    outer = {stride for stride in strides if not _indexes_inside(parts, stride)}
    if not outer and parts:
        return Target(root, offset, fact.start, is_exact=not strides)
    # Beyond one object. A constant offset there is more often a cast than an index, unless the
    # object is a plain number.
    whole = fact.is_pointed_to and size and room(root.type) != UNBOUNDED
    if not whole or any(stride % size for stride in outer) or (not outer and root.is_record):
        return None
    offset %= size
    if not all(_indexes_inside(walk(root.type, offset), stride) for stride in strides - outer):
        return None
    root = root._replace(variable=f"{root.variable.removeprefix('*')}[i]")
    return Target(root, offset, None, is_exact=strides == outer, is_indexed=True)


def _indexes_inside(parts: list[Part], stride: int) -> bool:
    return any(
        element.is_element and stride % element.size == 0 and stride < array.size
        for array, element in pairwise(parts)
    )
