"""`MergeCompilerRegions`: joins neighbouring regions of one compiler, where no cycle results."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tvm.ir.transform import Pass

from tvm_ascend.relay.expr import post_order
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.op.annotation import is_begin, is_end
from tvm_ascend.relay.regions import DEFAULT, AnnotatedRegionSet, Region, open_parts, rewritten
from tvm_ascend.relay.scopes import homes_of
from tvm_ascend.relay.transform.passes import expression_pass

__all__ = ["MergeCompilerRegions"]


def MergeCompilerRegions() -> Pass:
    """Remove each `compiler_end` and `compiler_begin` between regions that can run as one.

    Two regions stay apart if one also reaches the other through something else, and if only one
    of them is in a branch of an `If`.
    """
    return expression_pass("MergeCompilerRegions", 0, lambda function, _: _merged(function))


def _merged(function: Function) -> Any:
    regions = AnnotatedRegionSet(function)
    graph = _Groups()

    def sources(vertex: Any) -> Sequence[Any]:
        nodes = vertex.nodes if isinstance(vertex, Region) else [vertex]
        read = dict.fromkeys(regions[part] or part for node in nodes for part in open_parts(node))
        return [source for source in read if source is not vertex]

    homes: dict[Any, Any] = {}
    for inner in post_order(function, open_parts):
        if isinstance(inner, Function) and open_parts(inner):
            homes |= homes_of(inner.result)

    def scope(region: Region) -> Any:
        return min((homes[node] for node in region.nodes if node in homes), key=lambda s: s.level)

    # The host's regions merge last, as each merge can stand in the way of another.
    waiting = []
    for vertex in post_order(function, sources):
        read = sources(vertex)
        graph.add(vertex, read)
        if isinstance(vertex, Region):
            for source in read:
                is_alike = isinstance(source, Region) and source.target == vertex.target
                if is_alike and scope(source) is scope(vertex):
                    if vertex.target == DEFAULT:
                        waiting.append((source, vertex))
                    else:
                        graph.merge(source, vertex)
    for source, vertex in waiting:
        graph.merge(source, vertex)

    def join(old: Any, new: Any) -> Any:
        if not is_begin(old) or not is_end(end := old.args[0]):
            return new
        is_inside = graph.group(regions[old]) is graph.group(regions[end])
        return new.args[0].args[0] if is_inside else new

    return rewritten(function, join)


class _Groups:
    """A graph without cycles, whose vertices can be merged."""

    def __init__(self) -> None:
        self._leaders: dict[Any, Any] = {}
        self._readers: dict[Any, list[Any]] = defaultdict(list)  # of each group's leader

    def add(self, vertex: Any, sources: Sequence[Any]) -> None:
        for source in sources:
            self._readers[self.group(source)].append(vertex)

    def group(self, vertex: Any) -> Any:
        path = []
        while vertex in self._leaders:
            path.append(vertex)
            vertex = self._leaders[vertex]
        self._leaders |= dict.fromkeys(path, vertex)
        return vertex

    def merge(self, source: Any, reader: Any) -> None:
        """Unless the reader also depends on the source through a third group."""
        source, reader = self.group(source), self.group(reader)
        others = [each for each in self._read_by(source) if each is not reader]
        if source is reader or self._reach(others, reader):
            return
        self._leaders[reader] = source
        self._readers[source] = others + self._readers.pop(reader, [])

    def _read_by(self, group: Any) -> set[Any]:
        return set(map(self.group, self._readers[group])) - {group}

    def _reach(self, starts: list[Any], goal: Any) -> bool:
        pending, seen = list(starts), set(starts)
        while pending and goal not in seen:
            found = self._read_by(pending.pop()) - seen
            pending += found
            seen |= found
        return goal in seen
