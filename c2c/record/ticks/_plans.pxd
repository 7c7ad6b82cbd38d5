from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    MOST_INPUTS = 64
    MOST_TERMS = 4
    MOST_ACCESSES = 8
    IMAGE = 32
    HISTORY = 8

cdef enum Trust:
    UNKNOWN
    REMEMBERED
    EXACT

cdef struct Formula:
    int count  # -1 if there is no formula
    uint64_t constant
    int inputs[MOST_TERMS]
    uint64_t factors[MOST_TERMS]

# As c2c/perfdata/ticks.py reads it.
cdef packed struct Access:
    uint64_t address
    uint64_t base
    int32_t ip_offset
    uint16_t width
    uint8_t flags
    uint8_t outcome

cdef struct Step:
    int action
    int output
    Formula first
    Formula second
    Access access
    int relation
    bint holds
    bint is_mask

cdef struct Tick:
    uint64_t ip
    uint64_t time
    uint32_t tid
    const uint8_t *stack
    uint64_t stack_start
    uint64_t stack_size
    uint64_t values[MOST_INPUTS]
    Trust trust[MOST_INPUTS]

cdef struct Memo:
    uint64_t key
    uint64_t value
    uint64_t time
    uint32_t tid
    uint32_t streak

cdef struct History:
    uint32_t tid
    uint32_t count
    uint64_t ips[HISTORY]
    uint64_t stacks[HISTORY]

cdef bint read_stack(const Tick *tick, uint64_t address, uint64_t *value) noexcept

cdef class Memory:
    cdef Memo *memos
    cdef History *histories
    cdef History *history(self, uint32_t tid) noexcept
    cdef Memo *place(self, uint32_t tid, uint64_t key) noexcept
    cdef void learn(self, const Tick *tick, uint64_t key, uint64_t value) noexcept
    cdef Trust recall(self, const Tick *tick, uint64_t key, uint64_t *value) noexcept

cdef class Steps:
    cdef Step *steps
    cdef int count
    cdef int64_t loop_start, loop_end  # from the tick's ip
    cdef bint loop_calls
    cdef bint is_possible(self, Tick *tick, Memory memory) noexcept
    cdef bint is_looping(self, const Tick *tick, const History *history) noexcept
    cdef int run(self, Tick *tick, Memory memory, Access *accesses) noexcept

cdef class Plan:
    cdef Steps steps
    cdef list ways
    cdef uint64_t address
    cdef int run(self, Tick *tick, Memory memory, Access *accesses) noexcept
