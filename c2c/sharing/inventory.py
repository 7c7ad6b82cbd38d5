"""The profile's entry for every sampled field, and the layouts of their types."""

from collections import Counter, defaultdict

from structprof.c2c.profile.keys import layout_id, member_key, record_key
from structprof.c2c.profile.model import (
    Code,
    FieldProfile,
    MemberLayout,
    TypeLayout,
    Use,
    Verdict,
)
from structprof.c2c.resolve.fields import Field
from structprof.c2c.resolve.resolver import Resolver
from structprof.c2c.sharing.findings import part
from structprof.c2c.sharing.places import code_of, portable
from structprof.c2c.sharing.usage import Touch, Usage
from structprof.c2c.sharing.verdicts import Case
from structprof.layout.model import Type
from structprof.layout.spelling import type_name

_MOST_USES = 8
_MOST_COMPANIONS = 16


class Inventory:
    def __init__(
        self, resolver: Resolver, usage: Usage, cases: list[Case], on_several_cores: set[int]
    ) -> None:
        self._resolver = resolver
        self._on_several_cores = on_several_cores
        self._touches: dict[int, list[Touch]] = defaultdict(list)
        self._has_side_timer = False
        for touch in usage.touches:
            self._has_side_timer |= not touch.counted
            if _is_worth_keeping(resolver.fields[touch.field]):
                self._touches[touch.field].append(touch)
        self._companions: dict[int, Counter[str]] = defaultdict(Counter)
        for one, other, samples in usage.pairs:
            self._companions[one][resolver.fields[other].name] += int(samples)
            self._companions[other][resolver.fields[one].name] += int(samples)
        self._costs: dict[int, float] = defaultdict(float)
        self._verdicts: dict[int, Verdict] = {}
        for case in cases:
            for edge in case.edges:
                self._costs[edge.field] += edge.cost
                self._verdicts.setdefault(edge.field, case.verdict)
        for case in cases:  # a field that only makes others slow
            for field in case.fields:
                self._verdicts.setdefault(field, case.verdict)

    def fields(self, all_contention: float, whole_run: float) -> list[FieldProfile]:
        entries = [self._entry(number, all_contention, whole_run) for number in self._touches]
        return sorted(entries, key=lambda entry: (entry.name, entry.path, entry.variable or ""))

    def types(self) -> list[TypeLayout]:
        fields = (self._resolver.fields[number] for number in self._touches)
        records = {record for field in fields for record, _ in field.path}
        layouts = {layout.id: layout for layout in map(_layout, records)}
        return sorted(layouts.values(), key=lambda layout: (layout.name, layout.id))

    def _entry(self, number: int, all_contention: float, whole_run: float) -> FieldProfile:
        field, touches = self._resolver.fields[number], self._touches[number]
        counts: Counter[tuple[int, int]] = Counter()
        for touch in touches:
            counts[touch.counted, touch.writes] += int(touch.samples)
        companions = sorted(self._companions[number].items(), key=lambda it: (-it[1], it[0]))
        return FieldProfile(
            field.name,
            [(layout_id(record), member_key(member)) for record, member in field.path],
            field.variable,
            field.type_name,
            field.offset,
            field.size,
            reads=counts[True, False],
            writes=counts[True, True],
            timer_reads=counts[False, False] if self._has_side_timer else None,
            timer_writes=counts[False, True] if self._has_side_timer else None,
            run_share=part(sum(touch.cost for touch in touches), whole_run),
            contention=part(self._costs[number], all_contention),
            verdict=self._verdicts.get(number),
            several_cores=number in self._on_several_cores,
            readers=self._uses([touch for touch in touches if not touch.writes]),
            writers=self._uses([touch for touch in touches if touch.writes]),
            used_with=dict(companions[:_MOST_COMPANIONS]),
        )

    def _uses(self, touches: list[Touch]) -> list[Use]:
        counts: Counter[Code] = Counter()
        for touch in touches:
            counts[code_of(self._resolver.sites[touch.site])] += int(touch.samples)
        ranked = sorted(counts.items(), key=lambda item: (-item[1], repr(item[0])))
        return [Use(code, samples) for code, samples in ranked[:_MOST_USES]]


def _is_worth_keeping(field: Field) -> bool:
    """Members and globals are; a local number, or an offset in a mapping, means nothing later."""
    return bool(field.path or field.variable)


def _layout(record: Type) -> TypeLayout:
    declared = record.declared
    members = [
        MemberLayout(
            member_key(member),
            type_name(member.type),
            member.bit_offset,
            member.bit_size,
            member.declared.line if member.declared else None,
        )
        for member in record.members
    ]
    file, line = (portable(declared.file), declared.line) if declared else (None, None)
    identity = layout_id(record), record_key(record), record.kind.value
    return TypeLayout(*identity, record.size, record.align, file, line, members)
