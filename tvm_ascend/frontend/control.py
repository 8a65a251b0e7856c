"""Branches and loops in Relax.

Relax has no loop, and a function that calls itself once a trip overflows the stack. So a loop is
a ladder of functions: the lowest makes one trip, and each other one calls the one below it once,
and again if the loop goes on. Twenty rungs make a million trips.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tvm
from tvm import relax, tirx

from op_strategies.base.errors import AscendError, InternalError
from tvm_ascend.frontend.builder import current
from tvm_ascend.frontend.ranges import active_ranges
from tvm_ascend.frontend.sizes import known
from tvm_ascend.frontend.symbolic import Size, is_static, same
from tvm_ascend.frontend.tensor import Tensor, concat, fields, from_sizes, full, op, stack, tensor
from tvm_ascend.frontend.weights import Unsupported

# A loop with a fixed number of trips is written out if that takes no more calls than this.
_MAX_UNROLLED = 4096
# The same, for one that cannot be a function: it builds a sequence, or its ranks change.
_MAX_UNROLLED_AT_NEED = 200_000
_LONGEST_SCAN = 1 << 24  # of an axis whose size depends on the data

# trip(number, carried values) gives whether to go on, the carried values, and one row of each
# stacked result.
Trip = Callable[[Tensor, list[Any]], tuple[Tensor, list[Any], list[Tensor]]]


@dataclass(frozen=True)
class _Kind:
    """A type in which None stands for a size that varies."""

    dtype: str
    shape: tuple[Size | None, ...]

    @staticmethod
    def of(value: Any) -> "_Kind":
        if not isinstance(value, Tensor):
            raise Unsupported(
                "A sequence cannot leave a branch or trip that is chosen at run time."
            )
        return _Kind(value.dtype, value.shape)

    def joined(self, other: "_Kind") -> "_Kind":
        if (self.dtype, len(self.shape)) != (other.dtype, len(other.shape)):
            raise Unsupported("The dtype or rank of one of its results is decided at run time.")
        pairs = zip(self.shape, other.shape, strict=True)
        shape = (None if a is None or b is None or not same(a, b) else a for a, b in pairs)
        return _Kind(self.dtype, tuple(shape))

    @property
    def varying(self) -> int:
        return sum(size is None for size in self.shape)

    def fresh_type(self) -> tvm.ir.Type:
        shape = [tirx.Var("size", "int64") if size is None else size for size in self.shape]
        return relax.TensorType(shape, self.dtype)


def _received(value: relax.Expr, kinds: Sequence[_Kind]) -> list[Tensor]:
    """The results of a branch or function, with a name for each size that it decided."""
    builder = current()
    return [
        Tensor(field)
        if all(isinstance(size, int) for size in kind.shape) and field.ty.shape is not None
        else Tensor(builder.match_cast(field, kind.fresh_type()))
        for field, kind in zip(fields(builder.emit(value)), kinds, strict=True)
    ]


def _closed(make: Callable[[], Sequence[Any]]) -> tuple[relax.SeqExpr, list[_Kind]]:
    builder = current()
    if active_ranges():
        raise Unsupported("Only a run decides which of its nodes it takes, or how often.")
    with builder.scope():
        results = make()
        kinds = list(map(_Kind.of, results))
        return builder.close(relax.Tuple([result.expr for result in results])), kinds


def branch(
    condition: Tensor, if_true: Callable[[], Sequence[Any]], if_false: Callable[[], Sequence[Any]]
) -> list[Any]:
    """A branch that is invalid for the present shapes is an error only when it is taken."""
    condition = condition.reshape()
    if (decided := known(condition)) is not None:
        return list(if_true() if decided else if_false())
    arms = []
    for make, other, avoided in ((if_true, if_false, False), (if_false, if_true, True)):
        try:
            arms.append(_closed(make))
        except (Unsupported, InternalError):
            raise
        except AscendError as error:
            message = f"A branch was taken that cannot run on these shapes. {error}"
            is_avoided = condition if avoided else ~condition
            return [op("Require", result, is_avoided, message=message) for result in other()]
    (true_body, true_kinds), (false_body, false_kinds) = arms
    kinds = [a.joined(b) for a, b in zip(true_kinds, false_kinds, strict=True)]
    return _received(relax.If(condition.expr, true_body, false_body), kinds)


def loop(
    trip: Trip, carried: list[Any], trips: Tensor | None, go: Tensor, limit: int
) -> tuple[list[Any], list[Tensor]]:
    """The last carried values, and the stacked rows. More than `limit` trips are an error."""
    trips, go = None if trips is None else trips.reshape(), go.reshape()
    fixed = None if trips is None or (array := known(trips)) is None else int(array)
    if fixed is not None and (done := _unrolled(trip, carried, fixed, go, limit, _MAX_UNROLLED)):
        return done
    try:
        return _rolled(trip, carried, trips, fixed, go, limit)
    except Unsupported:
        if trips is not None and fixed is None:
            raise
        count = limit + 1 if fixed is None else fixed
        if done := _unrolled(trip, carried, count, go, limit, _MAX_UNROLLED_AT_NEED):
            return done
        raise


def _unrolled(
    trip: Trip, carried: list[Any], trips: int, go: Tensor, limit: int, budget: int
) -> tuple[list[Any], list[Tensor]] | None:
    """None, with nothing emitted, if it takes too many calls or its end depends on the data."""
    builder, rows = current(), list[list[Tensor]]()
    kept, first = len(builder.steps), builder.count
    while len(rows) < trips and (goes_on := known(go)) is not None and goes_on:
        spent = builder.count - first + len(rows)
        if len(rows) >= limit or spent > budget or (len(rows) == 1 and spent * trips > budget):
            break
        go, carried, row = trip(tensor(len(rows), "int64"), carried)
        rows.append(row)
    if rows and (len(rows) == trips or ((goes_on := known(go)) is not None and not goes_on)):
        return carried, [stack(column) for column in zip(*rows, strict=True)]
    del builder.steps[kept:]
    return None


@dataclass(frozen=True)
class _Rung:
    """A function of the loop's state, and of what it captures from its surroundings."""

    name: tvm.ir.GlobalVar
    captured: Sequence[relax.Expr]
    results: Sequence[_Kind]

    def __call__(self, state: Sequence[Tensor]) -> list[Tensor]:
        arguments = [*(value.expr for value in state), *self.captured]
        return _received(relax.Call(self.name, arguments), self.results)


def _define(params: list[Tensor], body: relax.SeqExpr, results: Sequence[_Kind]) -> _Rung:
    own = [param.expr for param in params]
    free = relax.analysis.free_vars(relax.Function(own, body))
    captured = [var for var in free if isinstance(var.ty, relax.TensorType)]
    formal = [*own, *captured]
    if sizes := relax.analysis.free_symbolic_vars(relax.Function(formal, body)):
        captured.append(relax.ShapeExpr(sizes))
        formal.append(relax.Var("sizes", relax.ShapeType(sizes)))
    function = relax.utils.copy_with_new_vars(relax.Function(formal, body))
    module = current().module
    return _Rung(module.add_func(function, module.get_unique_name("loop")), captured, results)


def _rolled(
    trip: Trip, carried: list[Any], trips: Tensor | None, fixed: int | None, go: Tensor, limit: int
) -> tuple[list[Any], list[Tensor]]:
    """The state is the number of trips made, whether to go on, and the carried values."""
    name = (current().nodes or ("",))[-1]
    start = [tensor(0, "int64"), go if trips is None else go & (trips > 0), *carried]
    kinds, width = list(map(_Kind.of, start)), len(start)
    endless: list[bool] = []

    def parameters() -> list[Tensor]:
        return [Tensor(relax.Var(f"state{i}", kind.fresh_type())) for i, kind in enumerate(kinds)]

    def one_trip(state: list[Tensor]) -> list[Any]:
        goes_on, after, row = trip(state[0], state[2:])
        endless.append(bool(known(goes_on := goes_on.reshape())))
        done = op("CountTrip", state[0], limit=limit, name=name)
        if trips is not None:
            goes_on = done < trips if endless[-1] else goes_on & (done < trips)
        return [done, goes_on, *after, *(part.unsqueeze(0) for part in row)]

    # Sizes that a trip changes become symbolic, which may in turn change others.
    while True:
        state = parameters()
        body, results = _closed(lambda state=state: one_trip(state))  # type: ignore[misc]
        wider = [kind.joined(result) for kind, result in zip(kinds, results, strict=False)]
        if sum(kind.varying for kind in wider) == sum(kind.varying for kind in kinds):
            break
        kinds = wider
    rows = [
        _Kind(row.dtype, (None, *(n if isinstance(n, int) else None for n in row.shape[1:])))
        for row in results[width:]
    ]
    rung = _define(state, body, [*kinds, *rows])

    def twice(below: _Rung, state: list[Tensor]) -> list[Tensor]:
        first = below(state)

        def again() -> list[Tensor]:
            second = below(first[:width])
            pairs = zip(first[width:], second[width:], strict=True)
            return [*second[:width], *(concat(pair, 0) for pair in pairs)]

        return branch(first[1], again, lambda: first)

    most = limit + 1 if fixed is None else min(fixed, limit + 1)
    for _ in range(max(most - 1, 0).bit_length()):
        state = parameters()
        body, _kinds = _closed(lambda below=rung, state=state: twice(below, state))  # type: ignore[misc]
        rung = _define(state, body, rung.results)

    def no_trip() -> list[Tensor]:
        return [*start, *(full([n or 0 for n in row.shape], 0, row.dtype) for row in rows)]

    final = branch(start[1], lambda: rung(start), no_trip)
    stacked = final[width:]
    if fixed is not None and endless[-1] and known(go):
        stacked = [x.assume((max(fixed, 0), *x.shape[1:])) for x in stacked]
    return final[2:width], stacked


def scan(
    step: Callable[[list[Tensor], list[Tensor]], Sequence[Tensor]],
    state: list[Tensor],
    inputs: Sequence[Tensor],
) -> tuple[list[Tensor], list[Tensor]]:
    """`step(state, one row of each input)` gives the next state, then a row of each result."""
    length, always = inputs[0].shape[0], tensor(True)
    if any(is_static((x.shape[0], length)) and x.shape[0] != length for x in inputs):
        raise AscendError("The inputs that it scans differ in length.")

    def trip(number: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Any], list[Tensor]]:
        at = number.array
        rows = [x.take(number) if at is None else x.at(0, int(at)) for x in inputs]
        results = list(step(state, rows))
        return always, results[: len(state)], results[len(state) :]

    limit = length if isinstance(length, int) else _LONGEST_SCAN
    return loop(trip, state, from_sizes(length), always, limit)
