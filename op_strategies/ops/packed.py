"""PackedMatMul and PackedGather, whose weights of 4 or 8 bits are expanded as they are used.

A weight is alpha × (step - zero point) × scale. `alpha` is a power of two which lets scales that
are too small for float16 be stored larger. kernels/packed/packing.py describes the operands.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import relax, te, tirx

from op_strategies.base.errors import AscendError
from op_strategies.kernels.cube.expansion import Expansion
from op_strategies.kernels.cube.recipe import missing_dtype
from op_strategies.kernels.packed.lookup import look_up, table_formats
from op_strategies.kernels.packed.product import DEEPEST, multiply, packed_product
from op_strategies.ops.gather import GATHER
from op_strategies.platform.units import FRACTAL_ROWS, ceil_div
from op_strategies.prototype import (
    Attrs,
    Defined,
    OpStrategy,
    TensorDesc,
    Trait,
    Workload,
    constant,
)
from op_strategies.prototype.axes import leading
from op_strategies.prototype.onnx_form import OnnxWriter
from op_strategies.prototype.schema import builtin, schema

DTYPES = ("float16", "float32")
LARGEST_BLOCK = DEEPEST // 2
_WEIGHTS = {"bits": int, "block_size": int, "alpha": 1.0}
_LIMITS = f"Constant weights, in blocks of a multiple of {FRACTAL_ROWS} up to {LARGEST_BLOCK}."


def _lines(op_type: str, inputs: Sequence[Any], attrs: Attrs, size: int) -> int:
    """How many lines of `size` weights the operands hold."""
    _, steps, scales, zeros = inputs
    bits, block = attrs["bits"], attrs["block_size"]
    if bits not in (4, 8) or block < 2 or block % 2:
        raise AscendError(f"{op_type} takes 4 or 8 bits in even blocks, not {bits} in {block}.")
    if len(steps.shape) != 2 or not steps.is_static or not isinstance(size, int):
        raise AscendError(f"{op_type} takes a matrix of steps and lines of a fixed size.")
    lines, blocks = steps.shape[0], ceil_div(size, block)
    for desc, cols, dtype in (
        (steps, blocks * block * bits // 8, "uint8"),
        (scales, blocks, scales.dtype if "float" in scales.dtype else "float32"),
        (zeros, blocks, "uint8"),
    ):
        if desc and (desc.shape, desc.dtype) != ((lines, cols), dtype):
            raise AscendError(f"{op_type} needs {TensorDesc((lines, cols), dtype)}, not {desc}.")
    return int(lines)


def _infer_product(inputs: Sequence[Any], attrs: Attrs) -> TensorDesc:
    a, _, scales, _ = inputs
    if not a.shape or a.dtype != scales.dtype:
        raise AscendError(f"PackedMatMul cannot multiply {a} by weights with the scales {scales}.")
    lines = _lines("PackedMatMul", inputs, attrs, a.shape[-1])
    return TensorDesc((*a.shape[:-1], lines), "float32" if attrs["wide"] else a.dtype)


def _infer_rows(inputs: Sequence[Any], attrs: Attrs) -> TensorDesc:
    indices, _, scales, _ = inputs
    if "int" not in indices.dtype:
        raise AscendError(f"PackedGather takes integer indices, not {indices.dtype}.")
    _lines("PackedGather", inputs, attrs, attrs["width"])
    return TensorDesc((*indices.shape, attrs["width"]), scales.dtype)


# On the AI CPU


def _floats(bb: relax.BlockBuilder, packed: Sequence[Any], attrs: Attrs, size: int) -> relax.Expr:
    """The lines, which lie along the last axis, in float32."""
    bits, block = attrs["bits"], attrs["block_size"]

    def expand(steps: te.Tensor, scales: te.Tensor, zeros: te.Tensor | None = None) -> te.Tensor:
        def weight(*index: tirx.Expr) -> tirx.Expr:
            *line, at = index
            byte = steps[*line, at // (8 // bits)].astype("int32")
            step = byte >> (at % (8 // bits) * bits).astype("int32") & (2**bits - 1)
            zero = 2 ** (bits - 1) if zeros is None else zeros[*line, at // block].astype("int32")
            scale = scales[*line, at // block].astype("float32") * attrs["alpha"]
            return (step - zero).astype("float32") * scale

        return te.compute((*steps.shape[:-1], tirx.const(size, "int64")), weight)

    return bb.emit_te(expand, *(x for x in packed if x is not None))


def _cast(bb: relax.BlockBuilder, x: relax.Expr, dtype: str) -> relax.Expr:
    return x if str(x.ty.dtype) == dtype else bb.emit(relax.op.astype(x, dtype))


def _legalize_product(bb: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    a, *packed = inputs
    weights = relax.op.permute_dims(_floats(bb, packed, attrs, int(a.ty.shape.values[-1])))
    sums = bb.emit(relax.op.matmul(_cast(bb, a, "float32"), weights))
    return sums if attrs["wide"] else _cast(bb, sums, str(a.ty.dtype))


def _legalize_rows(bb: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    indices, *packed = inputs
    rows = [None if x is None else bb.emit(GATHER(x, indices)) for x in packed]
    return _cast(bb, _floats(bb, rows, attrs, attrs["width"]), str(packed[1].ty.dtype))


# In standard ONNX


def _written(out: OnnxWriter, packed: Sequence[str], rank: int, size: int) -> str:
    """The lines of tensors of this rank, in the scales' dtype."""
    (steps, scales, zeros), dtype, bits = (*packed, "")[:3], out.desc(2).dtype, out.attrs["bits"]
    blocks, block = out.desc(2).shape[1], out.attrs["block_size"]

    def shaped(x: str, *last: int) -> str:
        return out.op("Reshape", x, out.constant([0] * (rank - 1) + [*last], "int64"))

    def per_block(x: str) -> str:
        return shaped(out.cast(x, "float32"), blocks, 1)

    steps = out.cast(steps, "float32")
    if bits == 4:
        steps, sixteen = shaped(steps, blocks * block // 2, 1), out.constant(16, "float32")
        high = out.op("Floor", out.op("Div", steps, sixteen))
        steps = out.op("Concat", out.op("Sub", steps, out.op("Mul", high, sixteen)), high, axis=-1)
    zeros = per_block(zeros) if zeros else out.constant(2 ** (bits - 1), "float32")
    factors = out.op("Mul", per_block(scales), out.constant(out.attrs["alpha"], "float32"))
    weights = out.op("Mul", out.op("Sub", shaped(steps, blocks, block), zeros), factors)
    weights = shaped(weights, blocks * block)
    if size < blocks * block:
        weights = out.op("Slice", weights, *(out.constant([n], "int64") for n in (0, size, -1)))
    return out.cast(weights, dtype)


def _product_form(out: OnnxWriter, a: str, *packed: str) -> str:
    weights = out.op("Transpose", _written(out, packed, 2, out.desc().shape[-1]), perm=[1, 0])
    if out.attrs["wide"]:
        a, weights = out.cast(a, "float32"), out.cast(weights, "float32")
    return out.op("MatMul", a, weights)


def _rows_form(out: OnnxWriter, indices: str, *packed: str) -> str:
    rows = [x and out.op("Gather", x, indices) for x in packed]
    return _written(out, rows, len(out.desc().shape) + 1, out.attrs["width"])


# On the AI Core


def _unfit_weights(workload: Workload) -> str | None:
    if not all(desc.constant for desc in workload.inputs[1:] if desc):
        return "its weights are not constants"
    if (block := workload.attrs["block_size"]) % FRACTAL_ROWS or block > LARGEST_BLOCK:
        return f"its blocks are no multiple of {FRACTAL_ROWS} up to {LARGEST_BLOCK}"
    return None


def _unfit_product(workload: Workload) -> str | None:
    if reason := _unfit_weights(workload) or missing_dtype(workload):
        return reason
    if workload.attrs["alpha"] != 1:
        return "its alpha must first become an epilogue"
    return packed_product(workload).reason


def _expand_alpha(
    bb: relax.BlockBuilder, workload: Workload, operands: Sequence[Any]
) -> relax.Expr | None:
    """It meets the sums before they are rounded. Float32 scales have the range to take it back."""
    (a, steps, scales, zeros), e, op = operands, Expansion(bb), workload.op
    if (alpha := workload.attrs["alpha"]) == 1 or op.dtype_mismatch(workload):
        return None
    attrs, factor = {**workload.attrs, "alpha": 1.0}, constant(np.float32(alpha))
    if workload.input(0).dtype == "float32":
        return bb.emit(op(a, steps, e("Mul", scales, factor), zeros, **attrs))
    sums = bb.emit(op(*operands, **attrs | {"wide": 1}))
    return e.cast(e("Mul", sums, factor), workload.output.dtype)


def _product_strategy(workload: Workload) -> OpStrategy:
    return OpStrategy().add_kernel(
        multiply,
        f"int{workload.attrs['bits']}_weights",
        tiling=lambda settled: packed_product(settled).tilings(),
        timed=2,
        condition=_unfit_product,
        formats=lambda offered: packed_product(offered).stored,
        fuses=True,
    )


def _rows_strategy(workload: Workload) -> OpStrategy:
    name = f"int{workload.attrs['bits']}_weights"
    return OpStrategy().add_kernel(look_up, name, condition=_unfit_weights, formats=table_formats)


builtin(
    schema(
        "PackedMatMul(A: T, steps, scales: T, zero_points?) -> Y: U",
        (*DTYPES, "float16"),
        (*DTYPES, "float32"),
        **_WEIGHTS,
        wide=0,  # whether the result is float32 whatever A is
    ),
    Defined(_infer_product, _legalize_product),
    strategy=_product_strategy,
    expand=_expand_alpha,
    axes=leading(1),
    flops=lambda node: 2 * node.output.size * node.input(0).shape[-1],
    traits=Trait.LAYER | Trait.GROWS,
    onnx_form=_product_form,
    limits=_LIMITS,
)

builtin(
    schema(
        "PackedGather(indices, steps, scales: T, zero_points?) -> output: T",
        DTYPES,
        **_WEIGHTS,
        width=int,
    ),
    Defined(_infer_rows, _legalize_rows),
    strategy=_rows_strategy,
    axes=leading(0),
    flops=lambda node: node.output.size,
    onnx_form=_rows_form,
    limits=_LIMITS,
)
