"""The nodes that the ONNX standard spells otherwise, or in several operators."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from op_strategies.prototype import TensorDesc
from relay_passes.custom.nodes import Node
from relay_passes.onnx.opsets import NoForm
from relay_passes.onnx.schemas import element_type


class Out(Protocol):
    def op(self, op_type: str, *inputs: str, **attrs: Any) -> str: ...

    def constant(self, value: Any, dtype: str) -> str: ...


# form(out, node, *names of the inputs) appends nodes, and returns the name of the last one's
# result; or it returns None where the node is standard as it is.
Form = Callable[..., str | None]


def _desc(node: Node, port: int = 0) -> TensorDesc:
    tensor = node.inputs[port]
    if tensor is None or tensor.desc is None:
        raise NoForm("the type of an input is unknown")
    return tensor.desc


def _like(out: Out, node: Node, value: Any) -> str:
    return out.constant(value, _desc(node).dtype)


def _scaled(out: Out, node: Node, value: str, factor: float) -> str:
    return value if factor == 1 else out.op("Mul", value, _like(out, node, factor))


def _fit_attributes(node: Node, *names: str) -> bool:
    """Whether rounding these to float32, as an attribute is, costs the result no digits."""
    values = [node.attrs[name] for name in names]
    return _desc(node).dtype != "float64" or all(float(np.float32(v)) == v for v in values)


def _scaled_product(out: Out, node: Node, a: str, b: str) -> str:
    """Our Gemm scales its float32 sums, so in float16 neither they nor `alpha` have to fit."""
    alpha = node.attrs["alpha"]
    if _desc(node).dtype != "float16" or 1 <= abs(alpha) <= 2**15:
        return _scaled(out, node, out.op("MatMul", a, b), alpha)
    if 2**-8 <= abs(alpha) < 1:
        return out.op("MatMul", _scaled(out, node, a, alpha), b)

    def wide(a: str, dtype: str) -> str:
        product = out.op("MatMul", a, out.op("Cast", b, to=element_type(dtype)))
        return out.op("Mul", product, out.constant(alpha, dtype))

    return _in_float32(out, node, a, wide)


def _gemm(out: Out, node: Node, a: str, b: str, c: str = "") -> str | None:
    """The standard's Gemm has no batch axes, and its factors are float32."""
    ranks = [len(_desc(node, port).shape) for port in (0, 1)]
    if ranks == [2, 2] and _fit_attributes(node, "alpha", "beta"):
        return None
    matrices = [
        out.op("Transpose", matrix, perm=[*range(rank - 2), rank - 1, rank - 2]) if flag else matrix
        for matrix, rank, flag in zip(
            (a, b), ranks, (node.attrs["transA"], node.attrs["transB"]), strict=True
        )
    ]
    product = _scaled_product(out, node, *matrices)
    if not c or node.attrs["beta"] == 0:
        return product
    return out.op("Add", product, _scaled(out, node, c, node.attrs["beta"]))


def bias_of(conv: Node) -> tuple[Node, np.ndarray] | None:
    """The Add that is a convolution's bias, and its vector, which the standard has as an input."""
    if conv.op_type not in ("Conv", "ConvTranspose") or conv.attrs.get("layouts"):
        return None
    (result,) = conv.outputs
    if len(conv.inputs) != 2 or len(result.consumers) != 1 or result.shape is None:
        return None
    add, port = result.consumers[0]
    if add.op_type != "Add" or add.graph is not conv.graph:
        return None
    addend = add.inputs[1 - port]
    if addend is None or (bias := addend.constant) is None:
        return None
    per_channel = (result.shape[1], *[1] * (len(result.shape) - 2))
    return (add, bias.reshape(-1)) if bias.shape in (per_channel, (1, *per_channel)) else None


def _conv(out: Out, node: Node, x: str, w: str, *_bias: str) -> str | None:
    attrs = dict(node.attrs)
    if not (layouts := attrs.pop("layouts").split()):
        return None
    sides = "DHW"[5 - len(layouts[0]) :]

    def reordered(value: str, source: str, target: str) -> str:
        perm = [source.index(axis) for axis in target]
        return value if source == target else out.op("Transpose", value, perm=perm)

    x, w = reordered(x, layouts[0], "NC" + sides), reordered(w, layouts[1], "OI" + sides)
    return reordered(out.op("Conv", x, w, **attrs), "NC" + sides, layouts[2])


def _clip(out: Out, node: Node, x: str) -> str:
    dtype = _desc(node).dtype
    low, high = node.attrs["min"], node.attrs["max"]
    bounds = [low, max(low, high)]  # where they cross, ours gives the lower bound
    if "int" in dtype:
        info = np.iinfo(dtype)
        bounds = [int(min(max(bound, info.min), info.max)) for bound in bounds]
    return out.op("Clip", x, *(out.constant(bound, dtype) for bound in bounds))


def _softplus(out: Out, node: Node, x: str) -> str:
    beta, threshold = node.attrs["beta"], node.attrs["threshold"]
    scaled = _scaled(out, node, x, beta)
    smooth = _scaled(out, node, out.op("Softplus", scaled), 1 / beta)
    if threshold >= (37 if _desc(node).dtype == "float64" else 17):  # both branches round alike
        return smooth
    return out.op("Where", out.op("Greater", scaled, _like(out, node, threshold)), x, smooth)


def _gelu(out: Out, node: Node, x: str) -> str:
    """As exporters spelled it before opset 20, which is the pattern that ATC knows."""
    if node.attrs["approximate"] == "tanh":
        cube = out.op("Mul", x, out.op("Mul", x, x))
        inner = out.op("Add", x, _scaled(out, node, cube, 0.044715))
        step = out.op("Tanh", _scaled(out, node, inner, (2 / np.pi) ** 0.5))
    else:
        step = out.op("Erf", out.op("Div", x, _like(out, node, 2**0.5)))
    return _scaled(out, node, out.op("Mul", x, out.op("Add", step, _like(out, node, 1))), 0.5)


def _in_float32(out: Out, node: Node, x: str, compute: Callable[[str, str], str]) -> str:
    """`compute(x, dtype)`, at no less than single precision."""
    if (dtype := _desc(node).dtype) in ("float32", "float64"):
        return compute(x, dtype)
    wide = compute(out.op("Cast", x, to=element_type("float32")), "float32")
    return out.op("Cast", wide, to=element_type(dtype))


def _mean(out: Out, x: str, axes: Sequence[int] | None, keepdims: int = 1) -> str:
    given = [] if axes is None else [out.constant(axes, "int64")]
    return out.op("ReduceMean", x, *given, keepdims=keepdims)


def _accumulating(out: Out, node: Node, x: str) -> str | None:
    """We sum bfloat16 in float32. The standard leaves that open, and 8 bits soon stop adding up."""
    if _desc(node).dtype != "bfloat16":
        return None
    axes, keepdims = node.attrs["axes"], node.attrs["keepdims"]
    given = [] if axes is None else [out.constant(axes, "int64")]
    return _in_float32(
        out, node, x, lambda x, _: out.op(node.op_type, x, *given, keepdims=keepdims)
    )


def _rms_norm(out: Out, node: Node, x: str, scale: str) -> str:
    rank = len(_desc(node).shape)

    def normalised(x: str, dtype: str) -> str:
        power = _mean(out, out.op("Mul", x, x), range(node.attrs["axis"] % rank, rank))
        guarded = out.op("Add", power, out.constant(node.attrs["epsilon"], dtype))
        return out.op("Div", x, out.op("Sqrt", guarded))

    return out.op("Mul", _in_float32(out, node, x, normalised), scale)


def _layer_norm(out: Out, node: Node, x: str, *affine: str) -> str:
    if not _fit_attributes(node, "epsilon"):
        rank = len(_desc(node).shape)
        axes = range(node.attrs["axis"] % rank, rank)
        centred = out.op("Sub", x, _mean(out, x, axes))
        variance = _mean(out, out.op("Mul", centred, centred), axes)
        guarded = out.op("Add", variance, _like(out, node, node.attrs["epsilon"]))
        y = out.op("Mul", out.op("Div", centred, out.op("Sqrt", guarded)), affine[0])
        return out.op("Add", y, affine[1]) if any(affine[1:]) else y
    return out.op("LayerNormalization", x, *affine, **node.attrs)


def _variance(out: Out, node: Node, x: str) -> str:
    def variance(x: str, _dtype: str) -> str:
        centred = out.op("Sub", x, _mean(out, x, node.attrs["axes"]))
        return _mean(out, out.op("Mul", centred, centred), **node.attrs)

    return _in_float32(out, node, x, variance)


def _per_channel(out: Out, node: Node, values: str, axis: int = 1) -> str:
    rank = len(_desc(node).shape)
    return out.op("Reshape", values, out.constant([-1] + [1] * (rank - 1 - axis % rank), "int64"))


def _group_norm(out: Out, node: Node, x: str, scale: str, bias: str) -> str:
    """Before opset 21, the standard's operator scales groups and not channels."""
    groups = node.attrs["num_groups"]
    grouped = out.op("Reshape", x, out.constant([0, groups, -1], "int64"))
    ones, zeros = (_like(out, node, [value] * groups) for value in (1, 0))
    y = out.op("InstanceNormalization", grouped, ones, zeros, epsilon=node.attrs["epsilon"])
    y = out.op("Mul", out.op("Reshape", y, out.op("Shape", x)), _per_channel(out, node, scale))
    return out.op("Add", y, _per_channel(out, node, bias))


def _resize(out: Out, node: Node, x: str) -> str:
    """The standard takes sizes or scales, and derives the other in float32."""
    attrs = dict(node.attrs)
    sizes, scales = attrs.pop("sizes"), attrs.pop("scales")
    old, new = (np.array(shape, "float32") for shape in (_desc(node).shape, sizes))
    if scales is None or np.array_equal(new / old, np.array(scales, "float32")):
        return out.op("Resize", x, "", "", out.constant(sizes, "int64"), **attrs)
    if not np.array_equal(np.floor(old * np.array(scales, "float32")), new):
        raise NoForm("its sizes do not follow from its scales")
    return out.op("Resize", x, "", out.constant(scales, "float32"), **attrs)


def _reshape(out: Out, node: Node, x: str) -> str | None:
    if 0 not in (shape := node.attrs["shape"]):
        return None
    return out.op("Reshape", x, out.constant(shape, "int64"), allowzero=1)


def _floor_mod(out: Out, node: Node, a: str, b: str) -> str:
    if "int" in _desc(node).dtype:
        return out.op("Mod", a, b)
    rest = out.op("Mod", a, b, fmod=1)  # exact, which a - floor(a / b) * b is not
    is_opposite = out.op("Less", out.op("Mul", rest, out.op("Sign", b)), _like(out, node, 0))
    return out.op("Where", is_opposite, out.op("Add", rest, b), rest)


def _floor_div(out: Out, node: Node, a: str, b: str) -> str:
    if "int" in _desc(node).dtype:
        return out.op("Div", out.op("Sub", a, out.op("Mod", a, b)), b)
    return out.op("Floor", out.op("Div", a, b))


def _trunc(out: Out, node: Node, x: str) -> str:
    return out.op("Mul", out.op("Sign", x), out.op("Floor", out.op("Abs", x)))


def _is_finite(out: Out, node: Node, x: str) -> str:
    return out.op("Less", out.op("Abs", x), _like(out, node, np.inf))


def _renamed(op_type: str, **attrs: Any) -> Form:
    return lambda out, node, *inputs: out.op(op_type, *inputs, **attrs)


FORMS: Mapping[str, Form] = {
    "AddLayerNorm": lambda out, node, x, residual, *rest: _layer_norm(
        out, node, out.op("Add", x, residual), *rest
    ),
    "AxisPRelu": lambda out, node, x, slope: out.op(
        "PRelu", x, _per_channel(out, node, slope, node.attrs["axis"])
    ),
    "BatchNormalization": lambda out, node, *inputs: out.op(
        "BatchNormalization", *inputs, **node.attrs
    ),
    "Cast": lambda out, node, x: out.op("Cast", x, to=element_type(node.attrs["to"])),
    "Clip": _clip,
    "Conv": _conv,
    "Dropout": lambda out, node, x: x,
    "FloatMod": _renamed("Mod", fmod=1),
    "FloorDiv": _floor_div,
    "FloorMod": _floor_mod,
    "Gelu": _gelu,
    "Gemm": _gemm,
    "GroupNormalization": _group_norm,
    "IntegerPow": _renamed("Pow"),
    "IsFinite": _is_finite,
    "LayerNormalization": _layer_norm,
    "LeftShift": _renamed("BitShift", direction="LEFT"),
    "NotEqual": lambda out, node, a, b: out.op("Not", out.op("Equal", a, b)),
    **dict.fromkeys(("ReduceMean", "ReduceProd", "ReduceSum"), _accumulating),
    "ReduceVariance": _variance,
    "Require": lambda out, node, value, _condition: value,  # the next runtime has its own checks
    "Reshape": _reshape,
    "Resize": _resize,
    "RightShift": _renamed("BitShift", direction="RIGHT"),
    "RMSNormalization": _rms_norm,
    "Rsqrt": lambda out, node, x: out.op("Reciprocal", out.op("Sqrt", x)),
    "Silu": lambda out, node, x: out.op("Mul", x, out.op("Sigmoid", x)),
    "Softplus": _softplus,
    "Square": lambda out, node, x: out.op("Mul", x, x),
    "Trunc": _trunc,
    "TruncateMod": _renamed("Mod", fmod=1),
}
