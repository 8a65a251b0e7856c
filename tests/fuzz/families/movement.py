"""Operators that move elements."""

import math

import numpy as np

from tests.fuzz.families.operands import start
from tests.fuzz.graph import ANY, Invalid


def pad(g, x):
    x = start(g, x, dtypes=ANY)
    mode = g.random.choice(["constant", "constant", "reflect", "edge"] + ["wrap"] * (g.opset >= 19))
    axes, low = g.axes(x), -2 if g.chance(0.25) else 0
    room = [x.shape[a] - 1 + 2 * low if mode in ("reflect", "wrap") else 19 for a in axes] * 2
    pads = [g.random.randint(low, max(0, min(m, g.random.choice([0, 2, 19])))) for m in room]
    if any(
        x.shape[a] + min(p, 0) + min(q, 0) < 1
        for a, p, q in zip(axes, pads, pads[len(axes) :], strict=False)
    ):
        raise Invalid
    fill = g.either([], x.dtype, 0.8) if mode == "constant" and g.chance(0.5) else None
    return g.op("Pad", x, g.ints(pads), fill, g.ints(axes), mode=mode)


def slice_(g, x):
    x = start(g, x, dtypes=ANY)
    axes, starts, ends, steps = g.axes(x), [], [], []
    for axis in axes:
        d, step = x.shape[axis], g.random.choice([1, 1, 1, 2, 3, 17, -1, -2, -5])
        a, b = sorted(g.random.randint(0, d) for _ in range(2))
        a, b = (a, b + 1) if step > 0 else (b, a - 1 if a else -d - 1)
        if g.chance(0.2):
            b = 2**63 - 1 if step > 0 else -(2**63)
        if g.chance(0.2):
            a = g.random.randint(-d - 2, d + 2)
        starts.append(a), ends.append(b), steps.append(step)
    return g.op("Slice", x, *map(g.ints, (starts, ends, axes, steps)))


def gather(g, x):
    x = start(g, x, dtypes=ANY)
    axis, kind = g.axis(x), g.random.choice(["Gather"] * 4 + ["GatherElements", "GatherND", "TopK"])
    d, make = x.shape[axis], g.random.choice([g.const, g.feed])
    if not x.exact.size:
        raise Invalid
    if kind == "TopK":
        a = {"axis": axis, "largest": g.random.randint(0, 1)}
        return g.op(kind, x, g.ints([g.random.randint(1, min(d, 20))]), outs=2, **a)[0]
    if kind == "GatherND":
        lead, shape = x.shape[: g.random.randint(1, x.rank)], g.shape(0, 2, 100)
        return g.op(kind, x, make(np.stack([g.arrays.integers(-n, n, shape) for n in lead], -1)))
    shape = g.shape(0, 3, 600) if kind == "Gather" else [g.random.randint(1, n) for n in x.shape]
    if math.prod(shape) * x.exact.size / d > 3e6:
        raise Invalid
    indices = np.asarray(g.arrays.integers(-d, d, shape)).astype(
        g.random.choice(["int32", "int64"])
    )
    return g.op(kind, x, make(indices), axis=axis)


def move(g, x):
    x = start(g, x, 1, 6, dtypes=ANY)
    kind = g.word("Transpose Transpose Reshape Reshape Concat Split Tile Expand Depth Trilu")
    if kind == "Transpose":
        return g.op(kind, x, perm=g.random.sample(range(x.rank), x.rank))
    if kind == "Reshape":
        left, shape = x.exact.size, []
        for _ in range(g.random.randint(0, 4)):
            shape.append(g.random.choice([d for d in range(1, 66) if left % d == 0]))
            left //= shape[-1]
        shape.insert(g.random.randint(0, len(shape)), left)
        return g.op(kind, x, g.ints(shape), allowzero=1)
    axis = g.axis(x)
    if kind == "Concat":
        parts = [x]
        for _ in range(g.random.randint(1, 3)):
            shape = list(x.shape)
            shape[axis] = g.dim(0)
            parts.append(x if g.chance(0.2) else g.either(shape, x.dtype, 0.3))
        return g.op(kind, *g.random.sample(parts, len(parts)), axis=axis)
    if kind == "Split":
        cuts = sorted(g.random.randint(0, x.shape[axis]) for _ in range(g.random.randint(1, 3)))
        sizes = np.diff([0, *cuts, x.shape[axis]])
        parts = g.op(kind, x, g.ints(sizes), axis=axis, outs=len(sizes))
        g.extra += [p for p in parts if g.chance(0.6)]
        return max(parts, key=lambda p: p.exact.size)
    if kind == "Tile":
        return g.op(kind, x, g.ints([g.random.choice([1, 1, 2, 3]) for _ in x.shape]))
    if kind == "Expand":
        return g.op(kind, x, g.ints(g.partner(x.shape, 1)))
    if kind == "Trilu":
        return g.op(kind, x, g.ints(g.random.randint(-3, 3)), upper=g.random.randint(0, 1))
    if g.chance(0.5):
        return g.op("SpaceToDepth", x, blocksize=g.random.choice([2, 3]))
    return g.op(
        "DepthToSpace", x, blocksize=g.random.choice([2, 3]), mode=g.random.choice(["DCR", "CRD"])
    )


def scatter(g, x):
    x = start(g, x, dtypes=["int32", "int64"])
    if not x.exact.size:
        raise Invalid
    how, make = g.random.choice(["none", "add", "max"]), g.random.choice([g.const, g.feed])
    count = g.random.randint(1, min(x.shape[0], 50))
    rows = g.arrays.choice(x.shape[0], count, replace=how != "none") - x.shape[0] * g.chance(0.3)
    updates = g.either([count, *x.shape[1:]], x.dtype, 0.2)
    if how == "max" and any(np.isnan(value.exact).any() for value in (x, updates)):
        raise Invalid  # each reference has its own rule
    if g.chance(0.5):
        return g.op("ScatterND", x, make(rows[:, None]), updates, reduction=how)
    indices = np.broadcast_to(rows.reshape(-1, *[1] * (x.rank - 1)), updates.shape).copy()
    return g.op("ScatterElements", x, make(indices), updates, reduction=how)
