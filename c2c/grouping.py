"""Sum columns over the rows that agree in some keys."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Groups:
    def __init__(self, *keys: NDArray[Any]) -> None:
        order = np.lexsort(keys)
        is_first = np.zeros(len(order), np.bool_)
        is_first[:1] = True
        for key in keys:
            in_order = key[order]
            is_first[1:] |= in_order[1:] != in_order[:-1]
        self.first = order[is_first]  # a row of each group
        self.of_row = np.empty(len(order), np.int64)
        self.of_row[order] = np.cumsum(is_first) - 1

    def __len__(self) -> int:
        return len(self.first)

    def sums(self, column: NDArray[Any] | None = None) -> NDArray[np.int64]:
        """Without a column, the number of rows in each group."""
        return np.bincount(self.of_row, column, len(self)).astype(np.int64)

    def distinct(self, column: NDArray[Any]) -> list[tuple[int, int]]:
        """Each pair of a group and a value that occurs in it."""
        rows = Groups(column, self.of_row).first
        return list(zip(self.of_row[rows].tolist(), column[rows].tolist(), strict=True))

    def varies(self, column: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether each group holds more than one value."""
        return self.sums(column != column[self.first][self.of_row]) > 0
