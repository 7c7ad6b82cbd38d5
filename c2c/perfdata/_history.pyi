import numpy as np
from numpy.typing import NDArray

def latest(
    keys: NDArray[np.int32],
    times: NDArray[np.uint64],
    values: NDArray[np.int32],
    wanted_keys: NDArray[np.int32],
    wanted_times: NDArray[np.uint64],
) -> NDArray[np.int32]:
    """Each wanted key's last value up to its time, or -1. Entries are sorted by key and time."""

class RangeMaps:
    """Maps from address ranges to numbers, of which every version stays readable.

    Version 0 is empty. An address outside all ranges, or of no version, gives -1.
    """

    def assign(self, version: int, start: int, end: int, value: int) -> int:
        """A new version, in which the range hides whatever it overlaps."""

    def get(self, version: int, address: int) -> int: ...
    def get_many(
        self,
        versions: NDArray[np.int32],
        fallbacks: NDArray[np.int32],
        addresses: NDArray[np.uint64],
    ) -> NDArray[np.int32]:
        """What a version lacks is looked up in its fallback. No thread may assign meanwhile."""
