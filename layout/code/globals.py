"""The variables that have fixed addresses."""

from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

from structprof.layout.binaries.elf import ElfFile
from structprof.layout.binaries.symbols import Symbol, Symbols
from structprof.layout.code.damage import Damage
from structprof.layout.code.expressions import Location, decode
from structprof.layout.code.naming import linkage_name, source_name
from structprof.layout.code.places import PlaceKind
from structprof.layout.model import SourceLine, Type
from structprof.layout.readers.dwarf._die import Die
from structprof.layout.readers.dwarf._walk import variables
from structprof.layout.readers.dwarf.constants import At
from structprof.layout.readers.dwarf.reader import Dwarf


class Global(NamedTuple):
    """LLVM may split a struct into several variables. `address` is then where the whole would
    start, judging by the part that was asked about."""

    name: str
    type: Type
    address: int
    declared: SourceLine | None


class GlobalIndex:
    def __init__(self, elf: ElfFile, dwarf: Dwarf, symbols: Symbols, damage: Damage) -> None:
        self._dwarf = dwarf
        self._symbols = symbols
        self._starting_at: dict[int, list[tuple[Die, Location]]] = defaultdict(list)
        with damage:
            for unit in dwarf.units():
                with damage:
                    for die in variables(dwarf.full(unit)):
                        self._add(die, elf)
        self._starts = sorted(self._starting_at)
        self._described: dict[tuple[Die, Location], Global] = {}

    def _add(self, die: Die, elf: ElfFile) -> None:
        expression = die.get(At.LOCATION)
        for piece in decode(expression, die.unit) if isinstance(expression, bytes) else ():
            is_fixed = piece.kind is PlaceKind.MEMORY and piece.register is None
            if is_fixed and elf.is_loaded(piece.offset):
                self._starting_at[piece.offset].append((die, piece))

    def at(self, address: int) -> Global | None:
        symbol = self._symbols.object_at(address)
        after = bisect_right(self._starts, address)
        nearest = self._starts[max(after - 1, 0) : after]
        # The symbol's start comes first: a local constant may be said to lie inside a global.
        for start in [symbol.address, *nearest] if symbol else nearest:
            for die, piece in self._candidates(start, symbol):
                found = self._describe(die, piece)
                size = piece.piece_size or found.type.size or 0
                if symbol and symbol.address == start and _is_named(die, symbol):
                    size = max(size, symbol.size)  # a flexible array has its length only here
                if address < start + size:
                    return found
        return None

    def _candidates(self, start: int, symbol: Symbol | None) -> list[tuple[Die, Location]]:
        """Aliases, and variables of no size, share an address. The symbol tells which is meant."""
        candidates = self._starting_at.get(start, [])
        if symbol and len(candidates) > 1:
            return sorted(candidates, key=lambda each: not _is_named(each[0], symbol))
        return candidates

    def _describe(self, die: Die, piece: Location) -> Global:
        if (die, piece) not in self._described:
            self._described[die, piece] = Global(
                source_name(die),
                self._dwarf.type_of(die),
                piece.offset - piece.piece_offset,
                self._dwarf.declared(die),
            )
        return self._described[die, piece]


def _is_named(die: Die, symbol: Symbol) -> bool:
    """A static variable's symbol may be `name.0` or `function.name`."""
    name = linkage_name(die)
    return name == symbol.name or name in symbol.name.split(".")
