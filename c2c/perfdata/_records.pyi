import numpy as np
from numpy.typing import NDArray

from structprof.c2c.perfdata.samples import Samples

def frame(data: bytes, swap: bool) -> tuple[NDArray[np.int64], NDArray[np.uint32], int, bool]:
    """Offsets and types of whole records, the bytes they cover, and whether nonsense follows.

    Stops after a record whose payload lies outside it.
    """

def decode_samples(
    data: bytes,
    offsets: NDArray[np.int64],
    swap: bool,
    layouts: NDArray[np.uint64],
    id_position: int,
    ids: NDArray[np.uint64],
    id_events: NDArray[np.int32],
    out: Samples,
) -> int:
    """Fill `out`, a row for each offset; a sample that cannot be read gets the event -1.

    `layouts` has a row for each event: sample_type, read_format, branch_sample_type,
    sample_regs_user, sample_regs_intr and sample_period. The word at `id_position` is looked up
    in the sorted `ids`; if it is negative, every sample is the first event's.

    Returns the number of samples from guests, whose addresses are left 0: they would be taken
    for the host's.
    """
