"""Bounds on walks through types, which corrupt debug info can make endless or vast."""

from structprof.errors import StructprofError
from structprof.layout.model import MAX_DEPTH

_MAX_MEMBERS = 200_000


class CorruptTypeError(StructprofError):
    def __init__(self) -> None:
        super().__init__("its debug info is corrupt: a type holds itself, or is impossibly large")


class Budget:
    """For one walk through the records nested in a type."""

    def __init__(self) -> None:
        self._left = _MAX_MEMBERS

    def spend(self, members: int, depth: int) -> None:
        self._left -= members
        # Half the usual depth, since each level of such a walk takes several Python frames.
        if self._left < 0 or depth > MAX_DEPTH // 2:
            raise CorruptTypeError
