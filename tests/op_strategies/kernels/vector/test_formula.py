"""Random formulas with shared values, mixed dtypes, and operands of every span."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from tvm import tirx

from op_strategies.kernels.vector.epilogue import load_matrix
from op_strategies.kernels.vector.formula import Formula, Span, extent
from op_strategies.kernels.vector.scalars import cast, literal
from op_strategies.lang.builder import KernelBuilder
from op_strategies.platform.soc import get_soc
from op_strategies.platform.units import Memory
from op_strategies.prototype import TensorDesc
from tests.kernel_harness import run_builder

DTYPES = ["float16", "float32", "int8", "int16", "int32"]
ARITHMETIC = {tirx.Add: np.add, tirx.Sub: np.subtract, tirx.Max: np.maximum, tirx.Min: np.minimum}
ORDERS = {tirx.LT: np.less, tirx.GE: np.greater_equal, tirx.EQ: np.equal, tirx.NE: np.not_equal}


def as_dtype(expr, dtype):
    return expr if str(expr.ty) == dtype else cast(cast(expr, "float32"), dtype)


@settings(max_examples=60)
@given(st.sampled_from([(1, 5), (3, 1), (5, 64), (9, 70)]), st.booleans(), st.data())
def test_random_formulas_of_small_integers_are_exact(shape, on_310p3, data):
    """Every dtype holds every value here, so NumPy's integers say what is right."""
    rng, draw = np.random.default_rng(0), data.draw
    dtypes = st.sampled_from(DTYPES if on_310p3 else [*DTYPES, "bfloat16"])
    spans, arrays, values = {}, [], []
    for span in draw(st.lists(st.sampled_from([*map(Span, range(4))]), min_size=1, max_size=4)):
        array = rng.integers(-3, 4, extent(span, *shape))
        spans[var := tirx.Var("x", draw(dtypes))] = span
        arrays.append(array.astype(str(var.ty)))
        values.append((var, array.T if span == Span.ROW else array))

    def pick(dtype):
        if draw(st.integers(0, 4)) == 0:
            return literal(number := draw(st.integers(-3, 3)), dtype), np.array(number)
        expr, value = draw(st.sampled_from(values[::-1]))
        return as_dtype(expr, dtype), value

    for _ in range(draw(st.integers(0, 5))):
        dtype = draw(dtypes)
        (a, x), (b, y) = pick(dtype), pick(dtype)
        if node := draw(st.sampled_from([None, *ARITHMETIC])):
            values.append((node(a, b), ARITHMETIC[node](x, y)))
        else:
            order, compared = draw(st.sampled_from(list(ORDERS))), draw(dtypes)
            (c, z), (d, w) = pick(compared), pick(compared)
            values.append((tirx.Select(order(c, d), a, b), np.where(ORDERS[order](z, w), x, y)))
    expr, expected = values[-1]
    soc = get_soc("310p3" if on_310p3 else "910b2")
    formula = Formula(soc, expr, spans)
    descs = [TensorDesc(array.shape, array.dtype.name) for array in arrays]
    k = KernelBuilder(soc, descs, [TensorDesc(shape, formula.dtype)])
    tiles = [load_matrix(k, x, 0, shape[1], x.desc.shape, x.desc.shape, 1) for x in k.inputs]
    result = k.tile(Memory.UB, formula.dtype, shape)
    formula.emit(k, result, tiles)
    k.tstore(k.outputs[0].matrix(0, *shape, shape[1]), result)
    assert (run_builder(k, *arrays).astype("int64") == expected).all()
