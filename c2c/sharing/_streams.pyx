# cython: wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
# cython: show_performance_hints=False
"""Single passes over a batch's stream of accesses."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

import numpy as np

cdef enum:
    NONE = -1

cdef double LONGEST_CLOSE = 1e12


def charge(
    stream,
    const uint64_t[::1] periods,
    const uint32_t[::1] latencies,
    const uint8_t[::1] from_timer,
    const uint8_t[::1] unmeasured,
    int64_t least_close,
):
    counts_array, sums_array = np.zeros(len(from_timer), np.int64), np.zeros(len(from_timer))
    cdef const int64_t[::1] which = stream.which, sample = stream.sample
    cdef double[::1] cost = stream.cost, sums = sums_array
    cdef int64_t[::1] close = stream.close, counts = counts_array
    cdef Py_ssize_t i, access
    cdef double period
    cdef uint32_t latency
    with nogil:
        for i in range(which.shape[0]):
            access, period = which[i], max(periods[sample[i]], <uint64_t>1)
            latency, close[i] = latencies[sample[i]], least_close
            if from_timer[access]:
                latency, close[i] = 0, max(<int64_t>min(2 * period, LONGEST_CLOSE), least_close)
            latency += (latency == 0) * unmeasured[access]
            cost[i] = period * (latency * (unmeasured[access] != 0))
            counts[access] += 1
            sums[access] += cost[i]
    return counts_array, sums_array


def count_parallel(batch, const uint8_t[::1] slack):
    cdef const int64_t[::1] which = batch.stream.which
    cdef const int64_t[::1] time = batch.stream.time, close = batch.stream.close
    cdef const int32_t[::1] cores = batch.core, threads = batch.tid
    cdef Py_ssize_t i, access, count = 0, first = NONE, last = NONE
    # The last sample, and the last before the present run of samples on its core.
    cdef int32_t last_core = 0, last_thread = 0, rival_thread = 0
    cdef int64_t rival_time = 0
    cdef bint has_rival = False
    with nogil:
        for i in range(which.shape[0]):
            access = which[i]
            if not slack[access]:
                continue
            if first == NONE:
                first = i
            elif cores[access] != last_core:
                has_rival, rival_thread, rival_time = True, last_thread, time[last]
            if has_rival and threads[access] != rival_thread:
                count += time[i] - rival_time <= close[i] * slack[access]
            last, last_core, last_thread = i, cores[access], threads[access]
    return count, first, last


def companions(batch, const int64_t[::1] key, Py_ssize_t keys, Py_ssize_t most):
    cdef const int64_t[::1] which = batch.stream.which, field = batch.accesses.field
    cdef const int64_t[::1] time = batch.stream.time, close = batch.stream.close
    found = np.empty((2, most * which.shape[0]), np.int32)
    cdef int32_t[::1] ones = found[0], others = found[1]
    cdef int32_t[::1] latest = np.full(keys, NONE, np.int32)  # row, by key
    cdef int32_t[::1] previous = np.empty(which.shape[0], np.int32)  # at the same key, by row
    cdef Py_ssize_t i, access, earlier, _, count = 0
    with nogil:
        for i in range(which.shape[0]):
            access = which[i]
            if key[access] == NONE:
                continue
            earlier = previous[i] = latest[key[access]]
            latest[key[access]] = i
            for _ in range(most):
                if earlier == NONE or time[i] - time[earlier] > close[i]:
                    break
                ones[count], others[count] = field[which[earlier]], field[access]
                count += ones[count] != others[count]
                earlier = previous[earlier]
    return found[:, :count]


cpdef tuple by_key(const int64_t[::1] which, const int64_t[::1] key, Py_ssize_t keys):
    # A counting sort. Placing the rows moves each start to the next, so they begin one further on.
    ends_array = np.zeros(keys + 2, np.int32)
    cdef int32_t[::1] ends = ends_array
    cdef Py_ssize_t i, at
    with nogil:
        for i in range(which.shape[0]):
            if key[which[i]] != NONE:
                ends[key[which[i]] + 2] += 1
        for at in range(2, keys + 2):
            ends[at] += ends[at - 1]
    rows_array = np.empty(ends[keys + 1], np.int64)
    cdef int64_t[::1] rows = rows_array
    with nogil:
        for i in range(which.shape[0]):
            at = key[which[i]] + 1
            if at:
                rows[ends[at]] = i
                ends[at] += 1
    return rows_array, ends_array[: keys + 1]


def turns(
    batch,
    const int64_t[::1] which,
    const int64_t[::1] time,
    const int64_t[::1] key,
    Py_ssize_t keys,
    int64_t longest_wait,
    Py_ssize_t rows_a_turn,
):
    cdef const int32_t[::1] core = batch.core, thread = batch.tid, starts
    cdef const uint8_t[::1] writes = batch.accesses.writes.view(np.uint8)
    cdef const int64_t[::1] rows
    rows, starts = by_key(which, key, keys)
    found = np.empty((2, rows.shape[0]), np.int32)
    cdef int32_t[::1] ones = found[0], others = found[1]
    cdef Py_ssize_t number, at, turn, turn_before, row, earlier, one, other, count = 0
    cdef int32_t holder
    with nogil:
        for number in range(keys):
            turn = turn_before = starts[number]
            for at in range(starts[number], starts[number + 1]):
                row = rows[at]
                other = which[row]
                if at > turn and thread[other] != holder:
                    turn_before, turn = turn, at
                holder = thread[other]
                if turn == turn_before or at - turn >= rows_a_turn:
                    continue
                # Not always the turn's last row, which tends to be the same field.
                earlier = rows[turn_before + <uint32_t>row % <uint32_t>(turn - turn_before)]
                one = which[earlier]
                ones[count], others[count] = one, other
                count += (
                    (time[row] - time[earlier] <= longest_wait)
                    & (writes[one] | writes[other])
                    & (core[one] != core[other])  # threads take turns at per-CPU data too
                )
    return found[:, :count]
