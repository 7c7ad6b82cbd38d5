"""Put samples in time order, in bounded memory.

A file holds runs of samples, each from one CPU's buffer. A first pass cuts it into small chunks
and notes the earliest time in each. Loading chunks in that order, every sample before the next
chunk's earliest is in its final place, so only the chunks that overlap in time are held at once.
This needs no FINISHED_ROUND records, which may be missing or gigabytes apart.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from structprof.c2c.perfdata.samples import Samples

CHUNK_SIZE = 1 << 20  # bytes; more than any record
BATCH_SIZE = 250_000  # samples

_END_OF_TIME = 2**64 - 1


class Chunk(NamedTuple):
    earliest: int
    load: Callable[[], Samples]


def in_time_order(chunks: Iterable[Chunk], batch_size: int = BATCH_SIZE) -> Iterator[Samples]:
    ordered = sorted(chunks, key=lambda chunk: chunk.earliest)
    horizons = [chunk.earliest for chunk in ordered[1:]] + [_END_OF_TIME]
    held: list[Samples] = []
    for chunk, horizon in zip(ordered, horizons, strict=False):
        held.append(_sorted(chunk.load()))
        cuts = [int(part.time.searchsorted(np.uint64(horizon), "right")) for part in held]
        if sum(cuts) < batch_size and horizon != _END_OF_TIME:
            continue
        parts = list(zip(held, cuts, strict=True))
        ready = _sorted(Samples.concatenate([part[:cut] for part, cut in parts]))
        held = [part[cut:] for part, cut in parts if cut < len(part)]
        del parts
        pieces = max(len(ready) // batch_size, 1)
        size = -(-len(ready) // pieces) or 1
        for start in range(0, len(ready), size):
            yield ready[start : start + size]


def _sorted(samples: Samples) -> Samples:
    if (samples.time[:-1] <= samples.time[1:]).all():
        return samples
    return samples[np.argsort(samples.time, kind="stable")]
