"""Keeping the garbage collector away from a binary's types."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """Types live to the end, so looking for garbage among them is wasted time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # or the interpreter would look once more as it exits
        gc.enable()
