"""Products and sums of integers, and quantised products."""

from tests.fuzz.families.operands import groups, image, window
from tests.fuzz.graph import F32, Invalid


def integer(g, x):
    if x is not None:
        raise Invalid
    kind = g.random.choice(["MatMulInteger", "ConvInteger", "MatMul", "Reduce"])
    dtype = g.random.choice(["int8", "uint8"])

    def zero():
        return g.either([], dtype, 0.8) if g.chance(0.6) else None

    if kind == "Reduce":
        x = g.feed(
            g.arrays.integers(-3000, 3000, g.shape()).astype(g.random.choice(["int32", "int64"]))
        )
        kind = g.random.choice(["ReduceSum", "ReduceMean", "ReduceL1"])
        return g.op(kind, x, g.ints(g.axes(x)), keepdims=g.random.randint(0, 1))
    if kind == "ConvInteger":
        x = image(g, None, dtype)
        a, group = window(g, x), groups(g, x.shape[1])
        shape = [group * g.random.choice([1, 3, 17]), x.shape[1] // group, *a["kernel_shape"]]
        return g.op(kind, x, g.either(shape, dtype, 0.8), zero(), zero(), group=group, **a)
    x = g.input(g.shape(2, 4, 50_000), "int32" if kind == "MatMul" else dtype)
    w = g.either([x.shape[-1], g.dim(0)], x.dtype)
    return g.op(kind, x, w, *([] if kind == "MatMul" else [zero(), zero()]))


def quantized(g, x):
    """QDQ around a product. Scales are powers of two, so that no rounding is in doubt."""
    if x is not None or g.storage != F32:
        raise Invalid

    def dequantized(steps, axis=None):
        shape = [] if axis is None or g.chance(0.4) else [steps.shape[axis]]
        scale = g.const(2.0 ** -g.arrays.integers(5, 9, shape), F32)
        zero = g.const(g.data(shape, steps.dtype)) if g.chance(0.7) else None
        return g.op("DequantizeLinear", steps, scale, zero, axis=axis if shape else None)

    def dtype():
        return g.random.choice(["int8", "uint8"])

    if g.chance(0.5):
        x = image(g, None, dtype())
        a, group = window(g, x), groups(g, x.shape[1])
        shape = [group * g.random.choice([1, 3, 17]), x.shape[1] // group, *a["kernel_shape"]]
        w = dequantized(g.either(shape, dtype(), 0.85), g.random.choice([0, 0, 0, 1]))
        x = dequantized(x, g.random.choice([None, None, None, 1]))
        return g.op("Conv", x, w, *[g.either(shape[:1])] * g.random.randint(0, 1), group=group, **a)
    x = g.input(g.shape(1, 4, 50_000), dtype())
    if x.rank == 2 and g.chance(0.5):
        ta, tb, n = g.random.randint(0, 1), g.random.randint(0, 1), g.dim(0)
        w = g.either([x.shape[1 - ta], n][:: 1 - 2 * tb], dtype(), 0.85)
        x, w = dequantized(x, g.axis(x)), dequantized(w, g.axis(w))
        return g.op("Gemm", x, w, g.either([n]), transA=ta, transB=tb, alpha=0.5, beta=2.0)
    w = g.either([*g.partner(x.shape[:-2], 0.2), x.shape[-1], g.dim(0)], dtype(), 0.85)
    return g.op("MatMul", dequantized(x, g.axis(x)), dequantized(w, g.axis(w)))
