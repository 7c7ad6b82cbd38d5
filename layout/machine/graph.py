"""A function's instructions and basic blocks."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from structprof.layout.machine.instruction import Effects, Flow, Machine, Outline
from structprof.layout.machine.jump_tables import MOST_CASES, Table, table_of

# Above any compiled function; a larger "function" is a symbol with a wrong size.
LARGEST_FUNCTION = 1 << 20
# Each handler of a threaded interpreter jumps to every other: too many edges, which tell nothing.
_MOST_JUMPS_A_TABLE = 8
_NO_FALL = (Flow.JUMP, Flow.RETURN, Flow.STOP)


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

    A block has no predecessors where the ways into it are unknown, as for an exception handler.
    """

    def __init__(
        self,
        machine: Machine,
        read: Callable[[int, int], bytes],
        entry: int,
        ranges: Iterable[tuple[int, int]],
        returns: Callable[[Outline], bool] = lambda _: True,
    ) -> None:
        """`returns` says whether a call may come back."""
        self.machine = machine
        self.entry = entry
        self._read = read
        self._returns = returns
        self._effects: dict[int, Effects] = {}
        self._outlines = [
            outline
            for start, end in sorted(ranges)
            for outline in machine.outline(read(start, min(end - start, LARGEST_FUNCTION)), start)
        ]
        self.tables: dict[int, Table] = {}  # by the address of the jump
        self._build({}, set())
        # A jump in one table's case may find its own table only once that case is linked.
        while found := self._new_tables():
            self.tables |= found
            self._follow_tables()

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

    def _new_tables(self) -> dict[int, Table]:
        return {
            last.address: table
            for block in self.blocks
            if (last := block.instructions[-1]).flow is Flow.JUMP and last.target is None
            if last.address not in self.tables and (table := table_of(self, block))
        }

    def _follow_tables(self) -> None:
        instructions = {one.address for one in self._outlines}
        users = Counter(table.address for table in self.tables.values())
        targets: dict[Table, list[int]] = {}
        for table in set(self.tables.values()):
            room = (start - table.address for start in users if start > table.address)
            size = min([(table.cases or MOST_CASES) * table.width, *room])
            found = table.targets(self._read(table.address, size))
            # A checked table may also lead to a part of the function that is not in view.
            choose = filter if table.cases else takewhile
            targets[table] = list(choose(instructions.__contains__, found))
        cases, unknown = {}, set()
        for jump, table in self.tables.items():
            if users[table.address] > _MOST_JUMPS_A_TABLE:
                unknown.update(targets[table])
            else:
                cases[jump] = targets[table]
        self._build(cases, unknown)

    def _build(self, cases: dict[int, list[int]], unknown: set[int]) -> None:
        """`cases` are the targets of computed jumps, and `unknown` those of jumps left out."""
        leaders = {one.target for one in self._outlines if one.flow is not Flow.CALL}
        leaders.update([self.entry], unknown, *cases.values())
        self.blocks = list(_blocks(self._outlines, leaders))
        self._starts = [block.start for block in self.blocks]
        by_start = {block.start: block for block in self.blocks if block.start not in unknown}
        for block in self.blocks:
            last = block.instructions[-1]
            following = [last.end] if self._falls_through(block) else []
            if last.flow in (Flow.BRANCH, Flow.JUMP):
                following += cases.get(last.address, []) if last.target is None else [last.target]
            block.successors = [by_start[at] for at in dict.fromkeys(following) if at in by_start]
            for successor in block.successors:
                successor.predecessors.append(block)

    def _falls_through(self, block: Block) -> bool:
        real = (one for one in reversed(block.instructions) if one.flow is not Flow.PADDING)
        last = next(real, block.instructions[-1])
        return self._returns(last) if last.flow is Flow.CALL else last.flow not in _NO_FALL


def _blocks(outlines: list[Outline], leaders: set[int | None]) -> Iterator[Block]:
    run: list[Outline] = []
    falls_in = False
    for one in outlines:
        if run and (one.address in leaders or one.address != run[-1].end):
            yield Block(run)
            run = []
        # Padding that nothing reaches would look like a second way into the block after it.
        if one.flow is Flow.PADDING and not falls_in and one.address not in leaders:
            continue
        run.append(one)
        falls_in = one.flow not in _NO_FALL
        if one.flow is Flow.BRANCH or not falls_in:
            yield Block(run)
            run = []
    if run:
        yield Block(run)
