from collections.abc import Sequence

from structprof.c2c.record.ticks.steps import Step

class Plan:
    def __init__(self, steps: Sequence[Step], address: int) -> None:
        """`address` is the link-time address of the instruction that the steps are for."""
