"""MatMulInteger and ConvInteger. The cube multiplies int8; zero points become corrections."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.kernels.cube.conv import IMG2COL
from op_strategies.kernels.cube.conv_forms import expand_conv
from op_strategies.kernels.cube.expansion import Expansion, shape_of
from op_strategies.kernels.cube.matmul import matmul_strategy
from op_strategies.kernels.cube.stem import STEM
from op_strategies.ops.conv import WINDOW_ATTRS, conv_flops, convolve
from op_strategies.ops.matmul import MATMUL
from op_strategies.prototype import Attrs, Defined, TensorDesc, array_of, constant, get_op
from op_strategies.prototype.axes import batch_only, of_product
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.strategy import OpStrategy, Workload
from op_strategies.prototype.tensors import broadcast_shapes, describe, differ, may_broadcast

_Definition = Callable[[relax.BlockBuilder, Sequence[Any], Attrs], relax.Expr]


def _centred(
    bb: relax.BlockBuilder, x: relax.Expr, zero: relax.Expr | None, axes_after: int
) -> relax.Expr:
    """x - zero in int32. A vector of zero points has so many axes of `x` after its own."""
    wide = bb.emit(relax.op.astype(x, "int32"))
    if zero is None:
        return wide
    points = zero
    if zero.ty.ndim == 1 and 0 < axes_after < x.ty.ndim:
        points = bb.emit(relax.op.expand_dims(zero, list(range(1, axes_after + 1))))
    if not may_broadcast(_sizes(points), _sizes(x)):
        raise AscendError(f"The zero point {describe(zero)} does not fit {describe(x)}.")
    return bb.emit(relax.op.subtract(wide, relax.op.astype(points, "int32")))


def _sizes(value: relax.Expr) -> tuple[Any, ...]:
    return desc.shape if (desc := describe(value)) else ()


def _define_matmul(bb: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    a, b, a_zero, b_zero = inputs
    if not (a.ty.ndim and b.ty.ndim) or differ(_sizes(a)[-1], _sizes(b)[-2:][0]):
        raise AscendError(f"The inner sizes of {describe(a)} and {describe(b)} differ.")
    broadcast_shapes("MatMulInteger", _sizes(a)[:-2], _sizes(b)[:-2])
    return bb.emit(relax.op.matmul(_centred(bb, a, a_zero, 1), _centred(bb, b, b_zero, 0)))


def _define_conv(bb: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    x, w, x_zero, w_zero = inputs
    window = {name: attrs[name] for name in WINDOW_ATTRS}
    x, w = _centred(bb, x, x_zero, 0), _centred(bb, w, w_zero, w.ty.ndim - 1)
    if attrs["pad_value"] and (pads := window["pads"]):
        widths = (0, 0, *pads[: len(pads) // 2], 0, 0, *pads[len(pads) // 2 :])
        x = bb.emit(get_op("Pad")(x, pads=widths, constant_value=float(attrs["pad_value"])))
        window["pads"] = None
    return bb.emit(convolve(x, w, **window))


def _binding(op_type: str, define: _Definition) -> Defined:
    """An operator whose type is that of its definition."""

    def infer(inputs: Sequence[Any], attrs: Attrs) -> TensorDesc:
        if others := [d for d in inputs if d is not None and d.dtype not in ("int8", "uint8")]:
            raise AscendError(f"{op_type} takes int8 and uint8, not {others[0]}.")
        bb = relax.BlockBuilder()
        bb._begin_binding_block()
        values = [d and relax.Var("x", relax.TensorType(d.shape, d.dtype)) for d in inputs]
        try:
            result = define(bb, values, attrs)
        finally:
            bb._end_block()
        if not isinstance(result.ty.shape, relax.ShapeExpr):
            raise AscendError(f"{op_type} cannot match sizes that depend on the data with others.")
        desc = describe(result)
        assert desc is not None
        return desc

    return Defined(infer, define)


def _is_plain(workload: Workload) -> bool:
    """Whether the cube takes its operands as they are."""
    return [desc and desc.dtype for desc in workload.inputs] == ["int8", "int8", None, None]


def _signed(
    e: Expansion, x: relax.Expr, zero: relax.Expr | None, axes_after: int
) -> tuple[relax.Expr, relax.Expr | None]:
    """An int8 operand and an int32 zero point with the same difference; None for zero."""
    zero = constant(np.int32(0)) if zero is None else e.cast(zero, "int32")
    if np.prod(shape_of(zero)) == 1:
        zero = e.reshape(zero)
    elif len(shape_of(zero)) == 1:
        zero = e.reshape(zero, -1, *(1,) * axes_after)
    if (values := array_of(x)) is not None and (zeros := array_of(zero)) is not None:
        difference = values - zeros.astype("int16")
        if difference.min() >= -128 and difference.max() < 128:
            return constant(difference.astype("int8")), None
    if str(x.ty.dtype) == "uint8":  # float16 is the one type to which the vector unit widens bytes
        x = e.cast(e("Sub", e.cast(x, "float16"), constant(np.float16(128))), "int8")
        zero = e("Sub", zero, constant(np.int32(128)))
    return x, None if (zeros := array_of(zero)) is not None and not zeros.any() else zero


def _ones(*shape: int) -> relax.Expr:
    return constant(np.ones(shape, "int8"))


def _expand_matmul(
    bb: relax.BlockBuilder, workload: Workload, operands: Sequence[Any]
) -> relax.Expr | None:
    """(A - a)(B - b)  →  AB - a (ΣB - K b) - (ΣA) b"""
    if _is_plain(workload):
        return None
    e, (a, b, a_zero, b_zero) = Expansion(bb), operands
    k = shape_of(a)[-1]
    a, a_zero = _signed(e, a if a.ty.ndim > 1 else e.reshape(a, 1, k), a_zero, 1)
    b, b_zero = _signed(e, b if b.ty.ndim > 1 else e.reshape(b, k, 1), b_zero, 0)
    corrections = []
    if a_zero is not None:
        sums = e("MatMulInteger", _ones(1, k), b)
        if b_zero is not None:
            sums = e("Sub", sums, e("Mul", b_zero, constant(np.int32(k))))
        corrections.append(e("Mul", sums, e("Neg", a_zero)))
    if b_zero is not None:
        corrections.append(e("Mul", e("MatMulInteger", a, _ones(k, 1)), e("Neg", b_zero)))
    result = functools.reduce(functools.partial(e, "Add"), corrections, e("MatMulInteger", a, b))
    return e.reshape(result, *workload.output.shape)


def _expand_conv(
    bb: relax.BlockBuilder, workload: Workload, operands: Sequence[Any]
) -> relax.Expr | None:
    """As for MatMulInteger, with the image padded by its zero point."""
    if _is_plain(workload):
        return expand_conv(bb, workload, operands)
    e, (x, w, x_zero, w_zero), attrs = Expansion(bb), operands, dict(workload.attrs)
    filters, *window = shape_of(w)
    rank, k = len(window) - 1, int(np.prod(window))
    (x, x_zero), (w, w_zero) = _signed(e, x, x_zero, 0), _signed(e, w, w_zero, rank + 1)
    if x_zero is not None and any(pads := attrs["pads"] or ()):
        if (value := array_of(x_zero)) is not None:
            attrs["pad_value"] = int(value)
        else:
            shift = e.cast(x_zero, "float16")
            x = e.pad(e("Sub", e.cast(x, "float16"), shift), pads[:rank], pads[rank:])
            x, attrs["pads"] = e.cast(e("Add", x, shift), "int8"), None
    per_channel = (-1, *(1,) * rank)
    corrections = []
    if x_zero is not None:
        sums = e("MatMulInteger", e.reshape(w, filters, k), _ones(k, 1))
        if w_zero is not None:
            sums = e("Sub", sums, e("Mul", e.reshape(w_zero, -1, 1), constant(np.int32(k))))
        corrections.append(e("Mul", e.reshape(sums, *per_channel), e("Neg", x_zero)))
    if w_zero is not None:
        sums = e("ConvInteger", x, _ones(filters, *window), **attrs)
        corrections.append(e("Mul", sums, e("Neg", e.reshape(w_zero, *per_channel))))
    result = e("ConvInteger", x, w, **attrs)
    return functools.reduce(functools.partial(e, "Add"), corrections, result)


def _evaluate_matmul(node: Any, arrays: Sequence[Any]) -> np.ndarray:
    a, b, a_zero, b_zero = (
        0 if x is None else x.astype("float64") for x in (*arrays, None, None)[:4]
    )
    if np.ndim(a_zero) == 1 and np.ndim(a) > 1:
        a_zero = np.reshape(a_zero, (-1, 1))
    return np.asarray(np.matmul(a - a_zero, b - b_zero)).astype("int64").astype("int32")


_CONV_STRATEGY = OpStrategy(STEM, IMG2COL)
_DTYPES = ["int8"], ["int8"], ["int32"]

builtin(
    schema("MatMulInteger(A: T, B: U, a_zero_point?, b_zero_point?) -> Y: V", *_DTYPES),
    _binding("MatMulInteger", _define_matmul),
    evaluate=_evaluate_matmul,
    strategy=lambda w: matmul_strategy(w) if _is_plain(w) else OpStrategy(),
    expand=_expand_matmul,
    axes=of_product,
    slices=True,
    flops=MATMUL.flops,
    limits="uint8 too.",
)

builtin(
    schema(
        "ConvInteger(x: T, w: U, x_zero_point?, w_zero_point?) -> y: V",
        *_DTYPES,
        **WINDOW_ATTRS,
        pad_value=0,  # what the padding holds once the zero point has been taken away
    ),
    _binding("ConvInteger", _define_conv),
    strategy=lambda w: _CONV_STRATEGY if _is_plain(w) else OpStrategy(),
    expand=_expand_conv,
    axes=batch_only,
    slices=True,
    flops=conv_flops,
    limits="uint8 too; otherwise as Conv.",
)
