"""The cacheline that a finding draws: its costliest, with every field on it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from structprof.c2c.profile.model import Span
from structprof.c2c.resolve.accesses import NONE
from structprof.c2c.resolve.fields import cut, spell
from structprof.c2c.resolve.paths import is_byte_array, walk
from structprof.c2c.resolve.resolver import Resolver
from structprof.c2c.resolve.roots import Root
from structprof.c2c.sharing.contention import Cell


class Drawings:
    def __init__(self, resolver: Resolver, cells: Iterable[Cell], line_size: int) -> None:
        self._resolver = resolver
        self._line_size = line_size
        self._lines: dict[tuple[int, int], list[Cell]] = defaultdict(list)
        self._lines_of: dict[int, set[tuple[int, int]]] = defaultdict(set)
        for cell in cells:
            self._lines[cell.owner, cell.line].append(cell)
            self._lines_of[cell.field].add((cell.owner, cell.line))

    def lines(self, fields: set[int]) -> list[list[Cell]]:
        """The contended lines that hold any of the fields."""
        keys = set().union(*(self._lines_of[field] for field in fields))
        return [self._lines[key] for key in sorted(keys)]

    def draw(self, fields: set[int]) -> list[Span]:
        def fitness(cells: list[Cell]) -> tuple[bool, float]:
            ours = [cell for cell in cells if cell.field in fields]
            return len({cell.tid for cell in ours}) > 1, sum(cell.cost for cell in ours)

        cells = max(self.lines(fields), key=fitness, default=[])
        spans: list[Span] = []
        for number, (start, root) in enumerate(self._objects(cells), 1):
            laid_out = self._laid_out(self._resolver.roots[root], start, number)
            spans += [span for span in laid_out if _is_free(spans, span)]
        for cell in sorted(cells, key=lambda cell: -cell.samples):
            span = next((one for one in spans if 0 <= cell.start - one.offset < one.size), None)
            if span is None:
                name = self._resolver.fields[cell.field].name
                size = min([cell.size, *(d for one in spans if (d := one.offset - cell.start) > 0)])
                spans.append(span := Span(cell.start, size, name, None, 0, 0, [], False))
            span.writes += int(cell.samples) * cell.writes
            span.reads += int(cell.samples) * (1 - cell.writes)
            span.threads = sorted({*span.threads, cell.tid})
            span.writers = sorted({*span.writers, *[cell.tid] * cell.writes})
            span.takes_part |= cell.field in fields
        return sorted(spans, key=lambda span: span.offset)

    def _objects(self, cells: list[Cell]) -> list[tuple[int, int]]:
        """The start and root of each object on the line, but for those inside another."""
        roots = self._resolver.roots
        placed = {
            (one.object_start, one.root) for one in cells if one.root != NONE and one.is_exact
        }
        objects, end = [], None
        for start, root in sorted(placed, key=lambda it: (it[0], -(roots[it[1]].type.size or 0))):
            if end is None or start >= end:
                objects.append((start, root))
                end = start + (roots[root].type.size or 0)
        return objects

    def _laid_out(self, root: Root, start: int, number: int) -> Iterator[Span]:
        at = max(start, 0)
        while at < self._line_size and (parts := cut(walk(root.type, at - start))):
            if len(parts) > 1 and is_byte_array(parts):
                parts = parts[:-1]
            end = min(start + parts[-1].end, self._line_size)
            if not parts[-1].is_padding:
                yield Span(at, end - at, spell(root, parts, indices=True), number, 0, 0, [], False)
            at = end


def _is_free(spans: list[Span], span: Span) -> bool:
    return not spans or spans[-1].offset + spans[-1].size <= span.offset
