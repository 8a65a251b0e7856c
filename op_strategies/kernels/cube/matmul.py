"""The kernel of every batched matrix product."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tvm import s_tir, te, tirx

from op_strategies.kernels.cube.epilogue import CubeEpilogue
from op_strategies.kernels.cube.problem import CubeTiling, Factor, Product
from op_strategies.kernels.cube.recipe import (
    missing_dtype,
    product,
    schedule_product,
    with_epilogue,
)
from op_strategies.kernels.cube.split_k import parts_for
from op_strategies.kernels.cube.tiling import has_tiling, tilings
from op_strategies.kernels.vector.broadcast import aligned, merge
from op_strategies.kernels.vector.scalars import cast, like
from op_strategies.lang.schedule import on_chip
from op_strategies.lang.schedule.nest import AxisBounds
from op_strategies.lang.schedule.primitives import BOUNDS
from op_strategies.platform.dtypes import c0
from op_strategies.platform.formats import ND, Fractal
from op_strategies.platform.units import FRACTAL_ROWS
from op_strategies.prototype import Attrs, Epilogue, OpDef, OpStrategy, TensorDesc, Workload, get_op
from op_strategies.prototype.bounds import Bound, along, along_axis
from op_strategies.prototype.epilogue import FusedCall, Source


class _Matmul:
    """A workload as (…, M, K) × (…, K, N), with as few batch dimensions as can be."""

    def __init__(self, workload: Workload) -> None:
        a, b = workload.input(0).shape, workload.input(1).shape
        a, b = a if len(a) > 1 else (1, *a), b if len(b) > 1 else (*b, 1)
        self.k_axes = (
            -2 if workload.attrs.get("transA") else -1,
            -1 if workload.attrs.get("transB") else -2,
        )
        m, n = a[-3 - self.k_axes[0]], b[-3 - self.k_axes[1]]
        rank = max(len(a), len(b)) - 2
        whole = tuple(map(max, aligned(a[:-2], rank), aligned(b[:-2], rank)))
        batch, a_batch, b_batch = merge(whole, a[:-2], b[:-2])
        self.batch = batch
        finished = _with_gemm_in_epilogue(workload)
        self.epilogue = CubeEpilogue(finished, m, n)
        # In one taller matrix, the padding of each would lie between the rows of the next.
        is_padded = m > FRACTAL_ROWS and along(workload.bounds, n, m)
        if b_batch[-1] == 1 < batch[-1] and self.k_axes[0] == -1 and not is_padded:
            taller = CubeEpilogue(finished, batch[-1] * m, n)
            if taller.reason is None:
                self.batch, a_batch, b_batch = merge(batch[:-1], a_batch[:-1], b_batch[:-1])
                self.epilogue, a = taller, (taller.rows, a[-1])
        self.shapes = ((*a_batch, *a[-2:]), (*b_batch, *b[-2:]))
        self.parts = workload.attrs.get("parts", 1)  # of the sum, which then make the batch
        if self.parts > 1:
            self.batch = (self.parts,)
        factors = [
            Factor(desc.nbytes, 0 if desc.constant else shape[-1], axis == -1)
            for desc, shape, axis in zip(workload.operands, self.shapes, self.k_axes, strict=False)
        ]
        k = a[self.k_axes[0]] // self.parts
        sizes = (math.prod(self.batch), self.epilogue.rows, n, k)
        dtype = workload.input(0).dtype
        self.product = Product(workload.soc, dtype, *sizes, factors[0], factors[1], self.epilogue)
        shape = (*self.batch, self.epilogue.rows, n)
        *outer, rows = (along_axis(workload.bounds, shape, at) for at in range(len(shape) - 1))
        self.bounds = (*outer, [bound for bound in rows if bound.period == self.epilogue.rows])


_matmul = functools.lru_cache(maxsize=256)(_Matmul)


def _affine(attrs: Attrs, total: tirx.Expr, *c: tirx.Expr) -> tirx.Expr:
    def scaled(value: tirx.Expr, factor: float) -> tirx.Expr:
        return value if factor == 1 else tirx.Mul(value, like(value, factor))

    result = scaled(total, attrs["alpha"])
    if c and attrs["beta"] != 0:
        result = tirx.Add(result, scaled(cast(c[0], "float32"), attrs["beta"]))
    return cast(result, attrs["dtype"])


def _with_gemm_in_epilogue(workload: Workload) -> Workload:
    """The same as a plain product, whose epilogue starts with alpha, beta and C."""
    alpha, beta = workload.attrs.get("alpha", 1), workload.attrs.get("beta", 1)
    c = tuple(desc for desc in workload.inputs[2:] if desc is not None)
    if alpha == 1 and not c:
        return workload
    later = workload.epilogue or Epilogue(workload.output.dtype, (), ())
    arguments = (Source(0), *(Source(0, is_operand=True) for _ in c))
    if alpha == beta == 1:
        dtype, first = later.dtype, FusedCall(get_op("Add"), Attrs(), arguments, later.dtype)
    else:
        attrs = Attrs({"alpha": alpha, "beta": beta, "dtype": later.dtype})
        dtype, first = "float32", FusedCall(_affine_op(), attrs, arguments, later.dtype)
    return replace(workload, inputs=workload.inputs[:2], epilogue=later.behind(dtype, first, c))


@functools.cache
def _affine_op() -> OpDef:
    return replace(get_op("Gemm"), formula=_affine)


def _condition(workload: Workload) -> str | None:
    if reason := missing_dtype(workload):
        return reason
    if "parts" not in workload.attrs and parts_for(workload) > 1:
        return "its sum must first be split among the cores"
    matmul = _matmul(workload)
    return matmul.epilogue.reason or (None if has_tiling(matmul.product) else "no tile fits a core")


def _formats(workload: Workload) -> Workload:
    matmul = _matmul(workload)
    factors = [
        replace(desc, shape=shape, format=Fractal(axis) if desc.constant else ND, zero_padded=False)
        for desc, shape, axis in zip(workload.operands, matmul.shapes, matmul.k_axes, strict=False)
    ]
    return workload.storing([*factors, *matmul.epilogue.operands], workload.outputs)


def _lines(
    tensor: te.Tensor, desc: TensorDesc, k_axis: int, parts: int, name: str, **annotations: Any
) -> te.Tensor:
    """An operand as (…, M or N, K), or as (part, M or N, K / parts)."""
    lanes, k = c0(desc.dtype), desc.shape[k_axis] // parts

    def element(*index: tirx.Expr) -> te.TensorSlice:
        *batch, line, step = index
        if parts > 1:
            batch, step = [0], batch[0] * k + step
        if desc.format != ND:
            return tensor[(*batch, step // lanes, line, step % lanes)]
        return tensor[(*batch, line, step) if k_axis == -1 else (*batch, step, line)]

    batch = desc.shape[:-2] if parts == 1 else (parts,)
    return on_chip((*batch, desc.shape[-3 - k_axis], k), element, name, **annotations)


def _compute(workload: Workload, inputs: Sequence[te.Tensor]) -> list[te.Tensor]:
    matmul = _matmul(workload)
    # The tiles of the sums end where those of the left factor do.
    rows = _annotation([*[()] * len(matmul.batch), matmul.bounds[-1]])
    left, right = (
        _lines(inputs[at], workload.input(at), matmul.k_axes[at], matmul.parts, name, **notes)
        for at, (name, notes) in enumerate((("left", rows), ("right", {})))
    )
    shape = (*matmul.batch, matmul.product.m, matmul.product.n)
    total = product(shape, matmul.product.k, left, right)
    return [with_epilogue(shape, total, matmul.epilogue, **_annotation(matmul.bounds))]


def _annotation(bounds: Sequence[Sequence[Bound]]) -> dict[str, Any]:
    return {BOUNDS: AxisBounds(bounds)} if any(bounds) else {}


def _schedule(sch: s_tir.Schedule, workload: Workload, tiling: CubeTiling) -> None:
    *batch, m, n = sch.get_loops(sch.get_sblock("output"))
    schedule_product(sch, tiling, batch, m, n)


def _tilings(workload: Workload) -> Iterator[CubeTiling]:
    return tilings(_matmul(workload).product)


_STRATEGY = OpStrategy().add_implementation(
    _compute,
    _schedule,
    "matmul",
    tiling=_tilings,
    timed=2,
    condition=_condition,
    formats=_formats,
    fuses=True,
)


def matmul_strategy(workload: Workload) -> OpStrategy:
    return _STRATEGY
