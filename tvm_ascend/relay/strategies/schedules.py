"""`te.create_schedule`. It follows each stage's loops, and reads off them the size of a tile.

No schedule changes a result. What one leaves open, the compiler chooses.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NoReturn

from tvm import te, tirx

from op_strategies.base.errors import AscendError
from op_strategies.kernels.automatic import Demands, ScheduleRefused
from op_strategies.lang.schedule.primitives import CORE_THREAD
from op_strategies.platform.units import Memory, ceil_div

_SCOPES = {"global", "local", "shared", *(memory.value for memory in Memory)}


def _refusing(reason: str) -> Callable[..., NoReturn]:
    def refuse(*_args: Any, **_options: Any) -> NoReturn:
        raise ScheduleRefused(f"{reason}. docs/relay-strategies.md lists the primitives.")

    return refuse


def _without_meaning(*names: str) -> Callable[[type], type]:
    def decorate(cls: type) -> type:
        for name in names:
            setattr(cls, name, _refusing(f"`{name}` has no meaning on the AI Core"))
        return cls

    return decorate


def _check_scope(scope: str | Memory) -> None:
    if not isinstance(scope, Memory) and str(scope).rpartition(".")[2].lower() not in _SCOPES:
        raise ScheduleRefused(f"the AI Core has no memory for the scope {scope!r}.")


@dataclass(frozen=True)
class _Loop:
    axis: tirx.IterVar
    roots: frozenset[int]  # the stage's axes that it runs through; none for those of a reduction
    is_outer: bool = False  # it counts tiles
    is_sized: bool = False  # a factor gave its extent
    is_bound: bool = False
    is_flat: bool = False  # vectorised or unrolled

    @property
    def extent(self) -> int:
        return int(self.axis.dom.extent)


@_without_meaning("tensorize", "pragma", "prefetch", "storage_align", "rolling_buffer")
@_without_meaning("transform_layout", "env_threads", "set_store_predicate")
class Stage:
    """The loops of one `te.compute`."""

    def __init__(self, op: Any, is_output: bool) -> None:
        self.op, self.is_output = op, is_output
        axes, reduced = (getattr(op, name, ()) for name in ("axis", "reduce_axis"))
        self._loops = [_Loop(axis, frozenset([number])) for number, axis in enumerate(axes)]
        self._loops += [_Loop(axis, frozenset()) for axis in reduced]
        self.shape = tuple(loop.extent for loop in self._loops[: len(axes)])

    @property
    def leaf_iter_vars(self) -> list[tirx.IterVar]:
        return [loop.axis for loop in self._loops]

    def _place(self, axis: tirx.IterVar) -> int:
        for at, loop in enumerate(self._loops):
            if isinstance(axis, tirx.IterVar) and loop.axis.same_as(axis):
                return at
        name = axis.var.name if isinstance(axis, tirx.IterVar) else axis
        raise AscendError(f"{name} is not, or no longer, a loop of the stage {self.op.name!r}.")

    def _mark(self, axis: tirx.IterVar, **marks: bool) -> None:
        at = self._place(axis)
        self._loops[at] = replace(self._loops[at], **marks)  # type: ignore[arg-type]

    def split(
        self,
        parent: tirx.IterVar,
        factor: int | None = None,
        nparts: int | None = None,
        disable_predication: bool = False,
    ) -> tuple[tirx.IterVar, tirx.IterVar]:
        at, given = self._place(parent), [int(n) for n in (factor, nparts) if n is not None]
        if len(given) != 1 or given[0] < 1:
            raise AscendError("split takes a factor or nparts, of 1 or more.")
        loop = self._loops[at]
        sizes = [ceil_div(loop.extent, given[0]), given[0]][:: 1 if nparts is None else -1]
        outer, inner = (
            tirx.IterVar((0, size), f"{parent.var.name}.{part}", parent.iter_type)
            for size, part in zip(sizes, ("outer", "inner"), strict=True)
        )
        self._loops[at : at + 1] = [
            _Loop(outer, loop.roots, is_outer=True),
            _Loop(inner, loop.roots, loop.is_outer, loop.is_sized or nparts is None),
        ]
        return outer, inner

    def fuse(self, *args: tirx.IterVar) -> tirx.IterVar:
        places = sorted(map(self._place, args))
        first = places[0] if places else 0
        loops = self._loops[first : first + len(places)]
        if places != [*range(first, first + len(places))] or len({not n.roots for n in loops}) > 1:
            raise AscendError("fuse takes neighbouring loops, all of a reduction or none.")
        name = ".".join([*(loop.axis.var.name for loop in loops), "fused"])
        axis = tirx.IterVar((0, math.prod(loop.extent for loop in loops)), name, 0)
        roots = functools.reduce(operator.or_, (n.roots for n in loops), frozenset[int]())
        marks = any(n.is_outer for n in loops), any(n.is_sized for n in loops)
        self._loops[first : first + len(loops)] = [
            _Loop(axis, roots if loops else _NO_AXIS, *marks)
        ]
        return axis

    def reorder(self, *args: tirx.IterVar) -> None:
        places = list(map(self._place, args))
        if len(set(places)) < len(places):
            raise AscendError("reorder is given a loop twice.")
        for at, loop in zip(sorted(places), [self._loops[at] for at in places], strict=True):
            self._loops[at] = loop

    def tile(
        self, x_parent: tirx.IterVar, y_parent: tirx.IterVar, x_factor: int, y_factor: int
    ) -> tuple[tirx.IterVar, ...]:
        (x_outer, x), (y_outer, y) = self.split(x_parent, x_factor), self.split(y_parent, y_factor)
        self.reorder(x_outer, y_outer, x, y)
        return x_outer, y_outer, x, y

    def parallel(self, var: tirx.IterVar) -> None:
        if not self._loops[self._place(var)].roots:
            raise ScheduleRefused("cores cannot share a reduction, as none can wait for another.")
        self._mark(var, is_outer=True, is_bound=True)

    def bind(self, ivar: tirx.IterVar, thread_ivar: tirx.IterVar) -> None:
        if not (tag := str(thread_ivar.thread_tag)).startswith("blockIdx."):
            raise ScheduleRefused(f"a core has no threads: `bind` to {CORE_THREAD}, not to {tag}.")
        self.parallel(ivar)

    def vectorize(self, var: tirx.IterVar) -> None:
        self._mark(var, is_flat=True)

    unroll = vectorize

    def compute_inline(self) -> None:
        if self.is_output:
            raise AscendError(f"{self.op.name!r} is an output, and is not computed within another.")

    def compute_at(self, parent: "Stage", scope: tirx.IterVar) -> None:
        parent._place(scope)
        self.compute_inline()

    def compute_root(self) -> None:
        if not self.is_output:
            _refusing("`compute_root` would keep a whole stage, and a kernel keeps only tiles")()

    def set_scope(self, scope: str | Memory) -> None:
        _check_scope(scope)

    def double_buffer(self) -> None:
        """What is loaded or stored has two slots in any case."""

    def demands(self) -> Demands:
        spatial = [loop for loop in self._loops if loop.roots]
        start = max((at for at, loop in enumerate(spatial, 1) if loop.is_outer), default=0)
        for loop in (n for n in self._loops if n.is_flat and (n.is_outer or n in spatial[:start])):
            _refusing(f"`vectorize` and `unroll` take a loop in a tile, not {loop.axis.var.name}")()
        tiles = [(loop.roots, loop.extent) for loop in spatial[start:] if loop.is_sized]
        inside = {root for loop in spatial[start:] for root in loop.roots}
        outside = frozenset(range(len(self.shape))) - inside
        bound = [loop.extent for loop in spatial if loop.is_bound]
        steps = [loop for loop in self._loops if not loop.roots][-1:]
        return Demands(
            (*tiles, (outside, 1)) if tiles and tiles[0][0] != _NO_AXIS else (),
            next((loop.extent for loop in steps if loop.is_sized), None),
            math.prod(bound) if bound else None,
        )


_NO_AXIS = frozenset([-1])  # for the loop that `fuse` makes of none, in a stage of one element


@_without_meaning("rfactor", "create_group")
class Schedule:
    def __init__(self, ops: Any) -> None:
        self.outputs = list(ops) if isinstance(ops, Sequence) else [ops]
        if not all(isinstance(op, te.tensor.Operation) for op in self.outputs):
            raise AscendError(
                "te.create_schedule takes operations, as in [out.op for out in outs]."
            )
        self.stage_map: dict[Any, Stage] = {}
        pending = list(self.outputs)
        while pending:
            if (op := pending.pop()) not in self.stage_map:
                self.stage_map[op] = Stage(op, op in self.outputs)
                pending += (tensor.op for tensor in op.input_tensors)

    @property
    def stages(self) -> list[Stage]:
        return list(reversed(self.stage_map.values()))

    def __getitem__(self, key: Any) -> Stage:
        if (stage := self.stage_map.get(getattr(key, "op", key))) is None:
            raise AscendError(f"The schedule has no stage for {getattr(key, 'name', key)!r}.")
        return stage

    def normalize(self) -> "Schedule":
        return self

    def cache_read(self, tensor: te.Tensor, scope: str | Memory, readers: Any) -> te.Tensor:
        """A kernel copies each operand to the chip a tile at a time in any case."""
        _check_scope(scope)
        copy = te.compute(tensor.shape, lambda *at: tensor[at], f"{self[tensor].op.name}.{scope}")
        self.stage_map[copy.op] = Stage(copy.op, is_output=False)
        return copy

    def cache_write(self, tensor: Any, scope: str | Memory) -> Any:
        """Likewise. The new stage takes over the reduction."""
        if isinstance(tensor, list | tuple):
            return [self.cache_write(each, scope) for each in tensor]
        _check_scope(scope)
        op = self[tensor].op
        own = _Cached(f"{op.name}.{scope}", op.axis, op.reduce_axis, op.input_tensors)
        self.stage_map[own] = Stage(own, is_output=False)
        self[tensor]._loops = [loop for loop in self[tensor]._loops if loop.roots]
        return SimpleNamespace(op=own, name=own.name, shape=tensor.shape, dtype=tensor.dtype)

    def demands(self) -> Demands:
        """All stages share one tile, so those that say something of it must agree."""

        def agreed(field: str, primitive: str) -> Iterator[Any]:
            given = {s: value for s in self.stages if (value := getattr(s.demands(), field))}
            shapes = {self[op].shape for op in self.outputs}
            for stage in given:
                if field != "depth" and {stage.shape} != shapes:
                    raise ScheduleRefused(
                        f"it has a `{primitive}` of the stage {stage.op.name!r}, which has not the "
                        "shape of each output. A stage is computed in the tiles of its reader."
                    )
            if len(set(given.values())) > 1:
                raise ScheduleRefused(f"its stages share one tile, and differ in `{primitive}`.")
            yield from given.values()

        tiles = next(agreed("tiles", "split"), ())
        return Demands(
            tiles, next(agreed("depth", "split"), None), next(agreed("cores", "bind"), None)
        )


@dataclass(frozen=True, eq=False)
class _Cached:
    name: str
    axis: Sequence[tirx.IterVar]
    reduce_axis: Sequence[tirx.IterVar]
    input_tensors: Sequence[te.Tensor]


def create_schedule(ops: Any) -> Schedule:
    """The schedule of an operation or a list of them, which as yet leaves everything open."""
    return Schedule(ops)


def default_schedule(outs: Any, *_args: Any, **_options: Any) -> Schedule:
    """Each schedule of `topi.generic`."""
    return Schedule([out.op for out in ([outs] if isinstance(outs, te.Tensor) else outs)])


def inline_stages(schedule: Schedule) -> None:
    """`te.schedule.AutoInlineInjective`: a kernel inlines every such stage in any case."""
