"""Convolutions, pools and Resize."""

import math

from tests.fuzz.families.operands import groups, image, window
from tests.fuzz.graph import F32, Invalid


def conv(g, x):
    x = image(g, x)
    a, group = window(g, x), groups(g, x.shape[1])
    if a.get("pads") and g.chance(0.2):
        a["pads"] = [p + g.random.randint(0, 4) for p in a["pads"]]
    m = group * (g.dim(0.03) or 1 if group < 4 else g.random.choice([1, 1, 2, 3]))
    shape = [m, x.shape[1] // group, *a["kernel_shape"]]
    if math.prod(shape) * math.prod(x.shape[2:]) > 2e8:
        raise Invalid
    w = g.either(shape, p=0.85, scale=max(1, math.prod(shape[1:])) ** -0.5)
    return g.op("Conv", x, w, *([g.either([m], p=0.85)] * g.random.randint(0, 1)), group=group, **a)


def conv_transpose(g, x):
    x = image(g, x)
    a, group = window(g, x), groups(g, x.shape[1])
    strides = a["strides"] or [1] * (x.rank - 2)
    if a.get("auto_pad", "").startswith("SAME"):  # with longer ones ONNX Runtime has other shapes
        a["strides"] = strides = [
            min(s, k) for s, k in zip(strides, a["kernel_shape"], strict=True)
        ]
    m = g.dim(0) or 1 if group < 4 else g.random.choice([1, 2, 3])
    shape = [x.shape[1], m, *a["kernel_shape"]]
    if math.prod(shape) * math.prod(x.shape[2:]) * math.prod(strides) > 1e8:
        raise Invalid
    if g.chance(0.4):
        a["output_padding"] = [g.random.randrange(s) for s in strides]
    elif g.chance(0.3) and not a.get("pads") and not a.get("dilations"):
        sizes = zip(x.shape[2:], strides, a["kernel_shape"], strict=True)
        a["output_shape"] = [(d - 1) * s + k - g.random.randint(1 - s, k - 1) for d, s, k in sizes]
    w = g.either(shape, p=0.85, scale=max(1, math.prod(shape) / m) ** -0.5)
    bias = [g.either([m * group])] * g.random.randint(0, 1)
    return g.op("ConvTranspose", x, w, *bias, group=group, **a)


def pool(g, x):
    kind = g.random.choice(["MaxPool"] * 3 + ["AveragePool"] * 3 + ["LpPool", "Global"])
    x = image(g, x, g.random.choice([F32] * 4 + ["int8", "uint8"]) if kind == "MaxPool" else F32)
    if kind == "Global":
        return g.op(g.random.choice(["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"]), x)
    a = window(g, x, dilate=kind != "AveragePool" or g.opset >= 19)
    if "auto_pad" not in a:
        a["ceil_mode"] = g.random.randint(0, 1)
    elif a["auto_pad"] != "VALID" and a["strides"]:  # ONNX Runtime would pad by less than 0
        a["strides"] = [min(s, k) for s, k in zip(a["strides"], a["kernel_shape"], strict=True)]
    if kind == "AveragePool":
        a["count_include_pad"] = g.random.randint(0, 1)
    if kind == "LpPool":
        a["p"] = g.random.randint(1, 3)
    if kind == "MaxPool" and g.chance(0.15):
        y, where = g.op(kind, x, outs=2, storage_order=g.random.randint(0, 1), **a)
        g.extra.append(where)
        return y
    return g.op(kind, x, **a)


def resize(g, x):
    mode = g.random.choice(["nearest", "nearest", "linear", "linear", "cubic"])
    x = image(
        g, x, g.random.choice([F32] * 4 + ["int8", "uint8", "int32"]) if mode == "nearest" else F32
    )
    modes = [
        "half_pixel",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
    ]
    how = g.random.choice(modes + ["half_pixel_symmetric"] * (g.opset >= 19))
    a, n, roi = {"mode": mode, "coordinate_transformation_mode": how}, x.rank - 2, None
    if mode == "nearest":
        a["nearest_mode"] = g.random.choice(
            ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        )
    elif g.chance(0.15):
        a["antialias"] = 1
    if mode == "cubic":
        a.update(
            cubic_coeff_a=g.random.choice([-0.75, -0.5]), exclude_outside=g.random.randint(0, 1)
        )
    lead = 0 if g.chance(0.25) else 2
    if not lead:
        a["axes"] = list(range(2, x.rank))
    if how == "tf_crop_and_resize":
        ends = [0] * lead + [g.random.choice([0, 0.25, -0.125]) for _ in range(n)]
        ends += [1] * lead + [g.random.choice([1, 0.75, 1.25]) for _ in range(n)]
        roi, a["extrapolation_value"] = g.const(ends, F32, fixed=True), 3.0
    elif g.chance(0.5):
        scales = [1] * lead + [
            g.random.choice([0.3, 0.5, 0.75, 1, 1.5, 2, 2, 2.7, 3]) for _ in range(n)
        ]
        return g.op("Resize", x, None, g.const(scales, F32, fixed=True), **a)
    if not lead:
        a["keep_aspect_ratio_policy"] = g.random.choice(["stretch", "not_larger"])
    sizes = x.shape[:lead] + [g.dim(0) or 1 for _ in range(n)]
    return g.op("Resize", x, roi, None, g.ints(sizes), **a)
