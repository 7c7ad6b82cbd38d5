"""How the two sides of a conflict came to share a line."""

from enum import IntEnum

import numpy as np

from structprof.c2c.resolve.accesses import NONE, Accesses, Ints, Mask
from structprof.c2c.resolve.allocations import Allocations
from structprof.c2c.resolve.resolver import Resolver

# A program may carve a larger block into allocations of its own.
_SMALLEST_POOL = 1024


class Relation(IntEnum):
    UNKNOWN = 0
    FIELDS = 1
    ELEMENTS = 2
    GLOBALS = 3
    ALLOCATIONS = 4


def relate(resolver: Resolver, one: Accesses, other: Accesses) -> Ints:
    """For each pair of rows, which use different bytes of one line."""
    sizes = np.array([*(root.type.size or 0 for root in resolver.roots), 0], np.int64)
    records = np.array([*(root.is_users for root in resolver.roots), False])
    typed = (one.root != NONE) & (other.root != NONE)
    same_type = typed & (one.root == other.root)
    exact = one.is_exact & other.is_exact
    distance = np.abs(one.object_start - other.object_start)
    has_symbols = (one.symbol != NONE) & (other.symbol != NONE)
    same_array = (one.array_start != NONE) & (one.array_start == other.array_start)
    same_field = one.field == other.field
    in_elements = same_field | (same_array & (one.element_start != other.element_start))
    same_object = same_type & ((distance == 0) | ~exact)
    both_records = records[one.root] & records[other.root]
    apart, together = _by_allocation(resolver.allocations, one, other)
    in_step = same_type & (distance % np.maximum(sizes[one.root], 1) == 0)
    is_small = resolver.allocations.objects["size"][one.allocation] < _SMALLEST_POOL
    on_stack = resolver.stacks.hold(one) | resolver.stacks.hold(other)
    is_one_piece = on_stack | has_symbols | (together & is_small)
    # Plain numbers have a root for each pointer that reaches them.
    is_number = np.array([*(not root.is_record for root in resolver.roots), False])
    like_numbers = is_number[one.root] & is_number[other.root]
    like_numbers &= sizes[one.root] == sizes[other.root]
    cases = [
        (has_symbols & (one.symbol != other.symbol), Relation.GLOBALS),
        (apart, Relation.ALLOCATIONS),
        (same_object & in_elements, Relation.ELEMENTS),
        (same_object, Relation.FIELDS),
        ((together | on_stack) & in_step, Relation.ELEMENTS),
        (together & like_numbers, Relation.ELEMENTS),
        # Without the log: allocations mostly have a header or rounding between them.
        (same_type & (distance == sizes[one.root]), Relation.ELEMENTS),
        (has_symbols & ~typed, Relation.FIELDS),
        (same_type & ~both_records & same_field, Relation.ELEMENTS),
        (both_records & exact & ~is_one_piece, Relation.ALLOCATIONS),
    ]
    return np.select([case for case, _ in cases], [kind for _, kind in cases]).astype(np.int64)


def _by_allocation(allocations: Allocations, one: Accesses, other: Accesses) -> tuple[Mask, Mask]:
    """Whether the log shows two blocks, and whether one. One side's bounds are enough."""
    apart, together = np.zeros((2, len(one)), np.bool_)
    for this, that in ((one, other), (other, one)):
        is_block = allocations.is_block(this.allocation) & (this.space == that.space)
        inside = allocations.spans(this.allocation, that.address)
        apart |= is_block & ~inside
        together |= is_block & inside
    return apart, together
