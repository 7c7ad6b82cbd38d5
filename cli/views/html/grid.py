"""Lays pieces out on a grid of bytes, a row for each cacheline."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from structprof.cli.views.members import Piece

# Rows are at most this wide; a longer line takes several.
WIDTH = 64
_MOST_LANES = 6


class Cell(NamedTuple):
    piece: Piece
    column: int  # from 1
    span: int
    lane: int  # from 1; members that overlap lie under one another
    continues: bool  # it began in an earlier row


class Row(NamedTuple):
    offset: int
    starts_line: bool
    cells: list[Cell]
    repeats: int = 1  # rows that one long member fills are drawn once


def grid(pieces: Sequence[Piece], line_size: int) -> list[Row]:
    width = min(line_size, WIDTH)
    pieces = [piece for piece in pieces if piece.bit_size > 0]
    edges = {at // width for piece in pieces for at in (piece.offset, piece.end - 1)}
    numbers = sorted(edges | {number + 1 for number in edges if number < max(edges)})
    cells: dict[int, list[Cell]] = defaultdict(list)
    waiting, present = sorted(pieces, key=lambda piece: -piece.bit_offset), list[Piece]()
    for number in numbers:
        start, end = number * width, (number + 1) * width
        while waiting and waiting[-1].offset < end:
            present.append(waiting.pop())
        present = [piece for piece in present if piece.end > start]
        lanes: list[int] = []  # where each is free from
        for piece in present:
            first, last = max(piece.offset, start) - start, min(piece.end, end) - start
            lane = next((at for at, free in enumerate(lanes) if free <= first), len(lanes))
            if lane < _MOST_LANES:
                lanes[lane : lane + 1] = [last]
                cells[number].append(
                    Cell(piece, first + 1, last - first, lane + 1, piece.offset < start)
                )
    following = [*numbers[1:], *(last + 1 for last in numbers[-1:])]
    return [
        Row(number * width, number * width % line_size == 0, cells[number], after - number)
        for number, after in zip(numbers, following, strict=True)
    ]
