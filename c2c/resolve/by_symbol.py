"""Evidence from symbols: the variable that an address lies in, or at least the mapping."""

import numpy as np
from numpy.typing import NDArray

from structprof.c2c.grouping import Groups
from structprof.c2c.perfdata.spaces import AddressSpaces
from structprof.c2c.resolve.accesses import NONE, Accesses, Evidence, Ints
from structprof.c2c.resolve.catalog import Fields, Roots
from structprof.c2c.resolve.images import Images, mapping_name, offset_in
from structprof.c2c.resolve.roots import Root
from structprof.layout.binaries.names import demangle
from structprof.layout.code.program import Program

_PAGE = np.uint64(4096)


class BySymbol:
    def __init__(self, spaces: AddressSpaces, images: Images, roots: Roots, fields: Fields) -> None:
        self._spaces = spaces
        self._images = images
        self._roots = roots
        self._fields = fields
        self._symbols: dict[tuple[Program, int], tuple[int, int, int, int]] = {}

    def name(self, accesses: Accesses) -> None:
        """Also gives every access with an address a region, for want of a better name."""
        known = np.flatnonzero(accesses.address)
        address, space, time = accesses.address[known], accesses.space[known], accesses.time[known]
        mapping = self._spaces.find(space, address, time)
        in_kernel = address.view(np.int64) < 0
        groups = Groups((mapping.astype(np.int64) << 32 | space) * 2 + in_kernel)
        order = np.argsort(groups.of_row, kind="stable")
        for members in np.split(order, np.cumsum(groups.sums()))[:-1]:
            rows, first = known[members], members[0]
            self._by_mapping(accesses, rows, int(mapping[first]))
            if mapping[first] >= 0 and not in_kernel[first]:
                image = self._images.data(int(mapping[first]), int(space[first]), int(time[first]))
                if image:
                    linked = accesses.address[rows] - np.uint64(image.bias % (1 << 64))
                    self._by_symbol(accesses, rows, image.program, linked)
        if in_kernel.any():
            self._in_kernel(accesses, known[in_kernel])

    def _in_kernel(self, accesses: Accesses, rows: Ints) -> None:
        """Its mappings cover neither per-CPU variables nor, in newer kernels, those of modules."""
        addresses = accesses.address[rows]
        for name, inside, offsets in self._images.kernel.regions(addresses):
            accesses.field[rows[inside]] = self._fields.region(name, is_symbol=False)
            accesses.offset[rows[inside]] = offsets.view(np.int64)
        for program, inside, linked in self._images.kernel.variables(addresses):
            self._by_symbol(accesses, rows[inside], program, linked)

    def _by_mapping(self, accesses: Accesses, rows: Ints, index: int) -> None:
        address = accesses.address[rows]
        if index < 0:  # a profile must not hold the address itself
            name = "[kernel page]" if address[0] >> np.uint64(63) else "[unmapped page]"
            offset = address % _PAGE
        else:
            mapping = self._spaces.mappings[index]
            name = mapping_name(mapping)
            offset = (
                address - np.uint64(mapping.start) + np.uint64(offset_in(mapping, mapping.start))
            )
        accesses.field[rows] = self._fields.region(name, is_symbol=False)
        accesses.offset[rows] = offset.view(np.int64)

    def _by_symbol(
        self, accesses: Accesses, rows: Ints, program: Program, linked: NDArray[np.uint64]
    ) -> None:
        starts, ends = program.symbols.object_extents
        place = np.searchsorted(starts, linked, "right") - 1
        inside = np.flatnonzero(linked < ends[place])
        if not len(inside):
            return
        rows = rows[inside]
        distinct, which = np.unique(place[inside], return_inverse=True)
        found = np.array([self._symbol(program, at) for at in distinct.tolist()])
        symbol, root, region, skipped = found[which].T
        accesses.symbol[rows], accesses.root[rows], accesses.field[rows] = symbol, root, region
        accesses.offset[rows] = (linked[inside] - starts[place[inside]]).view(np.int64) + skipped
        accesses.evidence[rows] = Evidence.SYMBOL

    def _symbol(self, program: Program, place: int) -> tuple[int, int, int, int]:
        """Its number, its root, its region, and its offset in the source's variable."""
        if (program, place) not in self._symbols:
            symbol = program.symbols.objects[place]
            variable = program.global_at(symbol.address)
            root, skipped = NONE, 0
            if variable and variable.type.size is not None:
                name, type_, _, declared, align = variable
                root = self._roots.number(
                    Root(type_, name, is_global=True, declared=declared, align=align)
                )
                skipped = symbol.address - variable.address  # clang splits some structs up
            region = self._fields.region(demangle(symbol.name), is_symbol=True)
            self._symbols[program, place] = len(self._symbols), root, region, skipped
        return self._symbols[program, place]
