# cython: wraparound=False, initializedcheck=False, auto_pickle=False
# cython: show_performance_hints=False
"""A hash table whose keys are rows of NumPy columns."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

cimport cython

import os

import numpy as np

cdef extern from *:
    void __builtin_prefetch(const void *) nogil

cdef enum:
    BLOCK = 128  # rows, which are hashed together so that their cache misses overlap
    MOST_WORDS = 32  # in a key
    MOST_KEYS = 1 << 30

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15
# Unknown to whoever wrote the recording, who therefore cannot make its keys collide.
cdef uint64_t SEED = int.from_bytes(os.urandom(8), "little")

# Keys as words of 64 bits, into which narrow columns are packed.
cdef struct Block:
    uint64_t words[MOST_WORDS][BLOCK]
    uint64_t hashes[BLOCK]

cdef struct Column:
    Py_buffer view
    int word
    int shift

ctypedef fused Number:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline void pack(
    Block *block, const Column *column, Py_ssize_t start, Py_ssize_t count, Number value
) noexcept nogil:
    cdef Py_ssize_t i, stride = column.view.strides[0]
    cdef const char *at = <const char *>column.view.buf + start * stride
    cdef uint64_t *word = block.words[column.word]
    cdef int shift = column.shift
    for i in range(count):
        memcpy(&value, at + i * stride, sizeof(value))
        word[i] = word[i] | <uint64_t>value << shift if shift else value


cdef inline uint64_t mixed(uint64_t hashed, uint64_t word) noexcept nogil:
    return (hashed ^ hashed >> 32 ^ word) * GOLDEN


@cython.final
cdef class Index:
    # Open addressing. A slot holds a key's number plus 1, and half of them are always empty.
    cdef uint32_t[::1] slots
    cdef uint64_t[::1] keys  # `width` words for each number
    cdef list sizes
    cdef Py_ssize_t count, width
    cdef int shift  # from a hash to a slot

    def __len__(self):
        return self.count

    def number(self, *arrays):
        cdef Column columns[MOST_WORDS]
        cdef Py_ssize_t taken = 0, bits = 0, size
        if not 0 < len(arrays) <= MOST_WORDS:
            raise ValueError("too few or too many columns")
        arrays = tuple(sorted(arrays, key=lambda array: -array.itemsize))
        self.check(arrays)
        try:
            for array in arrays:
                PyObject_GetBuffer(array, &columns[taken].view, PyBUF_STRIDES)
                columns[taken].word, columns[taken].shift = bits // 64, bits % 64
                bits += 8 * columns[taken].view.itemsize
                taken += 1
            self.width = (bits + 63) // 64
            return self.look_up(columns, taken, len(arrays[0]))
        finally:
            for size in range(taken):
                PyBuffer_Release(&columns[size].view)

    cdef check(self, tuple arrays):
        """The columns are read through pointers, on the strength of this."""
        sizes = [array.itemsize for array in arrays]
        for array in arrays:
            if array.dtype.kind not in "biu" or array.shape != (len(arrays[0]),):
                raise ValueError("the columns must be integers, and of one length")
        if self.sizes is not None and sizes != self.sizes:
            raise ValueError("the columns differ from the earlier ones")
        self.sizes = sizes

    cdef tuple look_up(self, const Column *columns, Py_ssize_t taken, Py_ssize_t rows):
        self.make_room(self.count + rows)
        numbers_array, firsts_array = np.empty(rows, np.int64), np.empty(rows, np.int64)
        cdef int64_t[::1] numbers = numbers_array, firsts = firsts_array
        cdef Py_ssize_t known = self.count, start = 0, count
        cdef Block block
        with nogil:
            while start < rows:
                count = min(rows - start, BLOCK)
                self.load(&block, columns, taken, start, count)
                self.insert(&block, start, count, &numbers[start], &firsts[self.count - known])
                start += count
        return numbers_array, firsts_array[: self.count - known].copy()

    cdef int load(
        self, Block *block, const Column *columns, Py_ssize_t taken, Py_ssize_t start, Py_ssize_t count
    ) except -1 nogil:
        cdef Py_ssize_t i, word
        for i in range(taken):
            if columns[i].view.itemsize == 8:
                pack[uint64_t](block, &columns[i], start, count, 0)
            elif columns[i].view.itemsize == 4:
                pack[uint32_t](block, &columns[i], start, count, 0)
            elif columns[i].view.itemsize == 2:
                pack[uint16_t](block, &columns[i], start, count, 0)
            else:
                pack[uint8_t](block, &columns[i], start, count, 0)
        cdef uint64_t hashed
        cdef uint32_t[::1] slots = self.slots
        for i in range(count):
            hashed = SEED
            for word in range(self.width):
                hashed = mixed(hashed, block.words[word][i])
            block.hashes[i] = mixed(hashed, 0) >> self.shift
            __builtin_prefetch(&slots[block.hashes[i]])
        return 0

    cdef int insert(
        self, Block *block, Py_ssize_t start, Py_ssize_t count, int64_t *numbers, int64_t *firsts
    ) except -1 nogil:
        cdef uint32_t[::1] slots = self.slots
        cdef uint64_t[::1] keys = self.keys
        cdef Py_ssize_t i, word, slot, number, width = self.width
        cdef uint64_t *key
        cdef uint64_t difference
        for i in range(count):
            slot = block.hashes[i]
            while True:
                number = <Py_ssize_t>slots[slot] - 1
                if number < 0:
                    number = self.count
                    key = &keys[number * width]
                    for word in range(width):
                        key[word] = block.words[word][i]
                    slots[slot] = self.count = number + 1
                    firsts[0], firsts = start + i, firsts + 1
                    break
                key, difference = &keys[number * width], 0
                for word in range(width):
                    difference |= key[word] ^ block.words[word][i]
                if not difference:
                    break
                slot = (slot + 1) & (slots.shape[0] - 1)
            numbers[i] = number
        return 0

    cdef make_room(self, Py_ssize_t wanted):
        if self.shift and 2 * wanted <= self.slots.shape[0]:
            return
        if wanted > MOST_KEYS:
            raise MemoryError
        bits = int(2 * max(wanted, 1) - 1).bit_length()
        cdef uint32_t[::1] slots = np.zeros(1 << bits, np.uint32)
        cdef uint64_t[::1] keys = np.empty((1 << bits - 1) * self.width, np.uint64)
        cdef Py_ssize_t number, at, slot
        cdef uint64_t hashed
        self.shift = 64 - bits
        with nogil:
            for number in range(self.count):
                hashed = SEED
                for at in range(number * self.width, (number + 1) * self.width):
                    keys[at] = self.keys[at]
                    hashed = mixed(hashed, keys[at])
                slot = mixed(hashed, 0) >> self.shift
                while slots[slot]:
                    slot = (slot + 1) & (slots.shape[0] - 1)
                slots[slot] = number + 1
        self.slots, self.keys = slots, keys
