"""A round of decoded ticks, as columns that can be amended."""

from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

from structprof.c2c.perfdata.ticks import ACCESS
from structprof.c2c.record.watch._stored import find_accesses

# The start of a stored tick, as ticks/decoder.py's STORED_SAMPLE_TYPE makes it.
_HEAD = np.dtype(
    {
        "names": ["ip", "pid", "tid", "time", "cpu"],
        "formats": ["<u8", "<i4", "<i4", "<u8", "<i4"],
        "offsets": [16, 24, 28, 32, 48],
    }
)


class Round:
    """A row for each access: `ticks` holds its sample, and `first` marks the charged ones."""

    def __init__(self, records: bytes, ids: Container[int]) -> None:
        self.records = bytearray(records)
        found = np.array(find_accesses(self.records, ids, ACCESS.itemsize), np.int64)
        starts, places, counts = found.reshape(-1, 3).T
        number = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        self._places = np.repeat(places, counts) + number * ACCESS.itemsize
        self.first = number == 0
        self.ticks = self._gather(np.repeat(starts, counts), _HEAD)
        self.accesses = self._gather(self._places, ACCESS)

    def amend(self, row: int, access: NDArray[np.void]) -> None:
        place = self._places[row]
        self.records[place : place + ACCESS.itemsize] = access.tobytes()

    def _gather(self, places: NDArray[np.int64], kind: np.dtype[np.void]) -> NDArray[np.void]:
        data = np.frombuffer(self.records, np.uint8)
        rows: NDArray[np.void] = data[places[:, None] + np.arange(kind.itemsize)].view(kind)
        return rows.ravel()
