"""Samples as NumPy columns, whichever back end made them."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Item = TypeVar("Item", bound=np.generic)


@dataclass(frozen=True)
class Ragged(Generic[Item]):
    """A list for each sample: that of sample `i` is `values[starts[i]:][:lengths[i]]`."""

    values: NDArray[Item]
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]


@dataclass(frozen=True)
class Samples:
    """A batch of samples in time order. A field that was not recorded reads 0, an id -1."""

    event: NDArray[np.int32]  # index into the recording's events
    time: NDArray[np.uint64]  # nanoseconds
    pid: NDArray[np.int32]
    tid: NDArray[np.int32]
    cpu: NDArray[np.int32]
    in_kernel: NDArray[np.bool_]
    exact_ip: NDArray[np.bool_]  # the ip is the sampled instruction's own, with no skid
    ip: NDArray[np.uint64]
    address: NDArray[np.uint64]
    physical: NDArray[np.uint64]
    period: NDArray[np.uint64]
    latency: NDArray[np.uint32]  # cycles
    data_src: NDArray[np.uint64]
    callers: Ragged[np.uint64]  # return addresses, innermost first; no ip, no context marks
    raw: Ragged[np.uint8]

    def __len__(self) -> int:
        return len(self.time)
