"""Finds the accesses in ticks that are about to be stored."""

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    SAMPLE = 9
    USER_MODE = 2
    CALLCHAIN_WORD = 8


def find_accesses(const uint8_t[::1] records, ids, Py_ssize_t access_size):
    cdef Py_ssize_t at = 0, size, place, end
    cdef const uint64_t *words
    found = []
    while at + 8 <= records.shape[0]:
        words = <const uint64_t *>&records[at]
        size = (<const uint16_t *>words)[3]
        if size < 8 or at + size > records.shape[0]:
            raise ValueError("a record runs past the end of its round")
        if (
            (<const uint32_t *>words)[0] == SAMPLE
            and (<const uint16_t *>words)[2] & 7 == USER_MODE
            and size > 8 * (CALLCHAIN_WORD + 1)
            and words[CALLCHAIN_WORD] < <uint64_t>size
            and words[1] in ids
        ):
            # After the chain come the payload's size and version; the last word is data_src.
            place = at + 8 * (CALLCHAIN_WORD + 2 + <Py_ssize_t>words[CALLCHAIN_WORD])
            end = at + size - 8
            if place + access_size <= end:
                found.append((at, place, (end - place) // access_size))
        at += size
    return found
