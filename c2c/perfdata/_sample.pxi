# Reading one sample record. It is part of _records.pyx.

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


cdef struct Layout:
    uint64_t sample_type
    uint64_t read_format
    uint64_t branch_sample_type
    uint64_t sample_regs_user
    uint64_t sample_regs_intr
    uint64_t sample_period
    # In bytes. The size is 0 if it varies, or if either of these fields is missing.
    uint64_t fixed_size
    uint64_t time_at
    uint64_t data_src_at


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


cdef struct Sample:
    uint64_t time, ip, address, physical, period, data_src
    int32_t pid, tid, cpu
    uint32_t latency
    uint16_t misc
    Cursor callers  # at their number
    Cursor raw


cdef inline bint read_sample(Cursor *c, const Layout *layout, Sample *out) noexcept nogil:
    """False if the fields overrun their record."""
    cdef uint64_t size, fields = layout.sample_type
    if fields & IDENTIFIER:
        skip(c, 1, 8)
    out.ip = u64(c) if fields & IP else 0
    out.pid = <int32_t>u32(c) if fields & TID else -1
    out.tid = <int32_t>u32(c) if fields & TID else -1
    out.time = u64(c) if fields & TIME else 0
    out.address = u64(c) if fields & ADDR else 0
    skip(c, (fields & ID != 0) + (fields & STREAM_ID != 0), 8)
    out.cpu = -1
    if fields & CPU:
        out.cpu = <int32_t>u32(c)
        skip(c, 1, 4)
    out.period = u64(c) if fields & PERIOD else layout.sample_period
    if fields & RARE:
        if fields & READ:
            skip_counts(c, layout.read_format)
        if fields & CALLCHAIN:
            out.callers = c[0]
            skip(c, u64(c), 8)
        if fields & RAW:
            size = u32(c)
            out.raw.at = c.at
            skip(c, size, 1)
            out.raw.end = c.at
        skip_user_state(c, layout)
    out.latency = <uint32_t>u64(c) if fields & WEIGHTS else 0
    out.data_src = u64(c) if fields & DATA_SRC else 0
    if fields & TRANSACTION:
        skip(c, 1, 8)
    if fields & REGS_INTR:
        skip_registers(c, layout.sample_regs_intr)
    out.physical = u64(c) if fields & PHYS_ADDR else 0
    return not c.overrun


cdef inline bint skim_sample(Cursor *c, const Layout *layout, Sample *out) noexcept nogil:
    """Likewise, but only the time and the data source are sure to be read."""
    if not layout.fixed_size:
        return read_sample(c, layout, out)
    out.time, out.data_src = word_at(c, layout.time_at), word_at(c, layout.data_src_at)
    return skip(c, layout.fixed_size, 1) and not c.overrun


cdef inline uint64_t word_at(const Cursor *c, uint64_t offset) noexcept nogil:
    cdef Cursor peek = Cursor(c.at, c.end, c.swap, False)
    return u64(&peek) if skip(&peek, offset, 1) else 0


cdef inline bint is_guest(uint16_t misc) noexcept nogil:
    return (misc & CPUMODE == GUEST_KERNEL) | (misc & CPUMODE == GUEST_USER)


cdef inline uint16_t enter_record(Cursor *c, int64_t offset) noexcept nogil:
    """Narrow the cursor to the body of the record at `offset`, and give its `misc`."""
    skip(c, offset, 1)
    skip(c, 1, 4)
    cdef uint16_t misc = u16(c)
    cdef uint64_t size = u16(c) - <uint64_t>8
    if skip(c, size, 1):
        c.at, c.end = c.at - size, c.at
    return misc
