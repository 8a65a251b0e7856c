"""What the families start from, and the attributes that several share."""

import math

from tests.fuzz.graph import F32, Invalid


def start(g, x, low=1, high=5, dtypes=()):
    if x is None:
        dtype = g.random.choice(dtypes) if dtypes and g.chance(0.35) else F32
        return g.input(g.shape(low, high), dtype)
    if not low <= x.rank <= high or (x.dtype != F32 and x.dtype.name not in dtypes):
        raise Invalid
    return x


def image(g, x, dtype=F32):
    if x is not None:
        return start(g, x, 3, 5)
    n = g.random.choice([1, 2, 2, 2, 2, 3])
    while True:
        shape = [g.random.choice([1, 1, 2, 3]) if not g.empty else g.dim(0), g.dim(0.05) or 1]
        shape += [g.dim(0.12) or 1 for _ in range(n)]
        if math.prod(max(d, 1) for d in shape) < 300_000:
            return g.input(shape, dtype)


def window(g, x, dilate=True):
    n = x.rank - 2

    def pick(choices):
        return [g.random.choice(choices) for _ in range(n)]

    kernel = pick([1, 1, 2, 3, 3, 3, 4, 5, 7] + ([11, 16] if n < 3 else []))
    a = {"kernel_shape": kernel, "strides": pick([1, 1, 2, 2, 3, 5]) if g.chance(0.6) else None}
    if g.chance(0.2):
        a["auto_pad"] = g.random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:
        a["pads"] = [g.random.randint(0, k - 1) for k in kernel * 2] if g.chance(0.7) else None
        a["dilations"] = pick([1, 2, 3]) if dilate and g.chance(0.3) else None
    if not a.get("auto_pad", "").startswith("SAME"):
        pads, dilations = a.get("pads") or [0] * 2 * n, a.get("dilations") or [1] * n
        for i, size in enumerate(x.shape[2:]):
            if size + pads[i] + pads[n + i] < (kernel[i] - 1) * dilations[i] + 1:
                raise Invalid
    return a


def groups(g, channels):
    if g.chance(0.5) or not channels:
        return 1
    return g.random.choice([d for d in range(1, channels + 1) if channels % d == 0] + [channels])
