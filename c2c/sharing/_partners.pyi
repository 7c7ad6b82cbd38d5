from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

from structprof.c2c.sharing.batch import Batch

_Ints = NDArray[np.int64]
_Rows = NDArray[np.int32]

class Seen(IntFlag):
    REPEATS = 1
    RETAKES = 2
    INTERRUPTED = 4
    ELSEWHERE = 8
    RETURNS = 16
    RIVALLED = 32
    OWN_HANDOVER = 64
    OTHER_HANDOVER = 128

class Search:
    """Two accesses conflict if either writes, and neither their cores nor threads are the same."""

    def __init__(
        self,
        cell_starts: _Ints,
        start: _Ints,
        end: _Ints,
        writes: NDArray[np.bool_],
        window: int,
        middle: int,
    ) -> None:
        """Cells come by line and then `start`. Those of line `i` begin at `cell_starts[i]`."""

    def find(
        self, batch: Batch, cell: _Ints, order: _Ints, starts: _Rows
    ) -> tuple[_Rows, _Rows, _Rows, NDArray[np.uint8]]:
        """For each row of the stream in `order`: its distinct access, its partner's on the same
        bytes and on others (or -1), and its `Seen`.

        `order` is by line and then time, with line `i` beginning at `starts[i]`. `cell` has that of
        each distinct access.
        """
