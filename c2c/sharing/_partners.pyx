"""For each access, the nearest in time that another core made to the same line."""

from libc.stdint cimport int64_t, uint8_t

cimport cython

cdef enum:
    NONE = -1
    MOST_CELLS = 128

# What `find` says of a row.
cpdef enum Seen:
    REPEATS = 1  # the same bytes were used not long before, by any core
    RETAKES = 2  # ... and last by another, in conflict with this access
    INTERRUPTED = 4  # another core used other bytes of the line since this core last used these
    ELSEWHERE = 8  # another core used the same bytes, if only to read them too
    RETURNS = 16  # this core used the same bytes not long before
    RIVALLED = 32  # a write, to bytes that another core writes too

# One way of using a line: some bytes, and a direction.
cdef struct Cell:
    int64_t start
    int64_t end
    bint writes
    int64_t latest  # row
    int64_t before  # the latest row by some other core and thread than that one's


@cython.boundscheck(False)
@cython.wraparound(False)
@cython.final
cdef class Search:
    """Rows are in order of line, then time. Two accesses conflict if either writes."""

    cdef const int64_t[::1] line, start, end, time, core, thread
    cdef const uint8_t[::1] writes
    cdef int64_t[::1] same, other
    cdef uint8_t[::1] seen
    cdef int64_t window, middle
    cdef Cell cells[MOST_CELLS]
    cdef int count

    def __cinit__(self, line, start, end, time, core, thread, writes, window, middle):
        if len({len(column) for column in (line, start, end, time, core, thread, writes)}) != 1:
            raise ValueError("the columns differ in length")
        self.line, self.start, self.end, self.time = line, start, end, time
        self.core, self.thread, self.writes = core, thread, writes
        self.window, self.middle = window, middle

    def find(self, int64_t[::1] same, int64_t[::1] other, uint8_t[::1] seen):
        cdef int64_t row, rows = self.line.shape[0]
        if not same.shape[0] == other.shape[0] == seen.shape[0] == rows:
            raise ValueError("the columns differ in length")
        self.same, self.other, self.seen = same, other, seen
        for row in range(rows):
            same[row], other[row], seen[row] = NONE, NONE, 0
            if row == 0 or self.line[row] != self.line[row - 1]:
                self.count = 0
            self.visit(row, True)
        for row in reversed(range(rows)):
            if row == rows - 1 or self.line[row] != self.line[row + 1]:
                self.count = 0
            self.visit(row, False)

    cdef inline bint is_foreign(self, int64_t row, int64_t to) noexcept:
        return self.core[row] != self.core[to] and self.thread[row] != self.thread[to]

    cdef inline int64_t gap(self, int64_t row, int64_t to) noexcept:
        return self.window + 1 if to == NONE else abs(self.time[row] - self.time[to])

    cdef void visit(self, int64_t row, bint forward) noexcept:
        cdef Cell *cell
        cdef Cell *own = NULL
        cdef int64_t foreign, mine = NONE, last = NONE
        cdef int number
        cdef bint overlaps
        for number in range(self.count):
            cell = &self.cells[number]
            overlaps = cell.start < self.end[row] and self.start[row] < cell.end
            foreign = cell.latest if self.is_foreign(row, cell.latest) else cell.before
            if overlaps:
                if self.time[cell.latest] != self.time[row]:  # not of the same tick
                    last = max(last, cell.latest)
                mine = max(mine, cell.before if foreign == cell.latest else cell.latest)
                if (cell.start, cell.end, cell.writes) == (
                    self.start[row], self.end[row], self.writes[row]
                ):
                    own = cell
            if self.gap(row, foreign) > self.window or not self.is_foreign(row, foreign):
                continue
            if overlaps:
                self.seen[row] |= ELSEWHERE | (RIVALLED if cell.writes and self.writes[row] else 0)
            if not (cell.writes or self.writes[row]):
                continue
            if overlaps:
                if self.gap(row, foreign) < self.gap(row, self.same[row]):
                    self.same[row] = foreign
            elif not self.middle or (cell.start < self.middle) != (self.start[row] < self.middle):
                if self.gap(row, foreign) < self.gap(row, self.other[row]):
                    self.other[row] = foreign
        if forward:
            if self.gap(row, last) <= self.window:
                self.seen[row] |= REPEATS
            if self.gap(row, mine) <= self.window:
                self.seen[row] |= RETURNS
            if self.same[row] > mine:
                self.seen[row] |= RETAKES | REPEATS
            if self.other[row] > mine:
                self.seen[row] |= INTERRUPTED
        self.note(row, own)

    cdef void note(self, int64_t row, Cell *cell) noexcept:
        if cell == NULL:
            cell = &self.cells[self.count if self.count < MOST_CELLS else row % MOST_CELLS]
            self.count += self.count < MOST_CELLS
            cell[0] = Cell(self.start[row], self.end[row], self.writes[row], row, NONE)
        elif self.is_foreign(row, cell.latest):
            cell.before = cell.latest
        cell.latest = row
