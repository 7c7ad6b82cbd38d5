"""Distilled bases.

A module built outside the kernel's tree is split from a small base of its own, which knows the
kernel's structs, unions and enums by name and size only.
"""

from structprof.btf.kinds import BtfKind
from structprof.btf.table import Btf

_STAND_INS = (BtfKind.STRUCT, BtfKind.UNION, BtfKind.ENUM)
_DISTILLED = {*_STAND_INS, BtfKind.INT, BtfKind.FLOAT, BtfKind.FWD}


def stand_ins(btf: Btf) -> set[int]:
    """The entries that only stand in for the kernel's; none unless the base is distilled."""
    base = btf.base
    if base is None or not _DISTILLED.issuperset(base.kinds[1:]):
        return set()
    found = set(base.ids(*_STAND_INS))
    return set() if any(map(base.item_count, found)) else found
