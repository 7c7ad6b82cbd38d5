"""How every sampled field is used, contended or not, and how much could be named."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from structprof.c2c.grouping import Groups
from structprof.c2c.perfdata.ticks import Outcome
from structprof.c2c.profile.model import Naming
from structprof.c2c.resolve.accesses import NONE
from structprof.c2c.resolve.fields import Field
from structprof.c2c.resolve.resolver import Resolver
from structprof.c2c.resolve.sites import Site
from structprof.c2c.sharing.batch import Batch
from structprof.c2c.sharing.census import Census
from structprof.c2c.sharing.pairs import Pairs
from structprof.c2c.sharing.tally import Tally

_NO_ADDRESS: dict[int, str] = {
    Outcome.DECODED: "the hardware gave no address",
    Outcome.OVERWRITTEN: "the address's register was overwritten before the sample",
    Outcome.THREAD_LOCAL: "thread-local storage",
    Outcome.NO_CODE: "code that could not be read, such as a JIT's",
    Outcome.WHICH_PATH: "paths meet at the sample, and it is unknown which was taken",
    Outcome.PER_CPU: "per-CPU memory, whose address only /proc/kcore gives",
    Outcome.KERNEL: "kernel code, which takes /proc/kcore or the kernel's image to read",
}


class Touch(NamedTuple):
    field: int
    site: int
    writes: int
    counted: int  # 0 for a timer beside the hardware
    samples: float
    cost: float


class _Result(NamedTuple):
    field: int
    site: int
    outcome: int
    samples: float


class Usage:
    def __init__(self, resolver: Resolver) -> None:
        self.touches = Tally(Touch)
        self.pairs = Pairs(resolver.roots)
        self.census = Census()
        self._results = Tally(_Result)
        self._resolver = resolver

    def add(self, batch: Batch) -> None:
        accesses = batch.accesses
        charged = accesses.primary & batch.counted & batch.is_access & ~accesses.own_stack
        keys = accesses.field, accesses.site, accesses.outcome, accesses.writes, batch.counted
        groups = Groups(*keys, charged, ordered=False)
        field, site, outcome, writes, counted = (key[groups.first] for key in keys)
        samples = groups.sums(batch.count)
        self._results.add(
            charged[groups.first], field=field, site=site, outcome=outcome, samples=samples
        )
        self.touches.add(
            field != NONE,
            field=field,
            site=site,
            writes=writes,
            counted=counted,
            samples=samples,
            cost=np.bincount(groups.of_row, batch.cost),
        )
        self.pairs.add(batch)
        self.census.add(accesses)

    def naming(self) -> Naming:
        reasons: Counter[str] = Counter()
        total = by_symbol = 0
        for result in self._results:
            total += int(result.samples)
            field = None if result.field == NONE else self._resolver.fields[result.field]
            if field is None:
                reason = _NO_ADDRESS.get(result.outcome, "recorded by a newer structprof")
                reasons[reason] += int(result.samples)
            elif field.has_offsets:
                reasons[why_unnamed(self._resolver.sites[result.site], field)] += int(
                    result.samples
                )
                by_symbol += int(result.samples) if field.variable else 0
        whole = max(total, 1)
        ranked = sorted(reasons.items(), key=lambda item: (-item[1], item[0]))
        unnamed = {reason: round(count / whole, 6) for reason, count in ranked}
        named = round((total - reasons.total()) / whole, 6)
        return Naming(total, named, round(by_symbol / whole, 6), unnamed)


def why_unnamed(site: Site, field: Field) -> str:
    """Why an access has no more than an offset in `field`, which is a symbol or a mapping."""
    if field.variable:
        return "a variable with a symbol but no debug info"
    return site.typing.why_not or "the access does not fit its pointer's type"
