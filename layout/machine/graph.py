"""A function's instructions and basic blocks."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from structprof.layout.machine.instruction import Effects, Flow, Machine, Outline

# Above any compiled function; a larger "function" is a symbol with a wrong size.
LARGEST_FUNCTION = 1 << 20
_ENDS_BLOCK = (Flow.BRANCH, Flow.JUMP, Flow.STOP)


@dataclass(eq=False)
class Block:
    instructions: list[Outline]
    predecessors: list["Block"] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)

    @property
    def start(self) -> int:
        return self.instructions[0].address

    @property
    def end(self) -> int:
        return self.instructions[-1].end


class Graph:
    """The control flow of one function.

    Computed jumps are not followed: the cases of a `switch` table, like exception handlers, are
    blocks with no predecessor.
    """

    def __init__(
        self,
        machine: Machine,
        read: Callable[[int, int], bytes],
        entry: int,
        ranges: Iterable[tuple[int, int]],
    ) -> None:
        self.machine = machine
        self.entry = entry
        self._read = read
        self._effects: dict[int, Effects] = {}
        outlines = [
            outline
            for start, end in sorted(ranges)
            for outline in machine.outline(read(start, min(end - start, LARGEST_FUNCTION)), start)
        ]
        self.blocks = list(_blocks(outlines, entry))
        self._starts = [block.start for block in self.blocks]
        self._link()

    def find(self, address: int) -> tuple[Block, int] | None:
        """The block of the instruction that starts at `address`, and its place in the block."""
        found = self.find_before(address + 1)
        return found if found and found[0].instructions[found[1]].address == address else None

    def find_before(self, address: int) -> tuple[Block, int] | None:
        """The same for the last instruction that starts below `address`."""
        number = bisect_right(self._starts, address - 1) - 1
        if number < 0:
            return None
        block = self.blocks[number]
        return block, bisect_right(block.instructions, address - 1, key=lambda one: one.address) - 1

    def effects(self, instruction: Outline) -> Effects:
        address = instruction.address
        if address not in self._effects:
            code = self._read(address, instruction.end - address)
            self._effects[address] = self.machine.effects(code, address)
        return self._effects[address]

    def _link(self) -> None:
        by_start = dict(zip(self._starts, self.blocks, strict=True))
        for block in self.blocks:
            last = block.instructions[-1]
            following = [] if last.flow in (Flow.JUMP, Flow.STOP) else [last.end]
            if last.flow in (Flow.BRANCH, Flow.JUMP) and last.target is not None:
                following.append(last.target)
            block.successors = [by_start[at] for at in dict.fromkeys(following) if at in by_start]
            for successor in block.successors:
                successor.predecessors.append(block)


def _blocks(outlines: list[Outline], entry: int) -> Iterator[Block]:
    targets = {one.target for one in outlines if one.flow is not Flow.CALL} | {entry}
    run: list[Outline] = []
    falls_in = False
    for one in outlines:
        if run and (one.address in targets or one.address != run[-1].end):
            yield Block(run)
            run = []
        # Padding that nothing reaches would look like a second way into the block after it.
        if one.flow is Flow.PADDING and not falls_in and one.address not in targets:
            continue
        run.append(one)
        falls_in = one.flow not in (Flow.JUMP, Flow.STOP)
        if one.flow in _ENDS_BLOCK:
            yield Block(run)
            run = []
    if run:
        yield Block(run)
