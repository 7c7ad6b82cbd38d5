from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]

class Seen(IntFlag):
    REPEATS = 1
    RETAKES = 2
    INTERRUPTED = 4
    ELSEWHERE = 8
    RETURNS = 16
    RIVALLED = 32

class Search:
    def __init__(
        self,
        line: _Ints,
        start: _Ints,
        end: _Ints,
        time: _Ints,
        core: _Ints,
        thread: _Ints,
        writes: NDArray[np.uint8],
        window: int,
        middle: int,
    ) -> None: ...
    def find(self, same: _Ints, other: _Ints, seen: NDArray[np.uint8]) -> None:
        """Fill in each row's partner on the same bytes and on others (or -1), and its `Seen`."""
