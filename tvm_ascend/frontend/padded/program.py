"""Emits the steps of a symbolic import again, on padded tensors."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError
from op_strategies.prototype import Trait, read_call
from op_strategies.prototype.tensors import describe_type
from relay_passes.ir.opaque import read_opaque
from tvm_ascend.frontend.builder import Binding, Builder, current
from tvm_ascend.frontend.entries import as_sizes
from tvm_ascend.frontend.padded import calls
from tvm_ascend.frontend.padded.meanings import Counting, Renamed, Sliced
from tvm_ascend.frontend.padded.tensors import Padded, Padding
from tvm_ascend.frontend.symbolic import Shape, Size, is_static, same, simplified
from tvm_ascend.frontend.tensor import Tensor, arange, fields
from tvm_ascend.frontend.weights import Unsupported, check_size
from tvm_ascend.runtime.dimensions import Cache

_RESHAPING = ("relax.reshape", "relax.broadcast_to")
_ROTARY = ("Mul", "Div", "Neg", "Add", "Sub", "Rotary")


@dataclass(frozen=True)
class Program:
    params: Sequence[relax.Var]  # for the model's inputs; the tables follow
    outputs: Sequence[Padded]
    caches: Sequence[Cache]


def pad_steps(
    source: Builder,
    padding: Padding,
    params: Sequence[relax.Var],
    outputs: Sequence[relax.Expr],
    narrows_caches: bool,
) -> Program:
    """Into the current builder. With `narrows_caches`, those for products lie in float16."""
    return _Replay(source, padding, narrows_caches).run(params, outputs)


def _shape(expr: relax.Expr) -> Shape:
    desc = describe_type(expr.ty)
    assert desc is not None
    return desc.shape


def _is_sizes(step: Binding) -> bool:
    return step.entries is not None and not any(entry is None for entry in step.entries.flat)


class _Replay:
    def __init__(self, source: Builder, padding: Padding, narrows_caches: bool) -> None:
        self.source, self.p, self.narrows_caches = source, padding, narrows_caches
        self.values: dict[relax.Expr, Padded | list[Padded]] = {}
        self.caches: dict[Binding, Cache] = {}  # by the step that appends
        self.narrowed: set[Binding] = set()  # of those steps
        self.added: dict[int, Padded] = {}  # by the output that is a cache

    def run(self, params: Sequence[relax.Var], outputs: Sequence[relax.Expr]) -> Program:
        steps, builder = self._needed(outputs), current()
        self._find_caches(steps, params, outputs)
        new = [self._parameter(at, param) for at, param in enumerate(params)]
        for step in steps:
            builder.nodes, first = step.nodes, builder.count
            try:
                results = self.values[step.var] = self._step(step)
            except InternalError:
                raise
            except AscendError as error:
                place = f"At node {step.nodes[-1]!r}: " if step.nodes else ""
                raise Unsupported(f"{place}{error}") from None
            for y, name in zip(
                results if isinstance(results, list) else [results], step.tensors, strict=False
            ):
                builder.name(y.tensor.expr, name, first)
        builder.nodes = ()
        found = [self.added.get(at) or self._compact(self[y]) for at, y in enumerate(outputs)]
        return Program(new, found, list(self.caches.values()))

    def __getitem__(self, expr: relax.Expr) -> Padded:
        found = self.values.get(expr) or Padded.of(Tensor(expr), _shape(expr))
        assert isinstance(found, Padded)
        return found

    def _needed(self, outputs: Sequence[relax.Expr]) -> list[Binding]:
        """The host computes what depends on the sizes alone, and so needs no step for it."""
        found: set[Binding] = set()
        pending = list(map(self.source.step_of, outputs))
        while pending:
            if (step := pending.pop()) and step not in found:
                found.add(step)
                pending += () if _is_sizes(step) else step.inputs
        return sorted(found, key=lambda step: step.serial)

    def _unnamed(self, expr: relax.Expr) -> relax.Expr:
        while (step := self.source.step_of(expr)) and isinstance(step.meaning, Renamed):
            expr = step.operands[0]
        return expr

    def _find_caches(
        self, steps: Sequence[Binding], params: Sequence[relax.Var], outputs: Sequence[relax.Expr]
    ) -> None:
        """A cache is an input whose one use is to begin a concatenation that is an output."""
        reading = [
            step for step in steps if not (_is_sizes(step) or isinstance(step.meaning, Renamed))
        ]
        results = list(map(self._unnamed, outputs))
        read = [*results, *(self._unnamed(x) for step in reading for x in step.operands)]
        positions, counts = {param: at for at, param in enumerate(params)}, dict[relax.Expr, int]()
        for expr in read:
            counts[expr] = counts.get(expr, 0) + 1
        for output, result in enumerate(results):
            step = self.source.step_of(result)
            if step is None or step in self.caches or (call := read_call(step.value)) is None:
                continue
            first, node = self._unnamed(step.operands[0]) if step.operands else None, call[0]
            is_joined = node.op.type == "Concat" and len(step.operands) == 2
            is_joined = is_joined and first in positions and counts[first] == 1
            if is_joined and self._has_room([d.shape[node.attrs["axis"]] for d in node.tensors]):
                self.caches[step] = Cache(positions[first], output, node.attrs["axis"])
        if self.narrows_caches:
            factors = _only_factors(steps, {self.source.step_of(y) for y in results})
            self.narrowed = {step for step in self.caches if factors.get(step)}

    def _has_room(self, sizes: Sequence[Size]) -> bool:
        """Whether the first has a range, and the last has room for the two before it."""
        old, added, whole = map(self.p.ranges.capacity, sizes)
        return not is_static([simplified(sizes[0])]) and old + added == whole

    def _parameter(self, at: int, param: relax.Var) -> relax.Var:
        shape, dtype = _shape(param), str(param.ty.dtype)
        rooms, stored, growing = list(map(self.p.ranges.capacity, shape)), dtype, None
        for step, cache in self.caches.items():
            if cache.input == at:
                growing = cache.axis
                rooms[growing] = self.p.ranges.capacity(_shape(step.var)[growing])
                stored = self._stored(step, dtype)
        check_size(f"Input {param.name!r}", tuple(rooms), stored, current().memory_bytes)
        new = relax.Var(param.name, relax.TensorType(rooms, stored))
        x = Padded.of(Tensor(new).cast(dtype), shape)
        if growing is not None:  # its mark is that of the longer one
            x = x.changed(x.tensor, growing, replace(x.axes[growing], is_marked=True))
        self.values[param] = self.p.marked(x)
        return new

    def _stored(self, step: Binding, dtype: str) -> str:
        return "float16" if step in self.narrowed and dtype == "float32" else dtype

    def _compact(self, x: Padded) -> Padded:
        for at in range(len(x.axes)):
            x = self.p.compact(x, at)
        return x

    def _step(self, step: Binding) -> Padded | list[Padded]:
        p, value = self.p, step.value
        if isinstance(value, relax.TupleGetItem):
            results = self.values[value.tuple_value]
            assert isinstance(results, list)
            return results[value.index]
        if step.entries is not None and _is_sizes(step):
            shape, dtype = _shape(step.var), str(step.var.ty.dtype)
            return Padded.of(p.table(dtype, shape, as_sizes(step.entries)), shape)
        if step in self.caches:
            return self._appended(step, self.caches[step])
        if step.meaning is not None:
            return self._described(step, _shape(step.var))
        results = self._call(step)
        return results[0] if isinstance(step.var.ty, relax.TensorType) else results

    def _described(self, step: Binding, shape: Shape) -> Padded:
        if isinstance(step.meaning, Counting):
            return Padded.of(arange(self.p.ranges.capacity(shape[0])), shape)
        x = self[step.operands[0]]
        if isinstance(step.meaning, Sliced):
            return calls.sliced(self.p, x, step.meaning, shape[step.meaning.axis])
        for at, size in enumerate(shape):
            if not same(x.axes[at].size, size):
                x = self.p.resized(x, at, size)
        return self.p.marked(x)

    def _call(self, step: Binding) -> list[Padded]:
        value, operands = step.value, [self[x] for x in step.operands]
        if (opaque := read_opaque(value)) is not None:
            raise Unsupported(opaque[0].cause or "It reads a node that is not built in.")
        if value.op.name == "relax.reshape":
            return [self.p.marked(self.p.reshaped(operands[0], _shape(step.var)))]
        if value.op.name == "relax.broadcast_to":
            return [calls.expanded(self.p, operands[0], _shape(step.var))]
        if all(axis.is_fixed for x in operands for axis in x.axes) and _is_fixed(step.var):
            return [Padded.of(y, y.shape) for y in self._again(value)]
        if value.op.name == "relax.nn.batch_norm" and operands[0].axes[1].is_fixed:  # no record
            y, *statistics = self._again(value)
            return [replace(operands[0], tensor=y), *(Padded.of(x, x.shape) for x in statistics)]
        if (call := read_call(value)) is None or call[0].op.traits & Trait.RANDOM:
            raise Unsupported("It takes only fixed sizes.")
        return calls.padded_call(self.p, call[0], [None if x is None else self[x] for x in call[1]])

    def _again(self, call: relax.Call) -> list[Tensor]:
        arguments = list(map(self._argument, call.args))
        result = current().emit(relax.Call(call.op, arguments, call.attrs, call.ty_args))
        return list(map(Tensor, fields(result)))

    def _argument(self, expr: relax.Expr) -> relax.Expr:
        if isinstance(expr, relax.Tuple):
            return relax.Tuple(list(map(self._argument, expr.fields)))
        if isinstance(expr, tvm.ir.GlobalVar):
            raise Unsupported("It takes only fixed sizes.")
        return self[expr].tensor.expr if expr in self.values else expr

    def _appended(self, step: Binding, cache: Cache) -> Padded:
        old, at = self[self._unnamed(step.operands[0])], cache.axis
        new = self._compact(self[step.operands[1]])
        for axis, own in enumerate(old.axes):
            new = new if axis == at else self.p.resized(new, axis, own.size)
        self.added[cache.output] = replace(
            new, tensor=new.tensor.cast(self._stored(step, new.tensor.dtype))
        )
        return calls.appended(self.p, old, new, at)


def _only_factors(steps: Sequence[Binding], outputs: Set[Binding | None]) -> dict[Binding, bool]:
    """Whether each is read, and by products alone. On the way it may be moved, scaled or turned."""
    found: dict[Binding, bool] = {}
    for step in reversed(steps):
        if _is_sizes(step):
            continue
        op = (call := read_call(step.value)) and call[0].op
        is_passing = step.meaning is not None or step.op_name in _RESHAPING
        is_passing |= bool(op and (op.traits & Trait.MOVES or op.type in _ROTARY))
        if isinstance(step.meaning, Renamed) and step not in found:  # as an output
            continue
        is_on_the_way = is_passing and found.setdefault(step, False) and step not in outputs
        for operand in step.inputs:
            is_factor = is_on_the_way or bool(op and op.traits & Trait.MATMUL)
            found[operand] = found.get(operand, True) and is_factor
    return found


def _is_fixed(var: relax.Var) -> bool:
    types = [var.ty] if isinstance(var.ty, relax.TensorType) else var.ty.fields
    return all(
        (desc := describe_type(ty)) and is_static(map(simplified, desc.shape)) for ty in types
    )
