"""Graphs for the passes to rewrite."""

import numpy as np

from tests.fuzz.families.arithmetic import binary, chain, norm, unary
from tests.fuzz.families.images import conv, conv_transpose, pool
from tests.fuzz.families.movement import move, pad, slice_
from tests.fuzz.families.operands import image, start, window
from tests.fuzz.families.products import matmul
from tests.fuzz.graph import F32


def rewrite(g, x):
    """Forms that the graph passes look for, and their near misses."""
    kind = g.word("pad pad pad scale scale scale gelu softmax view view slices")
    if kind == "pad":
        x = image(g, x)

        def amount():
            return g.random.choice([0, 0, 1, 1, 2, 3, 9, -1] + [300] * (x.exact.size < 2000))

        pads = [p for _ in "ab" for p in [0, 0] + [amount() for _ in x.shape[2:]]]
        fill = g.random.choice([0, 0, 0, 0, 1] + [-np.inf] * (g.options["soc"] == "910b2"))
        x = g.op("Pad", x, g.ints(pads), g.const(fill, F32))
        if fill < 0:
            return g.op("MaxPool", x, **window(g, x))
        return g.random.choice([conv, pool])(g, x)
    if kind == "scale":
        x = image(g, x)
        for step in g.random.choices("sssbbrpccma", k=g.random.randint(3, 7)):
            along = g.random.choice([[x.shape[1]] + [1] * (x.rank - 2)] * 4 + [[], x.shape[-1:]])
            if step == "s":
                c = g.data(along, positive=g.chance(0.6))
                x = g.op("Mul", x, g.const(c * (g.arrays.random(along) < 0.95), F32))
            elif step == "b":
                x = g.op(
                    g.random.choice(["Add", "Sub"]),
                    *g.random.sample([x, g.const(g.data(along))], 2),
                )
            elif step == "r":
                x = g.op(g.random.choice(["Relu", "LeakyRelu"]), x)
            elif step == "a":
                x = g.op("Add", x, g.op("Relu", x))
            else:
                x = {"p": pool, "m": matmul, "c": g.random.choice([conv, conv_transpose])}[step](
                    g, x
                )
                start(g, x, 3, 5)
        return x
    x, c = start(g, x), lambda v: g.const(v, F32)
    if kind == "gelu":
        shape = g.random.choice([[], [], [1], [1] * (x.rank + 1)])
        gate = g.op(
            "Erf", g.op("Div", x, c(np.full(shape, g.random.choice([2**0.5, 2**0.5, 1.5]))))
        )
        a, b, d = g.random.sample([x, c(0.5), g.op("Add", gate, c(1))], 3)
        return g.op("Mul", g.op("Mul", a, b), d)
    if kind == "softmax":
        axes = g.ints(g.axes(x) if g.chance(0.3) else [g.axis(x)])
        e = g.op("Exp", g.op("Sub", x, g.op("ReduceMax", x, axes)))
        return g.op("Div", e, g.op("ReduceSum", e, axes))
    x = g.random.choice([matmul, unary, norm, unary])(g, x)
    for _ in range(g.random.randint(2, 5)):
        x = g.random.choice([move, move, chain, binary] if kind == "view" else [slice_, move, pad])(
            g, x
        )
    return x
