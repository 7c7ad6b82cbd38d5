# cython: wraparound=False, initializedcheck=False
"""Which files hold which words. A kernel's source is read once, not once for each question."""

from cpython cimport array
from libc.stdint cimport uint32_t

import array

cdef enum:
    _SLOTS = 1 << 16  # of the table that drops a file's repeated words
    _FILTER_BITS = 1 << 16

cdef uint32_t _SEED = 2166136261
cdef uint32_t _PRIME = 16777619
cdef unsigned char[256] _IS_LETTER
for _byte in range(256):
    _IS_LETTER[_byte] = _byte < 128 and (chr(_byte).isalnum() or chr(_byte) == "_")


cdef class WordIndex:
    cdef array.array _hashes  # of each file's words in turn
    cdef list _ends
    cdef uint32_t[::1] _recent

    def __init__(self):
        self._hashes = array.array("I")
        self._ends = []
        self._recent = array.array("I", bytes(4 * _SLOTS))

    def add(self, const unsigned char[::1] data):
        cdef Py_ssize_t size = data.shape[0], at = 0
        cdef uint32_t word, dotted = 0, salt = <uint32_t>(len(self._ends) + 1) * 2654435761u
        cdef uint32_t[::1] recent = self._recent
        cdef bint follows_dot = False
        cdef unsigned char byte
        cdef Py_ssize_t start

        while at < size:
            if not _IS_LETTER[data[at]]:
                at += 1
                continue
            start, word = at, _SEED
            while at < size and _IS_LETTER[data[at]]:
                word = (word ^ data[at]) * _PRIME
                at += 1
            if recent[word % _SLOTS] != word ^ salt and not 48 <= data[start] <= 57:
                recent[word % _SLOTS] = word ^ salt
                self._append(word)
            byte = data[at] if at < size else 0
            if (byte == 34 or byte == 62) and start and data[start - 1] == 46:
                self._append(dotted * _PRIME + word)  # `name.c"` or `name.h>`
            dotted = word
        self._ends.append(len(self._hashes))

    cdef inline void _append(self, uint32_t word) except *:
        array.extend_buffer(self._hashes, <char *>&word, 1)

    def holders(self, words):
        cdef dict found = {}, wanted = {}
        cdef unsigned char[::1] is_wanted = bytearray(_FILTER_BITS)
        cdef const uint32_t[::1] hashes
        cdef Py_ssize_t at = 0, end, number

        for word in words:
            found[word] = []
            wanted.setdefault(_hash(word), []).append(found[word])
            is_wanted[_hash(word) % _FILTER_BITS] = True
        if not len(self._hashes):
            return found
        hashes = self._hashes
        for number, end in enumerate(self._ends):
            while at < end:
                if is_wanted[hashes[at] % _FILTER_BITS]:
                    for numbers in wanted.get(hashes[at], ()):
                        if not numbers or numbers[len(numbers) - 1] != number:
                            numbers.append(number)
                at += 1
        return found


cdef uint32_t _hash(str word) except? 0:
    cdef uint32_t value = _SEED
    cdef unsigned char byte
    stem, dot, last = word.rpartition(".")
    for byte in last.encode("utf-8", "replace"):
        value = (value ^ byte) * _PRIME
    return _hash(stem.rpartition(".")[2]) * _PRIME + value if dot else value
