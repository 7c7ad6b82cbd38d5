# cython: wraparound=False, initializedcheck=False, auto_pickle=False
# cython: show_performance_hints=False
"""For each access, the nearest in time that another core made to the same line."""

from libc.stdint cimport INT32_MIN, INT64_MAX, int32_t, int64_t, uint8_t

cimport cython

import numpy as np

cdef enum:
    NONE = -1
    # So many cells of a line are looked at for one access. Real lines have fewer.
    MOST_CELLS = 256
    LONG_TURN = 3  # samples

# What `find` says of a row.
cpdef enum Seen:
    REPEATS = 1  # the same bytes were used not long before, by any core
    RETAKES = 2  # ... and last by another, in conflict with this access
    INTERRUPTED = 4  # another core used other bytes of the line since this core last used these
    ELSEWHERE = 8  # another core used the same bytes, if only to read them too
    RETURNS = 16  # this core used the same bytes not long before
    RIVALLED = 32  # a write, to bytes that another core writes too
    # RETAKES and INTERRUPTED, where the line was taken at once or taken back, and so bounces.
    OWN_HANDOVER = 64
    OTHER_HANDOVER = 128

# One occurrence of an access.
cdef packed struct Row:
    int64_t time
    int32_t core
    int32_t thread
    int32_t cell
    int32_t same  # row
    int32_t other
    uint8_t seen
    uint8_t in_long_turn
    uint8_t padding[2]

# One way of using a line: some bytes, and a direction.
cdef packed struct Cell:
    int32_t start
    int32_t end
    int32_t writes
    int32_t low  # the cells that overlap it lie from here
    int32_t high  # to just before here
    int32_t first  # row
    int32_t latest
    int32_t before  # the latest row by some other core and thread than that one's
    int32_t newer  # cell, of those that have this direction
    int32_t older

ROW = np.dtype("i8,i4,i4,i4,i4,i4,u1,u1,(2,)u1")
CELL = np.dtype(",".join(["i4"] * 10))


cdef inline bint is_foreign(const Row *row, const Row *to) noexcept nogil:
    return (row.core != to.core) & (row.thread != to.thread)


cdef inline bint overlap(const Cell *cell, const Cell *other) noexcept nogil:
    return (cell.start < other.end) & (other.start < cell.end)


cdef inline int64_t gap(const Row *row, const Row *to) noexcept nogil:
    cdef int64_t distance = row.time - to.time
    return (distance if distance >= 0 else -distance) & INT64_MAX


# The best partner so far. Of two that are as near, that whose cell was used first stays.
cdef struct Nearest:
    int64_t gap
    int32_t row
    int32_t age


cdef inline void offer(Nearest *best, int64_t gap, int32_t row, int32_t age) noexcept nogil:
    if gap < best.gap or (gap == best.gap and age < best.age):
        best[0] = Nearest(gap, row, age)


@cython.final
cdef class Search:
    cdef Row[::1] rows
    cdef Cell[::1] cells
    cdef const int64_t[::1] cell_starts
    cdef int64_t window, middle
    cdef int32_t newest[2]  # cell, by direction

    def __cinit__(self, cell_starts, start, end, writes, window, middle):
        cells = np.zeros(len(start), CELL)
        cells["f0"], cells["f1"], cells["f2"] = start, end, writes != 0
        self.cells, self.cell_starts, self.window, self.middle = cells, cell_starts, window, middle

    def find(self, batch, const int64_t[::1] cell, const int64_t[::1] order, const int32_t[::1] starts):
        cdef const int64_t[::1] which = batch.stream.which, sample = batch.stream.sample
        cdef const int64_t[::1] time = batch.stream.time, close = batch.stream.close
        cdef const int32_t[::1] core = batch.core, thread = batch.tid
        cdef Py_ssize_t line, at, first, end, access, count = order.shape[0]
        found, seen_array = np.empty((3, count), np.int32), np.empty(count, np.uint8)
        cdef int32_t[::1] own = found[0], same = found[1], other = found[2]
        cdef uint8_t[::1] seen = seen_array
        cdef Row *row
        # Room for the longest line, which is used again for each and so stays in the cache.
        self.rows = np.empty(np.diff(starts).max(initial=0), ROW)
        with nogil:
            for line in range(starts.shape[0] - 1):
                first, end = starts[line], starts[line + 1]
                for at in range(first, end):
                    access = own[at] = which[order[at]]
                    row = &self.rows[at - first]
                    row.time, row.core, row.thread = time[order[at]], core[access], thread[access]
                    row.cell, row.same, row.other, row.seen = cell[access], NONE, NONE, 0
                self.search_line(line, end - first)
                self.mark_long_turns(order[first:end], sample, close)
                for at in range(first, end):
                    row = &self.rows[at - first]
                    same[at] = NONE if row.same == NONE else own[first + row.same]
                    other[at] = NONE if row.other == NONE else own[first + row.other]
                    seen[at] = row.seen
                    if row.seen & RETAKES and self.bounces(row, row.same, close[order[at]]):
                        seen[at] |= OWN_HANDOVER
                    if row.seen & INTERRUPTED and self.bounces(row, row.other, close[order[at]]):
                        seen[at] |= OTHER_HANDOVER
        return found[0], found[1], found[2], seen_array

    cdef int search_line(self, Py_ssize_t line, int32_t count) except -1 nogil:
        cdef int32_t number, at, first = self.cell_starts[line], end = self.cell_starts[line + 1]
        cdef Cell *cell
        for number in range(first, end):
            cell = &self.cells[number]
            cell.low, cell.high = number, number + 1
            for at in range(max(first, number - MOST_CELLS // 2), min(end, number + MOST_CELLS // 2)):
                if overlap(cell, &self.cells[at]):
                    cell.low, cell.high = min(cell.low, at), max(cell.high, at + 1)
        self.forget(first, end)
        for at in range(count):
            self.visit(at, True)
        self.forget(first, end)
        for at in reversed(range(count)):
            self.visit(at, False)
        return 0

    cdef int forget(self, int32_t first, int32_t end) except -1 nogil:
        cdef int32_t number
        self.newest[0] = self.newest[1] = NONE
        for number in range(first, end):
            self.cells[number].latest = self.cells[number].before = NONE
        return 0

    cdef inline int visit(self, int32_t at, bint forward) except -1 nogil:
        cdef Row *row = &self.rows[at]
        cdef Cell *own = &self.cells[row.cell]
        cdef Nearest other = Nearest(self.gap_to_beat(row, row.other), row.other, INT32_MIN)
        self.search_beside(row, own, self.newest[1], &other, forward)
        if own.writes:
            self.search_beside(row, own, self.newest[0], &other, forward)
        row.other = other.row
        self.search_own_bytes(row, own, forward)
        return self.note(at, row, own)

    cdef inline int64_t gap_to_beat(self, const Row *row, int32_t partner) except -1 nogil:
        return self.window + 1 if partner == NONE else gap(row, &self.rows[partner])

    cdef inline int search_beside(
        self, const Row *row, const Cell *own, int32_t number, Nearest *best, bint forward
    ) except -1 nogil:
        """From the newest cell on, until they are older than the best partner."""
        cdef Cell *cell
        cdef const Row *partner
        cdef int32_t foreign, _
        for _ in range(MOST_CELLS):
            if number == NONE:
                break
            cell = &self.cells[number]
            foreign, number, partner = cell.latest, cell.older, &self.rows[cell.latest]
            if gap(row, partner) > best.gap:
                break
            if overlap(cell, own) or (
                self.middle and (cell.start < self.middle) == (own.start < self.middle)
            ):
                continue
            if not is_foreign(row, partner):
                if cell.before == NONE or not is_foreign(row, &self.rows[cell.before]):
                    continue
                foreign, partner = cell.before, &self.rows[cell.before]
            offer(best, gap(row, partner), foreign, cell.first if forward else -cell.first)
        return 0

    cdef inline int search_own_bytes(self, Row *row, const Cell *own, bint forward) except -1 nogil:
        cdef Nearest same = Nearest(self.gap_to_beat(row, row.same), row.same, INT32_MIN)
        cdef Cell *cell
        cdef const Row *partner
        cdef int32_t number, foreign, mine = NONE, last = NONE
        for number in range(own.low, own.high):
            cell = &self.cells[number]
            if cell.latest == NONE or not overlap(cell, own):
                continue
            foreign, partner = cell.latest, &self.rows[cell.latest]
            if partner.time != row.time:  # not of the same tick
                last = max(last, cell.latest)
            if is_foreign(row, partner):
                mine = max(mine, cell.before)
            else:
                mine, foreign = max(mine, cell.latest), cell.before
                if foreign == NONE or not is_foreign(row, &self.rows[foreign]):
                    continue
                partner = &self.rows[foreign]
            if gap(row, partner) <= self.window:
                row.seen |= ELSEWHERE | RIVALLED * (cell.writes & own.writes)
                if cell.writes | own.writes:
                    offer(&same, gap(row, partner), foreign, cell.first if forward else -cell.first)
        row.same = same.row
        if forward:
            row.seen |= REPEATS * (last != NONE and gap(row, &self.rows[last]) <= self.window)
            row.seen |= RETURNS * (mine != NONE and gap(row, &self.rows[mine]) <= self.window)
            row.seen |= (RETAKES | REPEATS) * (row.same > mine) | INTERRUPTED * (row.other > mine)
        return 0

    cdef inline int note(self, int32_t at, const Row *row, Cell *cell) except -1 nogil:
        """Make the row its cell's latest, and the cell the newest."""
        cdef int32_t newest = self.newest[cell.writes]
        if cell.latest == NONE:
            cell.first = at
        elif is_foreign(row, &self.rows[cell.latest]):
            cell.before = cell.latest
        if newest != row.cell:
            if cell.latest != NONE:
                self.cells[cell.newer].older = cell.older
                if cell.older != NONE:
                    self.cells[cell.older].newer = cell.newer
            if newest != NONE:
                self.cells[newest].newer = row.cell
            cell.older, self.newest[cell.writes] = newest, row.cell
        cell.latest = at
        return 0

    cdef int mark_long_turns(
        self, const int64_t[::1] order, const int64_t[::1] sample, const int64_t[::1] close
    ) except -1 nogil:
        """A turn is a run of one thread's samples on a line, each right after the last."""
        cdef Py_ssize_t at, row, begin = 0, samples = 1
        for at in range(1, order.shape[0] + 1):
            if at < order.shape[0] and self.rows[at].thread == self.rows[begin].thread:
                if self.rows[at].time - self.rows[at - 1].time <= close[order[at]]:
                    samples += sample[order[at]] != sample[order[at - 1]]
                continue
            for row in range(begin, at):
                self.rows[row].in_long_turn = samples >= LONG_TURN
            begin, samples = at, 1
        return 0

    cdef inline bint bounces(self, const Row *row, int32_t partner, int64_t close) except -1 nogil:
        # Between two long turns a line moves once, and does not bounce.
        if row.in_long_turn & self.rows[partner].in_long_turn:
            return False
        return row.seen & RETURNS != 0 or gap(row, &self.rows[partner]) <= close
