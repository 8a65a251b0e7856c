"""Matrix products, and the layers that are made of them."""

import math

import numpy as np

from tests.fuzz.families.operands import start
from tests.fuzz.graph import F32, Invalid


def matmul(g, x):
    x = start(g, x, 1, 5)
    n, k = g.dim(0.15), x.shape[-1]
    if x.exact.size * n > 1e8:
        raise Invalid
    scale = max(k, 1) ** -0.5
    if x.rank == 2 and g.chance(0.5):
        ta, tb = g.random.randint(0, 1), g.random.randint(0, 1)
        m, k = x.shape[::-1] if ta else x.shape
        w = g.either([n, k] if tb else [k, n], scale=max(k, 1) ** -0.5)
        c = [g.either(g.partner([m, n], 0))] * g.chance(0.8)
        a = {
            "alpha": g.random.choice([1.0, 1.0, 0.5, -2.0]),
            "beta": g.random.choice([1.0, 1.0, 0.0, 0.25]),
        }
        return g.op("Gemm", x, w, *c, transA=ta, transB=tb, **a)
    batch = g.partner(x.shape[:-2], 0.2) if g.chance(0.5) else []
    if g.chance(0.08):
        y = g.op("MatMul", x, g.either([k], scale=scale))
    elif g.chance(0.2) and x.rank > 1:
        y = g.op("MatMul", g.either([*batch, n, x.shape[-2]], scale=(x.shape[-2] or 1) ** -0.5), x)
    elif g.chance(0.25):
        w = g.either([*batch, n, k], p=0.3, scale=scale)
        y = g.op(
            "MatMul", x, g.op("Transpose", w, perm=[*range(len(batch)), w.rank - 1, w.rank - 2])
        )
    else:
        y = g.op("MatMul", x, g.either([*batch, k, n], scale=scale))
    if g.chance(0.6):
        bias = g.either(y.shape[-1:] if g.chance(0.4) else g.partner(y.shape, 0.2))
        y = g.op(g.random.choice(["Add", "Add", "Add", "Sub"]), *g.random.sample([y, bias], 2))
    return y


def einsum(g, x):
    sizes = {c: g.dim(0) for c in "abcde"}
    terms = [
        "".join(g.random.sample("abcde", g.random.randint(1, 4)))
        for _ in range(g.random.choice([1, 2, 2, 3]))
    ]
    if g.chance(0.1):
        terms[0] += terms[0][0]
    if x is not None:
        terms[0] = "".join(g.random.sample("abcde", start(g, x).rank))
        sizes.update(zip(terms[0], x.shape, strict=True))
    letters = sorted(set("".join(terms)))
    if math.prod(sizes[c] for c in letters) > 5e6:
        raise Invalid
    lead = g.shape(1, 2, 6) if x is None and g.chance(0.2) else []
    args = [g.either(lead + [sizes[c] for c in t], p=0.3 * bool(i)) for i, t in enumerate(terms)]
    dots = "..." * bool(lead)
    equation = ",".join(dots + t for t in terms)
    if g.chance(0.85):
        equation += (
            "->" + dots + "".join(g.random.sample(letters, g.random.randint(0, len(letters))))
        )
    return g.op("Einsum", x or args[0], *args[1:], equation=equation)


def attention(g, x):
    if x is not None:
        raise Invalid
    lead = [g.random.choice([1, 2, 3]) for _ in range(g.random.choice([0, 1, 2, 2, 2, 3]))]
    s, t, d, e = (min(g.dim(0.15), 513) for _ in range(4))
    e = d if g.chance(0.7) else e
    shared = g.partner(lead, 0) if g.chance(0.3) else lead

    def swap(v, i, j):
        order = list(range(v.rank))
        order[i], order[j] = order[j], order[i]
        return g.op("Transpose", v, perm=order)

    def heads(shape):
        if len(shape) == 4 and 0 not in shape and g.chance(0.2):  # as nn.MultiheadAttention
            folded = g.input([shape[2], shape[0] * shape[1], shape[3]])
            return g.op("Reshape", swap(folded, 0, 1), g.const(shape, np.int64))
        if len(shape) in (3, 4) and g.chance(0.5):
            return swap(g.input([*shape[:-3], shape[-2], shape[-3], shape[-1]]), -3, -2)
        return g.either(shape, p=0.1)

    q, v = heads([*lead, s, d]), heads([*shared, t, e])
    k = swap(heads([*shared, t, d]), -1, -2) if g.chance(0.7) else g.input([*shared, d, t])
    scale = g.const(g.random.choice([1, 1, 1, -1]) * max(d, 1) ** -0.5, F32)
    early = g.chance(0.3)
    y = g.op("MatMul", g.op("Mul", q, scale) if early else q, k)
    y = y if early else g.op("Mul", y, scale)
    for _ in range(g.random.choice([0, 1, 1, 1, 2])):
        keep = g.data([*g.partner(y.shape[:-1], 0.05), t], bool) | (np.arange(t) == t - 1)
        fill, make = g.random.choice([-np.inf, -1e4, -3.0]), g.random.choice([g.const, g.feed])
        if g.chance(0.5):
            y = g.op("Add", y, make(np.where(keep, 0, fill).astype(g.storage).astype(F32)))
        elif g.chance(0.5):
            y = g.op("Where", make(keep), y, g.const(fill, F32))
        else:
            y = g.op("Where", make(~keep), g.const(fill, F32), y)
    p = g.op("Softmax", y, axis=-1)
    g.extra += [p] * g.chance(0.05)
    y = g.op("MatMul", p, v)
    if y.rank == 4 and g.chance(0.2):
        return g.op("Transpose", y, perm=[2, 0, 1, 3])
    return swap(y, -3, -2) if y.rank in (3, 4) and g.chance(0.5) else y


def recurrent(g, x):
    x = start(g, x, 3, 3) if x else g.input([g.random.randint(1, 5), g.dim(0), g.dim(0)])
    kind, gates = g.random.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction = g.random.choice(["forward", "reverse", "bidirectional"])
    (steps, batch, width), n, h = x.shape, 1 + (direction == "bidirectional"), g.dim(0)
    if steps > 5 or not x.exact.size * h:
        raise Invalid

    def maybe(shape):
        return g.either(shape, scale=0.3) if g.chance(0.6) else None

    args = [g.either([n, gates * h, k], p=0.9, scale=k**-0.5) for k in (width, h)]
    lengths = g.arrays.integers(1, steps + 1, batch).astype("int32")
    args += [maybe([n, 2 * gates * h]), g.feed(lengths) if g.chance(0.3) else None]
    args += [maybe([n, batch, h])]
    args += [maybe([n, batch, h]), maybe([n, 3 * h])] if kind == "LSTM" else []
    a = {"GRU": {"linear_before_reset": g.random.randint(0, 1)}}.get(kind, {})
    a.update(hidden_size=h, direction=direction, clip=0.7 if g.chance(0.2) else None)
    y, last = g.op(kind, x, *args, outs=2, **a)
    g.extra.append(last)
    return y
