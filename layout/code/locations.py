"""From the location attributes of variables to their places."""

from collections.abc import Iterator

from structprof.layout.binaries.intervals import Range
from structprof.layout.code.expressions import FRAME_BASE, Location, decode
from structprof.layout.code.lists import location_list
from structprof.layout.code.places import Place
from structprof.layout.readers.dwarf._die import Die
from structprof.layout.readers.dwarf.constants import At


class PlaceReader:
    """Reads the locations of the variables in one function."""

    def __init__(self, function: Die, ranges: list[Range]) -> None:
        self._decoded: dict[bytes, list[Location]] = {}
        # A frame base is an address, whether it is said to be in a register or to be computed.
        self._frame_bases = [
            base
            for base in self._stated(function, At.FRAME_BASE, ranges)
            if base.register != FRAME_BASE
        ]

    def places(self, variable: Die, scope: list[Range]) -> list[Place]:
        places: list[Place] = []
        for place in self._stated(variable, At.LOCATION, scope):
            places += self._rebased(place) if place.register == FRAME_BASE else [place]
        return places

    def _rebased(self, place: Place) -> Iterator[Place]:
        for base in self._frame_bases:
            start, end = max(place.start, base.start), min(place.end, base.end)
            if start < end:
                offset = base.offset + place.offset
                yield place._replace(start=start, end=end, register=base.register, offset=offset)

    def _stated(self, die: Die, attribute: int, scope: list[Range]) -> Iterator[Place]:
        value = die.get(attribute)
        if isinstance(value, bytes):
            entries = [(start, end, value) for start, end in scope]
        else:
            entries = list(location_list(die.unit, value)) if isinstance(value, int) else []
        for start, end, expression in entries:
            if expression not in self._decoded:
                self._decoded[expression] = decode(expression, die.unit)
            for location in self._decoded[expression]:
                yield Place(start, end, *location)
