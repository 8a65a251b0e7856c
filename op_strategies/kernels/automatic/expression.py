"""A compute definition as one expression for each output, with every stage inlined."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tvm
import tvm_ffi
from tvm import te, tirx

from op_strategies.base.errors import AscendError, KernelError
from op_strategies.lang.schedule.linear import Bounds, Counter, Linear, Part, divided, parse

MAX_ELEMENTS = 256  # different reads, of inputs and of stages, for one element of an output
MAX_TERMS = 4096  # TVM walks an expression as a tree, whatever its parts share
_KINDS = {tirx.Add: "sum", tirx.Mul: "prod", tirx.Max: "max", tirx.Min: "min"}
_NEUTRAL = {"sum": 0, "prod": 1}

Indices = tuple[Linear, ...]


@dataclass(frozen=True)
class Load:
    """An element of an input."""

    input: int
    shape: tuple[int, ...]
    indices: Indices
    padding: float | None = None  # the value beyond the edges, if it goes there

    @functools.cached_property
    def address(self) -> Linear:
        """It has no remainders, so an index that was taken apart comes together again."""
        address = Linear({})
        for index, size in zip(self.indices, self.shape, strict=True):
            address = address * size + _without_remainders(index)
        return address

    @functools.cached_property
    def counters(self) -> set[Counter]:
        return self.address.counters()


@dataclass(frozen=True, eq=False)
class Reduction:
    kind: str  # "sum", "prod", "max" or "min"
    start: float
    axes: tuple[Counter, ...]
    term: "Expression"

    @functools.cached_property
    def counters(self) -> set[Counter]:
        return {c for source in self.term.sources.values() for c in source.counters} - {*self.axes}


@dataclass(frozen=True, eq=False)
class Expression:
    value: tirx.Expr
    sources: Mapping[tirx.Var, Load | Reduction]  # what each variable of `value` stands for

    @functools.cached_property
    def within(self) -> list[Load | Reduction]:
        """Its sources and theirs, each after those that it needs."""
        nested = (s.term.within for s in self.sources.values() if isinstance(s, Reduction))
        return list(dict.fromkeys([*(s for each in nested for s in each), *self.sources.values()]))

    @property
    def loads(self) -> list[Load]:
        return [source for source in self.within if isinstance(source, Load)]

    @property
    def reductions(self) -> list[Reduction]:
        return [source for source in self.within if isinstance(source, Reduction)]


@dataclass(frozen=True)
class Output:
    axes: tuple[Counter, ...]
    element: Expression


def inline(inputs: Sequence[te.Tensor], output: te.Tensor) -> Output:
    """Raises `KernelError` for a compute that no kernel could be made of."""
    axes = tuple(Counter(f"i{number}", size) for number, size in enumerate(_shape(output)))
    inliner = _Inliner(inputs)
    value = inliner.element(output, tuple(axis.value for axis in axes))
    return Output(axes, inliner.expression(value))


class _Inliner:
    def __init__(self, inputs: Sequence[te.Tensor]) -> None:
        self._inputs = {tensor.op: number for number, tensor in enumerate(inputs)}
        self._elements: dict[Any, tirx.Expr] = {}
        self._sources: dict[tirx.Var, Load | Reduction] = {}
        self._sizes: dict[tirx.Expr, int] = {}
        self._reads = 0

    def expression(self, value: tirx.Expr) -> Expression:
        used = tirx.analysis.undefined_vars(value)
        return Expression(value, {var: self._sources[var] for var in used})

    def element(self, tensor: te.Tensor, at: Indices, padding: float | None = None) -> tirx.Expr:
        key = (tensor.op, tensor.value_index, at, padding)
        if key in self._elements:
            return self._elements[key]
        self._reads += 1
        if self._reads > MAX_ELEMENTS:
            raise KernelError(f"one element of its result takes over {MAX_ELEMENTS} reads")
        if padding is None:
            _check_within(tensor, at)
        if tensor.op in self._inputs:
            load = Load(self._inputs[tensor.op], _shape(tensor), at, padding)
            value = self._variable(load, tensor)
        elif not isinstance(tensor.op, te.ComputeOp):
            raise KernelError(f"its stage {tensor.op.name!r} is no te.compute")
        else:
            known = {axis.var: index for axis, index in zip(tensor.op.axis, at, strict=True)}
            body = tensor.op.body[tensor.value_index]
            if isinstance(body, tirx.Reduce):
                value = self._variable(self._reduction(body, known, tensor.op.name), tensor)
            else:
                value = self._inlined(body, known, tensor.op.name)
        self._elements[key] = value
        return value

    def _variable(self, source: Load | Reduction, tensor: te.Tensor) -> tirx.Var:
        var = tirx.Var("element", str(tensor.dtype))
        self._sources[var] = source
        return var

    def _reduction(self, body: tirx.Reduce, outer: Mapping[tirx.Var, Linear], name: str) -> Any:
        combiner, known, axes = body.combiner, dict(outer), []
        (step, *others), start = combiner.result, getattr(combiner.identity_element[0], "value", "")
        kind = _KINDS.get(type(step), "")
        is_usual = kind and not others and {step.a, step.b} == {*combiner.lhs, *combiner.rhs}
        if not is_usual or not isinstance(start, int | float) or start != _NEUTRAL.get(kind, start):
            raise KernelError(
                f"its stage {name!r} reduces by other than a sum, product, max or min"
            )
        if body.init or getattr(body.condition, "value", None) != 1:
            raise KernelError(f"its stage {name!r} reduces with `where` or `init`")
        for axis in body.axis:
            first, extent = (_index(end, outer, name) for end in (axis.dom.min, axis.dom.extent))
            if extent.terms or extent.constant < 1:
                raise KernelError(f"its stage {name!r} reduces over no fixed number of elements")
            axes.append(Counter(axis.var.name, extent.constant))
            known[axis.var] = first + axes[-1].value
        term = self.expression(self._inlined(body.source[0], known, name))
        return Reduction(kind, start, tuple(axes), term)

    def _inlined(self, body: tirx.Expr, known: Mapping[tirx.Var, Linear], name: str) -> tirx.Expr:
        def read(load: tvm.ir.Call) -> tuple[te.Tensor, Indices]:
            tensor, *indices = load.args
            return tensor, tuple(_index(index, known, name) for index in indices)

        if _is_call(body, "if_then_else") and _is_call(body.args[1], "tensor_load"):
            condition, (tensor, at), other = body.args[0], read(body.args[1]), body.args[2]
            is_number = isinstance(other, tirx.IntImm | tirx.FloatImm)
            edges = is_number and tensor.op in self._inputs and _edges(at, _shape(tensor))
            if edges and _limits(condition, known) == edges:
                return self.element(tensor, at, other.value)
        loads: dict[tirx.Var, tvm.ir.Call] = {}

        def stand_in(call: tvm.ir.Call) -> tirx.Expr:
            if not _is_call(call, "tensor_load"):
                return call
            loads[var := tirx.Var("load", str(call.ty))] = call
            return var

        body, values = tvm_ffi.structural_map(body, (tvm.ir.Call, stand_in), order="pre"), {}
        # A test of an index comes first: the load that it guards may lie beyond its tensor.
        for var in set(tirx.analysis.undefined_vars(body)) - loads.keys():
            if (index := known.get(var)) is None or index.terms:
                raise KernelError(f"its stage {name!r} computes with an index, or tests one")
            values[var] = tirx.const(index.constant, str(var.ty))
        elements = {var: self.element(*read(load)) for var, load in loads.items()}
        if (size := 1 + sum(self._sizes.get(e, 1) for e in elements.values())) > MAX_TERMS:
            raise KernelError(f"written out, its stage {name!r} has over {MAX_TERMS} terms")
        value = tvm_ffi.structural_map(body, (tirx.Var, (values | elements).__getitem__))
        if values:
            value = tvm_ffi.structural_map(value, (tirx.Expr, _folded))
        self._sizes[value] = size
        return value


def _folded(expr: Any) -> Any:
    """Integers only: TVM's algebra would change what floats do with NaN."""
    is_fixed = str(expr.ty).startswith(("int", "bool")) and not tirx.analysis.undefined_vars(expr)
    return tvm.sym.Analyzer().simplify(expr) if is_fixed else expr


def _is_call(expr: Any, name: str) -> bool:
    return isinstance(expr, tvm.ir.Call) and str(expr.op.name).rpartition(".")[2] == name


def _shape(tensor: te.Tensor) -> tuple[int, ...]:
    if not all(isinstance(size, tirx.IntImm) for size in tensor.shape):
        raise KernelError(f"its stage {tensor.op.name!r} has no fixed shape")
    return tuple(map(int, tensor.shape))


def _index(expr: tirx.Expr, known: Mapping[tirx.Var, Linear], name: str) -> Linear:
    def fixed(var: tirx.Var) -> tirx.Expr:
        index = known.get(var)
        return var if index is None or index.terms else tirx.const(index.constant, str(var.ty))

    def refuse_load(call: tvm.ir.Call) -> None:
        if _is_call(call, "tensor_load"):
            raise KernelError(f"its stage {name!r} has an index that depends on the data")

    tvm_ffi.structural_walk(expr, (tvm.ir.Call, refuse_load), order="pre")
    with contextlib.suppress(KernelError):
        return _simplified(parse(expr, known))
    with contextlib.suppress(KernelError):
        expr = tvm.sym.Analyzer().simplify(tvm_ffi.structural_map(expr, (tirx.Var, fixed)))
        return _simplified(parse(expr, known))
    raise KernelError(
        f"its stage {name!r} has an index that is not made of sums, multiples and divisions"
    )


def _simplified(index: Linear) -> Linear:
    """Without the divisions that change nothing."""
    result = Linear({}, index.constant)
    for atom, factor in index.terms.items():
        value = Linear({atom: 1})
        if isinstance(atom, Part):
            dividend, divisor = _simplified(atom.dividend), atom.divisor
            value = divided(dividend, divisor, atom.is_quotient)
            if divisor == 1:
                value = dividend * atom.is_quotient
            elif not _edges([dividend], [divisor]):
                value = dividend * (not atom.is_quotient)
        result += value * factor
    return result


def _without_remainders(index: Linear) -> Linear:
    result = Linear({}, index.constant)
    for atom, factor in index.terms.items():
        value = Linear({atom: 1})
        if isinstance(atom, Part) and not atom.is_quotient:
            quotient = Linear({replace(atom, is_quotient=True): 1})
            value = _without_remainders(atom.dividend) - quotient * atom.divisor
        result += value * factor
    return result


def _edges(indices: Sequence[Linear], shape: Sequence[int]) -> set[Linear]:
    """What has to be negative for the indices to lie within the shape, and may not be."""
    pairs = zip(indices, shape, strict=True)
    ends = (end for index, size in pairs for end in (index * -1 - 1, index - size))
    return {end for end in ends if Bounds().most(end) >= 0}


def _limits(condition: tirx.Expr, known: Mapping[tirx.Var, Linear]) -> set[Linear] | None:
    """The same for a condition to hold; None if it does more than compare indices."""

    def negatives(part: tirx.Expr) -> Iterator[Linear]:
        if isinstance(part, tirx.And):
            yield from (*negatives(part.a), *negatives(part.b))
        elif isinstance(part, tirx.LT | tirx.LE | tirx.GT | tirx.GE):
            difference = _index(part.a, known, "") - _index(part.b, known, "")
            sign = 1 if isinstance(part, tirx.LT | tirx.LE) else -1
            yield difference * sign - isinstance(part, tirx.LE | tirx.GE)
        else:
            raise KernelError

    try:
        return {limit for limit in negatives(condition) if Bounds().most(limit) >= 0}
    except KernelError:
        return None


def _check_within(tensor: te.Tensor, at: Indices) -> None:
    shape = _shape(tensor)
    if edges := _edges(at, shape):
        if any(edge.divided_counters() for edge in edges):  # whose range is only estimated
            raise KernelError(f"it may read beyond {tensor.op.name!r}")
        raise AscendError(f"it reads beyond {tensor.op.name!r}, whose shape is {shape}.")


def dense_address(axes: Sequence[Counter]) -> Linear:
    """Of an element of a row-major tensor with these axes."""
    strides = (math.prod(axis.extent for axis in axes[at + 1 :]) for at in range(len(axes)))
    return sum((axis.value * n for axis, n in zip(axes, strides, strict=True)), Linear({}))
