"""Which blocks lie on every path to which others."""

from functools import cached_property

import networkx as nx

from structprof.layout.machine.graph import Block, Graph

_OUTSIDE = -1


class Dominance:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._flow: nx.DiGraph[int] = nx.DiGraph()
        self._flow.add_nodes_from([_OUTSIDE, *(block.start for block in graph.blocks)])
        for block in graph.blocks:
            self._flow.add_edges_from((block.start, one.start) for one in block.successors)
        # Blocks that are entered in unknown ways. So is a loop that nothing seems to lead to.
        self.open: set[Block] = set()
        reached: set[Block] = set()
        for block in sorted(
            graph.blocks, key=lambda one: (one.start != graph.entry, bool(one.predecessors))
        ):
            if block not in reached:
                self._flow.add_edge(_OUTSIDE, block.start)
                _reach(block, reached)
                if block.start != graph.entry:
                    self.open.add(block)

    def order(self) -> list[Block]:
        """Each block before its successors, loops aside."""
        by_start = {block.start: block for block in self._graph.blocks}
        finished = list(nx.dfs_postorder_nodes(self._flow, _OUTSIDE))[:-1]
        return [by_start[start] for start in reversed(finished)]

    def leads_to(self, first: int, second: int) -> bool:
        """Whether every path to the instruction at `second` runs the block of that at `first`."""
        outer, inner = self._spans.get(first), self._spans.get(second)
        return outer is not None and inner is not None and inner.start in outer

    @cached_property
    def _spans(self) -> dict[int, range]:
        """By instruction: the numbers of the blocks that its block dominates, its own first."""
        parents = nx.immediate_dominators(self._flow, _OUTSIDE)
        order = self.order()
        sizes = dict.fromkeys(self._flow, 1)
        for block in reversed(order):
            sizes[parents[block.start]] += sizes[block.start]
        free = {_OUTSIDE: 0}
        spans: dict[int, range] = {}
        for block in order:
            first = free[parents[block.start]]
            free[parents[block.start]] += sizes[block.start]
            free[block.start] = first + 1
            span = range(first, first + sizes[block.start])
            spans |= {one.address: span for one in block.instructions}
        return spans


def _reach(start: Block, reached: set[Block]) -> None:
    pending = [start]
    reached.add(start)
    while pending:
        new = [one for one in pending.pop().successors if one not in reached]
        reached.update(new)
        pending += new
