"""Sums by key, over any number of batches."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from structprof.c2c.grouping import Groups
from structprof.c2c.perfdata.samples import Rows

Row = TypeVar("Row", bound=tuple[Any, ...])


class Tally(Generic[Row]):
    """A table of named tuples. Its integer fields are the key, and its floats are summed."""

    def __init__(self, row: type[Row]) -> None:
        self._row = row
        self._keys = [name for name, kind in row.__annotations__.items() if kind is not float]
        self.columns: dict[str, NDArray[Any]] = {
            name: np.empty(0, np.int64 if name in self._keys else np.float64)
            for name in row.__annotations__
        }

    def __len__(self) -> int:
        return len(self.columns[self._keys[0]])

    def __iter__(self) -> Iterator[Row]:
        rows = zip(*(column.tolist() for column in self.columns.values()), strict=True)
        return (self._row(*row) for row in rows)

    def add(self, rows: Rows = slice(None), /, **columns: NDArray[Any] | int) -> None:
        """Add these rows of the columns. A number stands for a column that holds only it."""
        new = dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))
        both = {
            name: np.concatenate([old, new[name][rows].astype(old.dtype)])
            for name, old in self.columns.items()
        }
        groups = Groups(*(both[name] for name in self._keys))
        self.columns = {
            name: column[groups.first]
            if name in self._keys
            else np.bincount(groups.of_row, column, len(groups))
            for name, column in both.items()
        }

    def keep(self, rows: NDArray[np.bool_]) -> None:
        self.columns = {name: column[rows] for name, column in self.columns.items()}
