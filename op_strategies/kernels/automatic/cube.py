"""Finds a matrix product or a convolution in a compute, and gives it the built-in kernel.

What the compute does with the sums becomes that kernel's epilogue.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import tvm_ffi
from tvm import tirx

from op_strategies.base.errors import KernelError
from op_strategies.kernels.automatic.demands import Demands, ScheduleRefused
from op_strategies.kernels.automatic.expression import Load, Output, Reduction, dense_address
from op_strategies.kernels.cube.conv_forms import exact_expansion
from op_strategies.kernels.cube.problem import CubeTiling, Stationary
from op_strategies.kernels.lowering import lower_schedule
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.schedule.linear import Counter, Linear, divided
from op_strategies.platform.dtypes import FLOATS, accumulator_dtype, c0
from op_strategies.platform.formats import ND
from op_strategies.platform.units import FRACTAL_ROWS, round_up
from op_strategies.prototype import Attrs, Epilogue, Implementation, TensorDesc, Workload, get_op
from op_strategies.prototype.epilogue import FusedCall, Source
from op_strategies.prototype.strategy import implementations_of, row_major

_Operand = tuple[int, tuple[int, ...]]  # an input, and the shape in which the kernel takes it


class _Form(NamedTuple):
    op_type: str
    attrs: dict[str, Any]
    factors: list[_Operand]


def on_cube(workload: Workload, output: Output, demands: Demands) -> Implementation | None:
    """None if the compute is neither. Raises `KernelError` for one that the cube cannot take."""
    reductions = output.element.reductions
    if len(reductions) != 1 or not (factors := _factors(reductions[0], workload)):
        return None
    (total,), axes = reductions, (Counter("unit", 1),) * (2 - len(output.axes)) + output.axes
    pairs = itertools.permutations(factors)
    forms = (find(axes, total, *pair) for pair in pairs for find in (_product, _convolution))
    others = {v: s for v, s in output.element.sources.items() if isinstance(s, Load)}
    extra = [_operand(load, axes) for load in others.values()]
    if (form := next(filter(None, forms), None)) is None or None in extra:
        return None
    operands = [*form.factors, *filter(None, extra)]
    order = [number for number, _ in operands]
    if len(set(order)) < len(order):  # an input has one format
        return None
    descs = [replace(workload.operands[number], shape=shape) for number, shape in operands]
    result = replace(workload.output, shape=tuple(axis.extent for axis in axes))
    epilogue = _epilogue(output, total, list(others), descs[2:])
    op, soc = get_op(form.op_type), workload.soc
    if descs[0].dtype not in soc.cube_dtypes:
        raise KernelError(f"the cube of {soc.name} does not multiply {descs[0].dtype}")
    inner = Workload(op, tuple(descs[:2]), (result,), Attrs(form.attrs), soc, epilogue)
    reasons = {i: i.declines(inner) for i in implementations_of(inner) if not i.revision}
    taking = [each for each, reason in reasons.items() if reason is None]
    if not taking or exact_expansion(inner):
        cause = next(filter(None, reasons.values()), "its groups are too narrow")
        raise KernelError(f"no one kernel takes its {form.op_type}, as {cause}")
    chosen = next((each for each in taking if each.suits(inner)), taking[0])
    return _demanded(_in_order(chosen, inner, order), inner, output, demands)


def _factors(total: Reduction, workload: Workload) -> list[Load]:
    """The two elements whose products are summed, if no cast rounds them first."""
    value, sources = total.term.value, total.term.sources
    dtype = str(value.ty)
    if isinstance(value, tirx.Cast) and dtype in FLOATS:
        value = value.value
    if total.kind != "sum" or not isinstance(value, tirx.Mul):
        return []
    terms = [term.value if isinstance(term, tirx.Cast) else term for term in (value.a, value.b)]
    loads = [load for load in map(sources.get, terms) if isinstance(load, Load)]
    dtypes = {workload.operands[load.input].dtype for load in loads}
    if len(loads) < 2 or len(dtypes) > 1 or (own := dtypes.pop()) not in (*FLOATS, "int8"):
        return []
    allowed = {accumulator_dtype(own), *[own] * (own in FLOATS)}
    return loads if {dtype, str(value.ty)} <= allowed else []


def _operand(load: Load, axes: Sequence[Counter]) -> _Operand | None:
    """If the load takes all of its input, in the order of the axes that it has of these."""
    own = [axis for axis in axes if axis in load.counters]
    is_whole = math.prod(axis.extent for axis in own) == math.prod(load.shape)
    if load.padding is not None or not is_whole or load.address != dense_address(own):
        return None
    return load.input, tuple(axis.extent if axis in own else 1 for axis in axes)


def _product(axes: Sequence[Counter], total: Reduction, a: Load, b: Load) -> _Form | None:
    (*batch, m, n), k = axes, total.axes
    depth, needed = math.prod(axis.extent for axis in k), {c for c in (*axes, *k) if c.extent > 1}
    if needed - a.counters - b.counters or needed & {*k} - (a.counters & b.counters):
        return None
    factors, depth_first = [], []
    for load, line in ((a, m), (b, n)):
        if found := _operand(load, [*batch, line, *k]):
            sides = (line.extent, depth)
        elif found := _operand(load, [*batch, *k, line]):
            sides = (depth, line.extent)
        else:
            return None
        factors.append((load.input, (*found[1][: len(batch)], *sides)))
        depth_first.append(_operand(load, [*batch, line, *k]) is None)
    attrs = {"transA": int(depth_first[0]), "transB": int(not depth_first[1]), "parts": 1}
    return _Form("MatMul", attrs, factors)


def _convolution(axes: Sequence[Counter], total: Reduction, x: Load, w: Load) -> _Form | None:
    """Channels first, in one or two dimensions."""
    if (
        not len(axes) == len(x.shape) == len(w.shape) in (3, 4)
        or x.padding
        or w.padding is not None
    ):
        return None
    (image, filter_, *places), (_, channel, *taps) = axes, w.indices
    steps = [axis.value for axis in total.axes if axis.extent > 1]
    whole = [Counter("unit", 1) if not i.terms else next(iter(i.terms)) for i in (channel, *taps)]
    if {*steps} != {channel, *taps} - {Linear({})} or x.shape[1] % w.shape[1]:
        return None
    group = x.shape[1] // w.shape[1]
    if filter_.extent % group or _operand(w, [filter_, *whole]) != (w.input, w.shape):  # type: ignore[list-item]
        return None
    each = filter_.extent // group
    first = filter_.value if each == 1 else divided(filter_.value, each, True) * (group > 1)
    if x.indices[:2] != (image.value, first * w.shape[1] + channel) or x.shape[0] != image.extent:
        return None
    windows = []
    for at, (place, tap) in enumerate(zip(places, taps, strict=True), start=2):
        index, size = x.indices[at], x.shape[at]
        dilation, before = index.terms.get(whole[at - 1], 1), -index.constant
        reach = (w.shape[at] - 1) * dilation + 1
        stride = index.terms.get(place, max(size + before - reach + 1, 1))
        after = max((place.extent - 1) * stride + reach - size - before, 0)
        if min(stride, dilation, before + 1) < 1:
            return None
        count = (size + before + after - reach) // stride + 1
        if index != place.value * stride + tap * dilation - before or count != place.extent:
            return None
        windows.append((stride, dilation, before, after))
    strides, dilations, befores, afters = zip(*windows, strict=True)
    attrs = {"strides": strides, "dilations": dilations, "pads": befores + afters, "group": group}
    return _Form("Conv", {**attrs, "layouts": ""}, [(x.input, x.shape), (w.input, w.shape)])


def _epilogue(
    output: Output, total: Reduction, others: Sequence[tirx.Var], descs: Sequence[TensorDesc]
) -> Epilogue | None:
    element = output.element
    if element.sources.get(element.value) is total:
        return None
    params = [*(var for var, source in element.sources.items() if source is total), *others]

    def formula(_attrs: Attrs, *scalars: tirx.Expr) -> tirx.Expr:
        values = dict(zip(params, scalars, strict=True))
        return tvm_ffi.structural_map(element.value, (tirx.Var, lambda v: values.get(v, v)))

    arguments = (Source(0), *(Source(at, is_operand=True) for at in range(len(others))))
    op = replace(get_op("Gemm"), formula=formula)
    step = FusedCall(op, Attrs(), arguments, str(element.value.ty))
    return Epilogue(str(params[0].ty), (step,), tuple(descs))


def _in_order(built_in: Implementation, inner: Workload, order: Sequence[int]) -> Implementation:
    """The implementation of `inner`, for a workload of which it reads the inputs in `order`."""

    def seen(outer: Workload) -> Workload:
        return inner.storing([outer.operands[number] for number in order], outer.outputs)

    def formats(offered: Workload) -> Workload:
        given = (
            desc if desc.shape == own.shape else replace(own, format=ND)
            for desc, own in zip(seen(offered).operands, inner.operands, strict=True)
        )
        settled = built_in.formats(inner.storing(given, inner.outputs))
        descs = dict(enumerate(row_major(offered).operands))
        descs |= zip(order, settled.operands, strict=True)
        return offered.storing(descs.values(), settled.outputs)

    def kernel(k: KernelBuilder, outer: Workload, tiling: Any) -> None:
        inputs, k.inputs = k.inputs, [k.inputs[number] for number in order]
        if built_in.kernel:
            built_in.kernel(k, seen(outer), tiling)
        else:
            lower_schedule(k, seen(outer), built_in, tiling)
        k.inputs = inputs

    return Implementation(
        name=built_in.name,
        kernel=kernel,
        tiling=lambda outer: built_in.tiling(seen(outer)),
        timed=built_in.timed,
        more_tilings=lambda outer: built_in.more_tilings(seen(outer)),
        formats=formats,
    )


def _demanded(
    free: Implementation, inner: Workload, output: Output, demands: Demands
) -> Implementation:
    if demands == Demands():
        return free
    extents = [([at], axis.extent) for at, axis in enumerate(output.axes)]
    *batch, m, n = [None, None, *demands.sizes(extents)]
    is_sized = bool(demands.tiles or demands.depth)
    if inner.op.type == "Conv":
        raise ScheduleRefused("a convolution has its tiles and cores from the built-in kernel")
    if any(size not in (None, 1) for size in batch):
        raise ScheduleRefused("its tile spans the batch, and the cube multiplies one matrix")
    step = max(FRACTAL_ROWS, c0(inner.input(0).dtype), c0(inner.output.dtype))

    def sized(t: CubeTiling) -> Iterator[CubeTiling]:
        rows, cols = round_up(m or t.m, FRACTAL_ROWS), round_up(n or t.n, step)
        t = replace(t, m=rows, n=cols, stationary=Stationary.NONE, run=1, swizzle=1)
        depths = [demands.depth] if demands.depth else [t.k >> halved for halved in range(4)]
        for slots, k in itertools.product((2, 1), (round_up(k, step) for k in depths)):
            yield replace(
                t, k=k, left_k=k, right_k=k, total_slots=slots, cores=inner.soc.cube_cores
            )

    def tilings(outer: Workload) -> list[Any]:
        found = list(itertools.islice(free.tiling(outer), 8))
        if is_sized:
            found = [each for t in found for each in sized(t)]
        if demands.cores:
            found = [replace(t, cores=min(demands.cores, inner.soc.cube_cores)) for t in found]
        return list(dict.fromkeys(found))

    return replace(free, tiling=tilings, more_tilings=lambda outer: ())
