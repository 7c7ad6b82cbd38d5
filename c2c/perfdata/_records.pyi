from typing import Any

import numpy as np
from numpy.typing import NDArray

from structprof.c2c.perfdata.samples import Samples

def frame(data: bytes, swap: bool) -> tuple[NDArray[np.int64], NDArray[np.uint32], int, bool]:
    """Offsets and types of whole records, the bytes they cover, and whether nonsense follows.

    Stops after a record whose payload lies outside it.
    """

def survey(
    data: bytes,
    records: NDArray[np.int64],
    types: NDArray[np.uint32],
    swap: bool,
    layouts: NDArray[np.uint64],
    id_position: int,
    ids: NDArray[np.uint64],
    id_events: NDArray[np.int32],
) -> tuple[list[NDArray[Any]], NDArray[np.int64], int, int]:
    """The offset, event, time and data_src of each sound sample among the records; for each event
    the numbers of samples, accesses and loads; and the numbers of unreadable and guests' samples.

    `layouts` has a row for each event: sample_type, read_format, branch_sample_type,
    sample_regs_user, sample_regs_intr and sample_period; then a sample's size, or 0, and where
    its time and data_src lie. The word at `id_position` is looked up in the sorted `ids`; if it is
    negative, every sample is the first event's.
    """

def decode_samples(
    buffers: tuple[bytes, ...],
    in_buffer: NDArray[np.int32],
    offsets: NDArray[np.int64],
    events: NDArray[np.int32],
    rows: NDArray[np.int64],
    swap: bool,
    layouts: NDArray[np.uint64],
    out: Samples,
) -> tuple[int, int]:
    """Fill `out` with these rows of the surveyed samples. Returns the callers and raw bytes used.

    The addresses of guests are left 0: they would be taken for the host's.
    """
