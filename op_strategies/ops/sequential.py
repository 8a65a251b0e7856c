"""Running totals, determinants, and scalar functions that the vector unit lacks."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tvm import relax, te, tirx

from op_strategies.base.errors import AscendError
from op_strategies.kernels.ai_cpu import Body, grid, index, lines, loop, serial, store, when
from op_strategies.kernels.opaque import opaque
from op_strategies.platform.dtypes import itemsize, numpy_dtype
from op_strategies.prototype import Attrs, Defined, OpDef, TensorDesc, Trait
from op_strategies.prototype.axes import broadcasting, except_along, leading
from op_strategies.prototype.onnx_form import renamed
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.tensors import broadcast_shapes, element_at

DRIFTS = "a running total drifts in float16"


def _wide(dtype: str) -> str:
    return "float32" if "float16" in dtype else dtype


def _infer_along_axis(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    (x,) = inputs
    if not -len(x.shape) <= attrs["axis"] < len(x.shape):
        raise AscendError(f"{x} has no axis {attrs['axis']}.")
    return TensorDesc(x.shape, x.dtype)


def running(
    op_type: str,
    combine: Callable[[Any, Any], Any],
    neutral: int,
    dtypes: Sequence[str] = (),
    **fields: Any,
) -> OpDef:
    """Declare a running total. `dtypes` are those on the AI Core, and `fields` those of `OpDef`."""

    def code(attrs: Attrs, x: Any, y: Any, so_far: Any) -> Body:
        def line(place: Any, length: Any) -> Body:
            def step(i: tirx.Var) -> Body:
                at = place(length - 1 - i if attrs["reverse"] else i)
                advance = store(so_far, [0], combine(so_far[0], x[at].astype(so_far.dtype)))
                return [advance, store(y, at, so_far[0])][:: -1 if attrs["exclusive"] else 1]

            return [store(so_far, [0], neutral), loop(length, step)]

        return lines(x.shape, attrs["axis"], line)

    return builtin(
        schema(f"{op_type}(x: T) -> y: T", dtypes, axis=0, exclusive=0, reverse=0),
        serial(_infer_along_axis, code, lambda xs, attrs: [TensorDesc((1,), _wide(xs[0].dtype))]),
        traits=Trait.GROWS,
        needs_fp32=DRIFTS,
        axes=except_along("axis"),
        **fields,
    )


running("CumProd", operator.mul, 1)


def _log_softmax(attrs: Attrs, x: Any, y: Any, winner: Any, rest: Any) -> Body:
    def line(at: Any, length: Any) -> Body:
        def shifted(i: tirx.Expr) -> tirx.Expr:
            return x[at(i)] - x[at(winner[0])]

        def add(i: tirx.Var) -> Body:
            term = tirx.exp(shifted(i)) - opaque(tirx.EQ(i, winner[0])).astype(x.dtype)
            return store(rest, [0], rest[0] + term)

        log_of_sum = tirx.call_pure_extern("float64", "log1p", rest[0])
        return [
            store(winner, [0], 0),
            store(rest, [0], 0),
            loop(length, lambda i: when(x[at(i)] > x[at(winner[0])], store(winner, [0], i))),
            loop(length, add),
            loop(length, lambda i: store(y, at(i), shifted(i) - log_of_sum)),
        ]

    return lines(x.shape, attrs["axis"], line)


_WINNER_AND_REST = [TensorDesc((1,), "int64"), TensorDesc((1,), "float64")]
# LogSoftmax in float64. TVM's own adds the largest term, 1, to the others, and loses tiny ones.
builtin(
    schema("DoubleLogSoftmax(input: T) -> output: T", axis=-1),
    serial(_infer_along_axis, _log_softmax, lambda xs, attrs: _WINNER_AND_REST),
    axes=except_along("axis"),
)


def _infer_determinant(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    (x,) = inputs
    if len(x.shape) < 2 or str(x.shape[-1]) != str(x.shape[-2]):
        raise AscendError(f"Det takes square matrices, not {x}.")
    return TensorDesc(x.shape[:-2], x.dtype)


def _determinant(attrs: Attrs, x: Any, y: Any, matrix: Any, held: Any) -> Body:
    """Gaussian elimination, in which the row with the larger entry becomes the pivot's."""
    *batch, _, side = x.shape
    result, spare = held[0], held[1]

    def eliminate(pivot: tirx.Var, row: tirx.Expr) -> Body:
        def swap(j: tirx.Var) -> Body:
            return [
                store(held, [1], matrix[row, j]),
                store(matrix, [row, j], matrix[pivot, j]),
                store(matrix, [pivot, j], spare),
            ]

        def subtract(j: tirx.Var) -> Body:
            return store(matrix, [row, j], matrix[row, j] - spare * matrix[pivot, j])

        lead, entry = matrix[pivot, pivot], matrix[row, pivot]
        is_zero = tirx.EQ(entry, tirx.const(0, "float64"))
        return [
            when(tirx.abs(entry) > tirx.abs(lead), [loop(side, swap), store(held, [0], -result)]),
            when(tirx.Not(is_zero), [store(held, [1], entry / lead), loop(side, subtract)]),
        ]

    def column(pivot: tirx.Var) -> Body:
        below = loop(side - 1 - pivot, lambda i: eliminate(pivot, pivot + 1 + i))
        return [below, store(held, [0], result * matrix[pivot, pivot])]

    def one(*at: tirx.Var) -> Body:
        copy = grid((side, side), lambda i, j: store(matrix, [i, j], x[*at, i, j]))
        return [copy, store(held, [0], 1), loop(side, column), store(y, at, result)]

    return grid(batch, one)


builtin(
    schema("Det(X: T) -> Y: T"),
    serial(
        _infer_determinant,
        _determinant,
        lambda xs, attrs: [TensorDesc(xs[0].shape[-2:], "float64"), TensorDesc((2,), "float64")],
    ),
    flops=lambda node: 2 * node.input(0).size * node.input(0).shape[-1] // 3,  # by elimination
    axes=leading(2),
    traits=Trait.GROWS,
)


def _infer_pair(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    a, b = inputs
    return TensorDesc(broadcast_shapes("The operator", a.shape, b.shape), a.dtype)


def _float_mod(attrs: Attrs, a: Any, b: Any, y: Any) -> Body:
    def element(*at: tirx.Var) -> Body:
        pair = (element_at(x, at).astype("float64") for x in (a, b))
        return store(y, at, tirx.call_pure_extern("float64", "fmod", *pair))

    return grid(y.shape, element)


def _integer_power(attrs: Attrs, a: Any, b: Any, y: Any) -> Body:
    """By squaring. A negative power is 0, except that of 1 and -1."""
    bits = 8 * itemsize(str(a.dtype))

    def element(*at: tirx.Var) -> Body:
        base, power, one = element_at(a, at), element_at(b, at), tirx.const(1, a.dtype)

        def square(i: tirx.Var) -> Body:
            is_set = tirx.EQ((power >> (bits - 1 - i).astype(a.dtype)) & one, one)
            return store(y, at, y[at] * y[at] * tirx.Select(is_set, base, one))

        vanishes = tirx.all(index(power) < 0, tirx.NE(tirx.abs(index(base)), index(1)))
        return [store(y, at, 1), loop(bits, square), when(vanishes, store(y, at, 0))]

    return grid(y.shape, element)


for _type, _code, _form in (
    ("FloatMod", _float_mod, renamed("Mod", fmod=1)),
    ("IntegerPow", _integer_power, renamed("Pow")),
):
    builtin(
        schema(f"{_type}(A: T, B: T) -> C: T"),
        serial(_infer_pair, _code),
        axes=broadcasting,
        onnx_form=_form,
    )


def _infer_bit_cast(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    (x,) = inputs
    if itemsize(x.dtype) != itemsize(attrs["to"]):
        raise AscendError(f"BitCast needs types of one width, not {x.dtype} and {attrs['to']}.")
    return TensorDesc(x.shape, attrs["to"])


def _legalize_bit_cast(bb: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    def bit_cast(x: te.Tensor) -> te.Tensor:
        via_values = "bool" in (str(x.dtype), attrs["to"])
        convert = tirx.Cast if via_values else tirx.reinterpret
        return te.compute(x.shape, lambda *at: convert(attrs["to"], x[at]))

    return bb.call_te(bit_cast, *inputs)


builtin(
    schema("BitCast(input) -> output", to=str),
    Defined(_infer_bit_cast, _legalize_bit_cast),
    axes=broadcasting,
    evaluate=lambda node, arrays: arrays[0].view(numpy_dtype(node.output.dtype)),
)
