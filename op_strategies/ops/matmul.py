"""MatMul and Gemm, and the partial products into which a long sum is split."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.cann import products
from op_strategies.kernels.cube.matmul import matmul_strategy
from op_strategies.kernels.cube.split_k import expand_split
from op_strategies.platform.dtypes import FACTORS, FLOATS, PRODUCTS, numpy_dtype
from op_strategies.platform.units import FRACTAL_ROWS
from op_strategies.prototype import Attrs, Defined, Node, Stock, TensorDesc, Trait
from op_strategies.prototype.axes import of_product, only
from op_strategies.prototype.onnx_form import OnnxWriter
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.tensors import broadcast_shapes, constant, differ, may_broadcast


def _infer_gemm(inputs: Sequence[Any], attrs: Attrs) -> TensorDesc:
    a, b, c = inputs
    if min(len(a.shape), len(b.shape)) < 2:
        raise AscendError(f"Gemm multiplies matrices, not {a} and {b}.")
    if any(desc is not None and desc.dtype != a.dtype for desc in inputs):
        raise AscendError(f"Gemm needs inputs of one dtype, not {a}, {b} and {c}.")
    rows, k = a.shape[-2:][:: -1 if attrs["transA"] else 1]
    other_k, cols = b.shape[-2:][:: -1 if attrs["transB"] else 1]
    if differ(k, other_k):
        raise AscendError(f"Gemm: the inner sizes of {a} and {b} differ.")
    shape = (*broadcast_shapes("Gemm", a.shape[:-2], b.shape[:-2]), rows, cols)
    if c is not None and (len(c.shape) > len(shape) or not may_broadcast(c.shape, shape)):
        raise AscendError(f"Gemm: C, {c}, does not broadcast to the result's shape {shape}.")
    return TensorDesc(shape, a.dtype)


def _legalize_gemm(bb: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    dtype = str(inputs[0].ty.dtype)
    wide = "float32" if dtype in FLOATS else dtype

    def cast(value: relax.Expr, to: str) -> relax.Expr:
        return value if str(value.ty.dtype) == to else bb.emit(relax.op.astype(value, to))

    def matrix(value: relax.Expr, transposed: int) -> relax.Expr:
        *batch, rows, cols = range(value.ty.ndim)
        value = cast(value, wide)
        return bb.emit(relax.op.permute_dims(value, [*batch, cols, rows])) if transposed else value

    def scaled(value: relax.Expr, factor: float) -> relax.Expr:
        if factor == 1:
            return value
        real = wide if wide.startswith("float") else "float64"
        product = relax.op.multiply(cast(value, real), constant(np.array(factor, real)))
        return cast(bb.emit(product), wide)

    a, b, c = inputs
    product = bb.emit(relax.op.matmul(matrix(a, attrs["transA"]), matrix(b, attrs["transB"])))
    result = scaled(product, attrs["alpha"])
    if c is not None and attrs["beta"] != 0:
        result = bb.emit(relax.op.add(result, scaled(cast(c, wide), attrs["beta"])))
    return cast(result, dtype)


def _evaluate(node: Node, arrays: Sequence[Any]) -> np.ndarray:
    dtype = node.output.dtype
    wide = numpy_dtype("float32" if dtype in FLOATS else dtype)
    a, b, c = (None if x is None else x.astype(wide, copy=False) for x in (*arrays, None)[:3])
    assert a is not None and b is not None
    a = a.swapaxes(-1, -2) if node.attrs.get("transA") else a
    b = b.swapaxes(-1, -2) if node.attrs.get("transB") else b
    alpha, beta = node.attrs.get("alpha", 1), node.attrs.get("beta", 1)
    result = a @ b if alpha == 1 else a @ b * alpha
    if c is not None and beta != 0:
        result = result + (c if beta == 1 else c * beta)
    return np.asarray(result).astype(numpy_dtype(dtype))


def _flops(node: Node) -> int:
    k: int = node.input(0).shape[-2 if node.attrs.get("transA") else -1]
    return 2 * node.output.size * k // int(node.attrs.get("parts", 1))


def _infer_partial(inputs: Sequence[Any], attrs: Attrs) -> TensorDesc:
    whole, (a, _), parts = _infer_gemm([*inputs, None], attrs), inputs, attrs["parts"]
    k = a.shape[0 if attrs["transA"] else -1]
    if len(whole.shape) > 2 or parts < 2 or not a.is_static or k % (parts * FRACTAL_ROWS):
        raise AscendError(f"PartialMatMul cannot cut {a} into {parts} parts of whole fractals.")
    return TensorDesc((parts, *whole.shape), "float32")


def _legalize_partial(bb: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    def parts(matrix: relax.Expr, depth_is_last: int) -> relax.Expr:
        """As (part, K / parts, M or N)."""
        matrix = bb.emit(relax.op.permute_dims(matrix)) if depth_is_last else matrix
        shape = (attrs["parts"], -1, matrix.ty.shape.values[-1])
        return relax.op.astype(relax.op.reshape(matrix, shape), "float32")

    a, b = parts(inputs[0], not attrs["transA"]), parts(inputs[1], attrs["transB"])
    return bb.emit(relax.op.matmul(relax.op.permute_dims(a, [0, 2, 1]), b))


_SUMS = ["float32"] * len(FLOATS)

MATMUL = builtin(
    schema("MatMul(A: T, B: T) -> Y: U", FACTORS, PRODUCTS),
    Stock("relax.matmul", relax.op.matmul),
    evaluate=_evaluate,
    strategy=matmul_strategy,
    expand=expand_split,
    axes=of_product,
    slices=True,
    flops=_flops,
    traits=Trait.MATMUL | Trait.LAYER | Trait.ACCUMULATES,
    cann=products.MATMUL,
)


def _scaled_product(out: OnnxWriter, a: str, b: str) -> str:
    """Our Gemm scales its float32 sums, so in float16 neither they nor `alpha` have to fit."""
    alpha = out.attrs["alpha"]
    if out.desc().dtype != "float16" or 1 <= abs(alpha) <= 2**15:
        return out.scaled(out.op("MatMul", a, b), alpha)
    if 2**-8 <= abs(alpha) < 1:
        return out.op("MatMul", out.scaled(a, alpha), b)

    def wide(a: str, dtype: str) -> str:
        return out.op("Mul", out.op("MatMul", a, out.cast(b, dtype)), out.constant(alpha, dtype))

    return out.in_float32(a, wide)


def _gemm_form(out: OnnxWriter, a: str, b: str, c: str = "") -> str | None:
    """The standard's Gemm has no batch axes, and its factors are float32."""
    ranks = [len(out.desc(port).shape) for port in (0, 1)]
    if ranks == [2, 2] and out.fit_attributes("alpha", "beta"):
        return None

    def matrix(x: str, rank: int, transposed: int) -> str:
        perm = [*range(rank - 2), rank - 1, rank - 2]
        return out.op("Transpose", x, perm=perm) if transposed else x

    a, b = matrix(a, ranks[0], out.attrs["transA"]), matrix(b, ranks[1], out.attrs["transB"])
    product = _scaled_product(out, a, b)
    if not c or out.attrs["beta"] == 0:
        return product
    return out.op("Add", product, out.scaled(c, out.attrs["beta"]))


builtin(
    schema("Gemm(A: T, B: T, C?: T) -> Y: T", FLOATS, alpha=1.0, beta=1.0, transA=0, transB=0),
    Defined(_infer_gemm, _legalize_gemm),
    evaluate=_evaluate,
    strategy=matmul_strategy,
    expand=expand_split,
    axes=of_product,
    slices=True,
    flops=_flops,
    traits=Trait.MATMUL | Trait.LAYER | Trait.ACCUMULATES,
    cann=products.GEMM,
    onnx_form=_gemm_form,
)

builtin(
    schema("PartialMatMul(A: T, B: T) -> Y: U", FLOATS, _SUMS, parts=int, transA=0, transB=0),
    Defined(_infer_partial, _legalize_partial),
    strategy=matmul_strategy,
    axes=lambda node: only(node, [None if at == node.attrs["transA"] ^ 1 else 1 for at in (0, 1)]),
    flops=_flops,
)
