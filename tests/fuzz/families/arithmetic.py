"""Element-wise operators, reductions and norms."""

import numpy as np

from tests.fuzz.families.operands import groups, start
from tests.fuzz.graph import ANY, F32, INTEGERS, Invalid, onnx_type


def reduce(g, x):
    kind = g.word("Sum Sum Mean Mean Max Max Min Prod L1 L2 LogSumExp SumSquare Arg Arg Cum")
    integers = {"Max": INTEGERS, "Min": INTEGERS, "Arg": INTEGERS}.get(kind, ())
    x = start(g, x, 0, dtypes=integers)
    if kind == "Arg":
        a = {
            "axis": g.axis(x),
            "keepdims": g.random.randint(0, 1),
            "select_last_index": g.random.randint(0, 1),
        }
        if np.isnan(x.exact).any():
            raise Invalid
        return g.op(g.random.choice(["ArgMax", "ArgMin"]), x, **a)
    if kind == "Cum":
        a = {"exclusive": g.random.randint(0, 1), "reverse": g.random.randint(0, 1)}
        return g.op("CumSum", x, g.ints(g.axis(x)), **a)
    axes = [g.ints(g.axes(x))] if g.chance(0.85) else []
    return g.op("Reduce" + kind, x, *axes, keepdims=g.random.randint(0, 1))


def unary(g, x):
    x = start(g, x, 0, dtypes=ANY)
    if g.chance(0.15):
        to = g.random.choice(ANY + ["float32"] * 4)
        if (
            x.dtype == F32
            and to not in ("bool", "float32")
            and (to == "uint8" or not (abs(x.exact) < 127).all() or x not in g.inputs)
        ):
            raise Invalid  # out of range is undefined
        return g.op("Cast", x, to=onnx_type(to))
    if x.dtype == bool:
        return g.op("Not", x)
    if g.chance(0.1):
        low, high = (g.either([], x.dtype, 0.8) if g.chance(0.8) else None for _ in range(2))
        return g.op("Clip", x, low, high)
    if x.dtype != F32:
        return g.op(g.random.choice(["Abs", "Neg", "Sign", "Relu"]), x)
    kinds = "Relu Relu Relu Sigmoid Tanh LeakyRelu Abs Neg Exp Erf Softplus Softsign HardSigmoid"
    kinds += " HardSwish Elu Selu Celu Mish Sin" + " Gelu" * (g.opset >= 20)
    if x in g.inputs:
        kinds += " Floor Ceil Round Sign Reciprocal IsNaN IsInf ThresholdedRelu Shrink"
    kind = g.word(kinds)
    if g.chance(0.1):
        x = g.op("Add", g.op("Abs", x), g.const(0.5, F32))
        kind = g.random.choice(["Sqrt", "Log", "Reciprocal"])
    alpha = (
        g.random.choice([0.1, 2.0, -0.5]) if kind in ("LeakyRelu", "Elu", "HardSigmoid") else None
    )
    return g.op(kind, x, alpha=alpha)


def binary(g, x):
    x = start(g, x, 0, dtypes=ANY)
    if x.dtype == bool:
        kind = g.random.choice(["And", "Or", "Xor", "Equal", "Where"])
    else:
        kinds = "Add Add Sub Mul Mul Div Max Min Where"
        kinds += " Greater LessOrEqual Equal Mod" * (x in g.inputs or x.dtype != F32)
        kind = g.word(kinds + " Pow PRelu" * (x.dtype == F32))
    shape = g.partner(x.shape)
    if kind == "Where":
        dtype = F32 if x.dtype == bool else x.dtype
        mask = x if x.dtype == bool else g.either(g.partner(x.shape, 0), bool, 0.3)
        other = g.either(g.partner(x.shape, 0), dtype) if x.dtype == bool else x
        return g.op(kind, mask, *g.random.sample([other, g.either(shape, dtype)], 2))
    if kind == "Pow":
        return g.op(kind, x, g.const(g.random.choice([0, 1, 2, 2, 3, 4]), F32))
    if kind in ("Div", "Mod"):
        fmod = (1 if x.dtype == F32 else g.random.randint(0, 1)) if kind == "Mod" else None
        return g.op(kind, x, g.either(shape, x.dtype, positive=True), fmod=fmod)
    same = [v for v in g.values if v.shape == x.shape and v.dtype == x.dtype and not v.fixed]
    y = g.random.choice(same) if g.chance(0.4) else g.either(shape, x.dtype)
    return g.op(kind, *([x, y] if kind == "PRelu" else g.random.sample([x, y], 2)))


def chain(g, x):
    x = start(g, x, 0, dtypes=["int32", "int8"])
    for _ in range(g.random.randint(1, 5)):
        kind = g.random.choice(["Mul", "Mul", "Add", "Add", "Sub", "Div"])
        shape = g.partner(x.shape)
        if x.rank > 2 and g.chance(0.5):
            shape = [x.shape[1]] + [1] * (x.rank - 2)
        c = g.either(shape, x.dtype, 0.9, positive=kind == "Div" or g.chance(0.3))
        x = g.op(kind, *([x, c] if kind == "Div" or g.chance(0.6) else [c, x]))
        if g.chance(0.07):
            g.extra.append(x)
    return x


def norm(g, x):
    kind = g.word("Softmax Softmax LogSoftmax Layer Layer Batch Batch Instance Group Lp LRN Spelt")
    x = start(g, x, 3 if kind in ("Instance", "Group", "LRN") else 2 if kind == "Batch" else 1)
    axis, eps = g.axis(x) if g.chance(0.6) else -1, g.random.choice([1e-5, 1e-3, 0.1])
    if kind.endswith("Softmax"):
        return g.op(kind, x, axis=axis)
    if kind == "Layer":
        if g.chance(0.4):
            x = g.op("Add", x, g.either(g.partner(x.shape, 0), p=0.2))
            g.extra += [x] * g.chance(0.3)
        affine = [g.either(x.shape[axis:], p=0.8) for _ in range(g.random.randint(1, 2))]
        return g.op("LayerNormalization", x, *affine, axis=axis, epsilon=eps)
    if kind == "Lp":
        return g.op("LpNormalization", x, axis=axis, p=g.random.randint(1, 2))
    if kind == "LRN":
        return g.op(kind, x, size=g.random.choice([1, 3, 5]), alpha=0.1)
    if kind == "Spelt":
        axes = g.ints(g.axes(x) if g.chance(0.4) else list(range(axis % x.rank, x.rank)))
        d = g.op("Sub", x, g.op("ReduceMean", x, axes)) if g.chance(0.6) else x
        square = g.op("Mul", d, d) if g.chance(0.5) else g.op("Pow", d, g.const(2, F32))
        root = g.op("Sqrt", g.op("Add", g.op("ReduceMean", square, axes), g.const(eps, F32)))
        y = g.op("Mul", g.op("Div", d, root), g.either(g.partner(x.shape)))
        return g.op("Add", y, g.either(g.partner(y.shape))) if g.chance(0.6) else y
    affine = [g.either(x.shape[1:2], p=0.85) for _ in range(2)]
    if kind == "Batch":
        moments = g.either(x.shape[1:2], p=0.9), g.either(x.shape[1:2], p=0.9, positive=True)
        return g.op("BatchNormalization", x, *affine, *moments, epsilon=eps)
    if kind == "Group" and g.opset >= 21:
        return g.op("GroupNormalization", x, *affine, num_groups=groups(g, x.shape[1]), epsilon=eps)
    return g.op("InstanceNormalization", x, *affine, epsilon=eps)
