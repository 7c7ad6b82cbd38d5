"""The samples that a table is about."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from structprof.c2c.perfdata.recording import Recording
from structprof.c2c.resolve.resolver import Resolver
from structprof.c2c.tables.columns import Columns
from structprof.c2c.tables.counters import counted

if TYPE_CHECKING:
    from structprof.c2c.tables.where import Filter


@dataclass(frozen=True)
class Selection:
    """Those of the recording's own source that pass the filter. It can be gone through again."""

    resolver: Resolver
    where: "Filter | None" = None

    @property
    def recording(self) -> Recording:
        return self.resolver.recording

    def __iter__(self) -> Iterator[Columns]:
        for samples in self.recording.batches():
            columns = Columns.of(self.resolver, samples)[counted(self.recording, samples)]
            if self.where:
                columns = columns[self.where.keeps(columns)]
            if len(columns):
                yield columns
