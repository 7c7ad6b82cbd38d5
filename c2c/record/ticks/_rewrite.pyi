from collections.abc import Callable, Container, Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from structprof.c2c.record.ticks._plans import Plan
from structprof.layout.code.unwinding import UnwindRule

def split(records: bytes, ids: Container[int]) -> tuple[bytearray, list[bytes], list[int]]:
    """All that is no tick; the records that are no samples; and where each tick starts."""

class Unwind:
    def __init__(self, rule: UnwindRule, frame_pointer: int) -> None: ...

class _Code(Protocol):
    @property
    def plans(self) -> Mapping[int, Plan]: ...
    @property
    def unwinds(self) -> Mapping[int, Unwind | None]: ...

class _KernelCode(Protocol):
    @property
    def plans(self) -> Mapping[int, Plan]: ...
    @property
    def cpu_offsets(self) -> Sequence[int]: ...

class Rewriter:
    def __init__(
        self,
        code_of: Callable[[int], _Code],
        kernel: _KernelCode,
        order: Sequence[int],
        stack_pointer: int,
        frame_pointer: int,
        counted: bool,
    ) -> None:
        """`code_of` takes a pid. `order` numbers a sample's registers."""
    def rewrite(self, records: bytes, ticks: NDArray[np.int64]) -> bytearray: ...
