import numpy as np
from numpy.typing import NDArray

def decode(data: bytes, position: int) -> tuple[NDArray[np.void], int, int]:
    """The loads and stores, the bytes up to the last whole record, and the damaged records' number.

    `position` is that of `data` in its trace. The rows hold the packets' payloads as they stand:
    `ticks`, `pc`, `address`, `physical`, `events`, `latency` and `operation`, 0 if absent, and
    `context` and `source`, -1 if absent.
    """
