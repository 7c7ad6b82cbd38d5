# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Cut a buffer into records, and turn sample records into columns."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from structprof.c2c.perfdata import abi

cdef extern from *:
    uint16_t __builtin_bswap16(uint16_t) nogil
    uint32_t __builtin_bswap32(uint32_t) nogil
    uint64_t __builtin_bswap64(uint64_t) nogil
    int __builtin_popcountll(uint64_t) nogil

cdef:
    uint32_t TRACING_DATA = abi.Record.HEADER_TRACING_DATA, AUXTRACE = abi.Record.AUXTRACE
    uint64_t IDENTIFIER = abi.Sample.IDENTIFIER, IP = abi.Sample.IP, TID = abi.Sample.TID
    uint64_t TIME = abi.Sample.TIME, ADDR = abi.Sample.ADDR, CPU = abi.Sample.CPU
    uint64_t ID = abi.Sample.ID, STREAM_ID = abi.Sample.STREAM_ID, PERIOD = abi.Sample.PERIOD
    uint64_t READ = abi.Sample.READ, CALLCHAIN = abi.Sample.CALLCHAIN, RAW = abi.Sample.RAW
    uint64_t BRANCH_STACK = abi.Sample.BRANCH_STACK, STACK_USER = abi.Sample.STACK_USER
    uint64_t REGS_USER = abi.Sample.REGS_USER, REGS_INTR = abi.Sample.REGS_INTR
    uint64_t WEIGHTS = abi.Sample.WEIGHT | abi.Sample.WEIGHT_STRUCT
    uint64_t DATA_SRC = abi.Sample.DATA_SRC, TRANSACTION = abi.Sample.TRANSACTION
    uint64_t PHYS_ADDR = abi.Sample.PHYS_ADDR
    uint64_t READ_GROUP = abi.ReadFormat.GROUP
    uint64_t READ_TIMES = abi.ReadFormat.TOTAL_TIME_ENABLED | abi.ReadFormat.TOTAL_TIME_RUNNING
    uint64_t READ_EACH = abi.ReadFormat.ID | abi.ReadFormat.LOST
    uint64_t HW_INDEX = abi.BranchSample.HW_INDEX, BRANCH_COUNTERS = abi.BranchSample.COUNTERS
    uint64_t CONTEXT_MAX = abi.CONTEXT_MAX, CONTEXT_USER = abi.CONTEXT_USER
    uint16_t CPUMODE = abi.Misc.CPUMODE_MASK, KERNEL = abi.Misc.KERNEL
    uint16_t GUEST_KERNEL = abi.Misc.GUEST_KERNEL, GUEST_USER = abi.Misc.GUEST_USER
    uint16_t EXACT_IP = abi.Misc.EXACT_IP


# Reading past the end sets `overrun` and gives 0.
cdef struct Cursor:
    const uint8_t *at
    const uint8_t *end
    bint swap
    bint overrun


cdef inline bint skip(Cursor *c, uint64_t count, uint64_t size) noexcept nogil:
    if count > <uint64_t>(c.end - c.at) or count * size > <uint64_t>(c.end - c.at):
        c.overrun = True
        return False
    c.at += count * size
    return True


cdef inline uint16_t u16(Cursor *c) noexcept nogil:
    cdef uint16_t value = 0
    if skip(c, 1, 2):
        memcpy(&value, c.at - 2, 2)
    return __builtin_bswap16(value) if c.swap else value


cdef inline uint32_t u32(Cursor *c) noexcept nogil:
    cdef uint32_t value = 0
    if skip(c, 1, 4):
        memcpy(&value, c.at - 4, 4)
    return __builtin_bswap32(value) if c.swap else value


cdef inline uint64_t u64(Cursor *c) noexcept nogil:
    cdef uint64_t value = 0
    if skip(c, 1, 8):
        memcpy(&value, c.at - 8, 8)
    return __builtin_bswap64(value) if c.swap else value


def frame(const uint8_t[::1] data, bint swap):
    cdef Py_ssize_t length = data.shape[0], at = 0, count = 0
    offsets_array = np.empty(length // 8, np.int64)
    types_array = np.empty(length // 8, np.uint32)
    cdef int64_t[::1] offsets = offsets_array
    cdef uint32_t[::1] types = types_array
    cdef Cursor c
    cdef uint32_t kind
    cdef uint16_t size
    cdef bint damaged = False
    while length - at >= 8:
        c = Cursor(&data[at], &data[at] + 8, swap, False)
        kind = u32(&c)
        u16(&c)
        size = u16(&c)
        damaged = size < 8 or kind == 0 or kind > 0xFFFF
        if damaged or size > length - at:
            break
        offsets[count] = at
        types[count] = kind
        count += 1
        at += size
        if kind == AUXTRACE or kind == TRACING_DATA:
            break
    return offsets_array[:count], types_array[:count], at, damaged


cdef struct Layout:
    uint64_t sample_type
    uint64_t read_format
    uint64_t branch_sample_type
    uint64_t sample_regs_user
    uint64_t sample_regs_intr
    uint64_t sample_period


cdef inline void skip_counts(Cursor *c, uint64_t read_format) noexcept nogil:
    cdef uint64_t events = u64(c) if read_format & READ_GROUP else 1
    skip(c, __builtin_popcountll(read_format & READ_TIMES), 8)
    skip(c, events, 8 + 8 * __builtin_popcountll(read_format & READ_EACH))


cdef inline void skip_registers(Cursor *c, uint64_t mask) noexcept nogil:
    if u64(c):  # the ABI: none in a kernel thread
        skip(c, __builtin_popcountll(mask), 8)


cdef inline void skip_user_state(Cursor *c, const Layout *layout) noexcept nogil:
    """Pass the fields between RAW and WEIGHT."""
    cdef uint64_t count
    if layout.sample_type & BRANCH_STACK:
        count = u64(c)
        skip(c, layout.branch_sample_type & HW_INDEX != 0, 8)
        skip(c, count, 32 if layout.branch_sample_type & BRANCH_COUNTERS else 24)
    if layout.sample_type & REGS_USER:
        skip_registers(c, layout.sample_regs_user)
    if layout.sample_type & STACK_USER:
        count = u64(c)
        if count:
            skip(c, count, 1)
            u64(c)


cdef inline Py_ssize_t read_callers(
    Cursor *c, bint in_kernel, uint64_t *out, Py_ssize_t room
) noexcept nogil:
    cdef uint64_t entry, entries = u64(c)
    cdef Py_ssize_t count = 0
    cdef bint at_ip = True
    while entries and not c.overrun:
        entries -= 1
        entry = u64(c)
        if entry >= CONTEXT_MAX:
            if entry == CONTEXT_USER and in_kernel:  # the kernel's frames may have been left out
                at_ip = False
        elif at_ip:
            at_ip = False
        elif count < room:
            out[count] = entry
            count += 1
    return count


cdef inline int32_t event_of(
    uint64_t id, const uint64_t *ids, const int32_t *events, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t low = 0, half
    while count > 1:
        half = count // 2
        low += half if ids[low + half] <= id else 0
        count -= half
    return events[low] if count and ids[low] == id else -1


cdef class Columns:
    cdef int32_t[::1] event, pid, tid, cpu
    cdef uint64_t[::1] time, ip, address, physical, period, data_src, callers
    cdef uint32_t[::1] latency
    cdef uint8_t[::1] in_kernel, exact_ip, raw
    cdef int64_t[::1] caller_starts, caller_lengths, raw_starts, raw_lengths
    cdef Py_ssize_t callers_used, raw_used, guests

    def __init__(self, out):
        self.event, self.pid, self.tid, self.cpu = out.event, out.pid, out.tid, out.cpu
        self.time, self.ip = out.time, out.ip
        self.address, self.physical = out.address, out.physical
        self.period, self.data_src, self.latency = out.period, out.data_src, out.latency
        self.in_kernel, self.exact_ip = out.in_kernel.view(np.uint8), out.exact_ip.view(np.uint8)
        self.callers, self.raw = out.callers.values, out.raw.values
        if self.callers.shape[0]:
            self.caller_starts, self.caller_lengths = out.callers.starts, out.callers.lengths
        if self.raw.shape[0]:
            self.raw_starts, self.raw_lengths = out.raw.starts, out.raw.lengths

    cdef bint fill(self, Py_ssize_t i, Cursor *c, uint16_t misc, const Layout *layout) noexcept:
        """Read one sample's fields into row `i`. False if they overrun its record."""
        cdef uint64_t fields = layout.sample_type
        cdef uint16_t mode = misc & CPUMODE
        cdef bint is_guest = mode == GUEST_KERNEL or mode == GUEST_USER
        cdef Py_ssize_t size
        self.in_kernel[i] = mode == KERNEL
        self.exact_ip[i] = misc & EXACT_IP != 0
        skip(c, fields & IDENTIFIER != 0, 8)
        self.ip[i] = u64(c) if fields & IP else 0
        self.pid[i] = <int32_t>u32(c) if fields & TID else -1
        self.tid[i] = <int32_t>u32(c) if fields & TID else -1
        self.time[i] = u64(c) if fields & TIME else 0
        self.address[i] = u64(c) if fields & ADDR else 0
        skip(c, (fields & ID != 0) + (fields & STREAM_ID != 0), 8)
        self.cpu[i] = <int32_t>u32(c) if fields & CPU else -1
        skip(c, fields & CPU != 0, 4)
        self.period[i] = u64(c) if fields & PERIOD else layout.sample_period
        if fields & READ:
            skip_counts(c, layout.read_format)
        if fields & CALLCHAIN:
            size = self.callers.shape[0] - self.callers_used
            size = read_callers(c, mode == KERNEL, &self.callers[self.callers_used], size)
            if size and not is_guest:
                self.caller_starts[i], self.caller_lengths[i] = self.callers_used, size
                self.callers_used += size
        if fields & RAW:
            size = u32(c)
            if skip(c, size, 1) and 0 < size <= self.raw.shape[0] - self.raw_used:
                memcpy(&self.raw[self.raw_used], c.at - size, size)
                self.raw_starts[i], self.raw_lengths[i] = self.raw_used, size
                self.raw_used += size
        skip_user_state(c, layout)
        self.latency[i] = <uint32_t>u64(c) if fields & WEIGHTS else 0
        self.data_src[i] = u64(c) if fields & DATA_SRC else 0
        skip(c, fields & TRANSACTION != 0, 8)
        if fields & REGS_INTR:
            skip_registers(c, layout.sample_regs_intr)
        self.physical[i] = u64(c) if fields & PHYS_ADDR else 0
        if is_guest:
            self.ip[i] = self.address[i] = 0
            self.guests += 1
        return not c.overrun


cdef inline uint16_t enter_record(Cursor *c, int64_t offset) noexcept nogil:
    """Narrow the cursor to the body of the record at `offset`, and give its `misc`."""
    skip(c, offset, 1)
    skip(c, 1, 4)
    cdef uint16_t misc = u16(c)
    cdef uint64_t size = u16(c) - <uint64_t>8
    if skip(c, size, 1):
        c.at, c.end = c.at - size, c.at
    return misc


def decode_samples(
    const uint8_t[::1] data,
    const int64_t[::1] offsets,
    bint swap,
    const uint64_t[:, ::1] layouts,
    Py_ssize_t id_position,
    const uint64_t[::1] ids,
    const int32_t[::1] id_events,
    out,
):
    if len(out) != offsets.shape[0] or layouts.shape[1] != 6 or ids.shape[0] != id_events.shape[0]:
        raise ValueError("the arrays do not match")
    cdef Columns columns = Columns(out)
    cdef Cursor c, peek
    cdef Py_ssize_t i
    cdef uint16_t misc
    cdef int32_t event = 0
    cdef uint64_t id = 0, last_id
    for i in range(offsets.shape[0]):
        c = Cursor(&data[0], &data[0] + data.shape[0], swap, False)
        misc = enter_record(&c, offsets[i])
        if id_position >= 0:
            peek = Cursor(c.at, c.end, swap, False)
            skip(&peek, id_position, 8)
            last_id, id = id, u64(&peek)
            if i == 0 or id != last_id:
                event = event_of(id, &ids[0], &id_events[0], ids.shape[0])
        columns.event[i] = -1
        if 0 <= event < layouts.shape[0]:
            if columns.fill(i, &c, misc, <const Layout *>&layouts[event, 0]):
                columns.event[i] = event
    return columns.guests
