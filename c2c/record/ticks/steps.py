"""The small program that turns one tick's registers into addresses."""

from enum import IntEnum
from typing import NamedTuple

from structprof.c2c.perfdata.ticks import Flag, Outcome
from structprof.layout.machine.instruction import IMAGE

# A formula's inputs are the registers by DWARF number, the load bias, then what steps compute.
FIRST_TEMPORARY = IMAGE + 1
MOST_INPUTS = 64
MOST_TERMS = 4


class Action(IntEnum):
    FETCH = 0  # output = memory[first]: from the copied stack, else as last learnt
    LEARN = 1  # memory[first] is second
    ZERO_EXTEND = 2  # output = the low half of first
    SIGN_EXTEND = 3
    ACCESS = 4  # store an access to first, from the base second


class Formula(NamedTuple):
    constant: int
    terms: tuple[tuple[int, int], ...]  # each an input and its factor


class Step(NamedTuple):
    action: Action
    first: Formula | None = None
    second: Formula | None = None
    output: int = 0
    ip_offset: int = 0
    width: int = 0
    flags: Flag = Flag(0)
    failure: Outcome = Outcome.OVERWRITTEN  # what to store if there is no address


def failing(outcome: Outcome) -> Step:
    return Step(Action.ACCESS, failure=outcome)
