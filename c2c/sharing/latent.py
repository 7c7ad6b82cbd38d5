"""False sharing that this run escaped by luck: fields that fight, but in neighbouring lines."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from structprof.c2c.profile.model import Finding, Latent, LatentCause, Pattern
from structprof.c2c.resolve.accesses import NONE, Accesses, Ints, Mask
from structprof.c2c.resolve.resolver import Resolver
from structprof.c2c.sharing._partners import Seen
from structprof.c2c.sharing.batch import Batch
from structprof.c2c.sharing.pairing import INFERRED_WINDOW, Pairing
from structprof.c2c.sharing.relations import Relation, relate
from structprof.c2c.sharing.tally import Tally
from structprof.c2c.sharing.verdicts import keeps_changing_hands

# What malloc promises, and so the smallest step by which a heap object's place varies.
_HEAP_ALIGNMENT = 16
_CAUSES = list(LatentCause)


class _Near(NamedTuple):
    field: int
    other: int
    relation: int
    cause: int
    tid: int
    samples: float
    handovers: float


class NearMisses:
    def __init__(self, resolver: Resolver, line_size: int) -> None:
        self._resolver = resolver
        self._line_size = line_size
        self._near = Tally(_Near)

    def add(self, batch: Batch) -> None:
        accesses, size = batch.accesses, self._line_size
        typed = (accesses.root != NONE) & accesses.is_exact & ~accesses.own_stack
        # A library's own objects are not the user's to lay out.
        roots = self._resolver.roots
        is_ours = [root.is_users or root.is_global or not root.is_record for root in roots]
        batch = batch[typed & np.array([*is_ours, False])[accesses.root]]
        if not len(batch):
            return
        # Two neighbouring lines make either an aligned double line, or one shifted by a line.
        for shift in (0, size):
            pairs = Pairing(batch, self._resolver, 2 * size, INFERRED_WINDOW, shift, size)
            rows = np.flatnonzero((pairs.other != NONE) & (pairs.same == NONE))
            if not len(rows):
                continue
            one, other = pairs.batch.accesses[rows], pairs.batch.accesses[pairs.other[rows]]
            relation = relate(self._resolver, one, other)
            lucky = self._could_share(one, other, pairs, rows)
            cause = np.where(lucky, *map(_CAUSES.index, LatentCause))
            kept = (lucky | (shift == 0)) & (relation != Relation.UNKNOWN)
            self._near.add(
                field=np.minimum(one.field, other.field)[kept],
                other=np.maximum(one.field, other.field)[kept],
                relation=relation[kept],
                cause=cause[kept],
                tid=pairs.batch.tid[rows[kept]],
                samples=1,
                handovers=pairs.handovers(Seen.INTERRUPTED)[rows[kept]],
            )

    def latent(self, findings: list[Finding]) -> list[Latent]:
        """Those that are not findings already, the most sampled first."""
        fields = self._resolver.fields
        found = {conflict.fields for finding in findings for conflict in finding.conflicts}
        groups: dict[tuple[str, str, int, int], list[_Near]] = defaultdict(list)
        for near in self._near:
            one, other = sorted((fields[near.field].name, fields[near.other].name))
            if (one, other) not in found:
                groups[one, other, near.relation, near.cause].append(near)
        latent = [
            Latent(
                (one, other),
                Pattern[Relation(relation).name],
                _CAUSES[cause],
                int(sum(near.samples for near in group)),
            )
            for (one, other, relation, cause), group in groups.items()
            if keeps_changing_hands((near.tid, near.handovers, near.samples) for near in group)
        ]
        return sorted(latent, key=lambda one: (-one.samples, one.fields))

    def _could_share(self, one: Accesses, other: Accesses, pairs: Pairing, rows: Ints) -> Mask:
        """Whether both objects, moved together by a step that they allow, could share a line."""
        steps = np.array(
            [
                max(
                    root.type.align or 1,
                    root.align or 1,
                    1 if root.is_global else _HEAP_ALIGNMENT,
                )
                for root in self._resolver.roots
            ]
        )
        step = np.maximum(steps[one.root], steps[other.root])
        partner, size = pairs.other[rows], self._line_size
        last = np.minimum(np.minimum(pairs.end[rows], pairs.end[partner]), size) - 1
        first = np.maximum(pairs.start[rows], pairs.start[partner])
        # The earliest place in its line that the lower field's last byte can take.
        could: Mask = (step < size) & (last % step + first - last < size)
        return could
