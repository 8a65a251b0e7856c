"""Matrix products and convolutions."""

from typing import Any

from tvm import relax

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.builder import current
from tvm_ascend.frontend.converters.shapes import pad
from tvm_ascend.frontend.converters.windows import (
    RANKS,
    Ints,
    Window,
    per_axis,
    same_padding,
    window,
)
from tvm_ascend.frontend.symbolic import common_shape, is_static, product, simplified
from tvm_ascend.frontend.table import Site, converter
from tvm_ascend.frontend.tensor import Tensor, call, conformed, full, op
from tvm_ascend.frontend.weights import Unsupported


class Dequantized(Tensor):
    """Equal to (steps - zero) * scale. Both broadcast against the 8-bit `steps`."""

    def __init__(self, value: Tensor, steps: Tensor, scale: Tensor, zero: Tensor | None) -> None:
        super().__init__(value.expr)
        self.steps, self.scale, self.zero = steps, scale.cast("float32"), zero
        self.nodes = current().nodes

    def varies_only_along(self, axis: int | None) -> bool:
        """Whether its scale and zero point can be taken out of a sum over the other axes."""
        shapes = (p.shape for p in (self.scale, self.zero) if p is not None)
        return all(
            size == 1 or (axis is not None and back == self.axis(axis) - self.rank)
            for shape in shapes
            for back, size in enumerate(shape, -len(shape))
        )

    def transposed(self) -> "Dequantized":
        """Of a matrix."""

        def flipped(p: Tensor) -> Tensor:
            return p.reshape(*(1, *p.shape)[-2:]).transpose(1, 0) if p.rank else p

        parts = flipped(self.steps), flipped(self.scale), self.zero and flipped(self.zero)
        result = Dequantized(self.transpose(1, 0), *parts)
        result.nodes = self.nodes
        return result


def _absorb(*operands: Dequantized) -> None:
    """The calls of the present node do the dequantising nodes' work too."""
    builder = current()
    builder.nodes = tuple(dict.fromkeys(sum((x.nodes for x in operands), ()) + builder.nodes))


def _flat(zero: Tensor | None) -> Tensor | None:
    return zero.reshape(-1) if zero is not None and zero.rank else zero


def _integer_matmul(a: Tensor, b: Tensor) -> Tensor | None:
    if not (isinstance(a, Dequantized) and isinstance(b, Dequantized)) or min(a.rank, b.rank) < 2:
        return None
    if not (a.steps.is_bounded and b.steps.is_bounded):  # else the AI CPU has it either way
        return None
    if not (a.varies_only_along(-2) and b.varies_only_along(-1)):
        return None
    _absorb(a, b)
    sums = op("MatMulInteger", a.steps, b.steps, _flat(a.zero), _flat(b.zero))
    return (sums.cast("float32") * (a.scale * b.scale)).cast(a.dtype)


def _agreeing(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Sizes that depend on the data are checked against those that they meet; TVM would not."""
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    depth = a.shape[-1] if is_static(a.shape[-1:]) else b.shape[-min(b.rank, 2)]
    columns = b.shape[-1:] if b.rank > 1 else ()
    return conformed(a, (*batch, *a.shape[-2:-1], depth)), conformed(b, (*batch, depth, *columns))


@converter("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype != b.dtype:
        raise AscendError(f"Its inputs differ in type: {a} and {b}.")
    if not (a.rank and b.rank):
        raise AscendError(f"It multiplies no scalars, such as {a} and {b}.")
    inner = a.shape[-1], b.shape[-min(b.rank, 2)]
    if is_static(inner) and inner[0] != inner[1]:
        raise AscendError(f"The inner sizes of {a} and {b} differ.")
    if not (a.is_empty or b.is_empty):
        return _integer_matmul(a, b) or op("MatMul", *_agreeing(a, b))
    columns = b.shape[-1:] if b.rank > 1 else ()
    return full((*common_shape(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns), 0, a.dtype)


def scaled_matmul(a: Tensor, b: Tensor, factor: float) -> Tensor:
    """The factor meets the sums before they are rounded, since only it may bring them in range."""
    if factor == 1:
        return matmul(a, b)
    if min(a.rank, b.rank) < 2 or a.is_empty or b.is_empty:
        return matmul(a * factor, b) if abs(factor) < 1 else matmul(a, b) * factor
    return op("Gemm", *_agreeing(a, b), None, alpha=factor)


def _times(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


@converter("Gemm")
def _any_gemm(a: Tensor, b: Tensor, c: Tensor | None = None, *, site: Site, **attrs: Any) -> Tensor:
    """From opset 29 on, every axis of A but the summed one counts as a row."""
    if a.rank == 2 or site.opset < 29:
        return gemm(a, b, c, **attrs)
    if attrs["transA"] and a.rank > 1:
        a = a.move_axis(-1, -2)
    rows = a.reshape(product(a.shape[:-1]), a.shape[-1])
    y = gemm(rows, b, alpha=attrs["alpha"], transB=attrs["transB"])
    y = y.reshape(*a.shape[:-1], y.shape[1])
    return y if c is None or not attrs["beta"] else y + _times(c, attrs["beta"])


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if a.rank != 2 or b.rank != 2:
        raise AscendError(f"It multiplies matrices, not {a} and {b}.")
    if (
        isinstance(a, Dequantized)
        and isinstance(b, Dequantized)
        and (y := _integer_matmul(a.transposed() if transA else a, b.transposed() if transB else b))
    ):
        y = _times(y, alpha)
        return y if c is None else y + _times(c, beta)
    if not all(x is None or x.is_bounded for x in (a, b, c)):
        a, b = (x.transpose(1, 0) if flag else x for x, flag in ((a, transA), (b, transB)))
        y = scaled_matmul(a, b, alpha)
        return y if c is None or not beta else y + _times(c, beta)
    return op("Gemm", a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)


def conv_window(x: Tensor, w: Tensor, group: int, kernel_shape: Ints = None, **rest: Any) -> Window:
    _check_filter(x, w, kernel_shape)
    if group < 1 or x.shape[1] != w.shape[1] * group or w.shape[0] % group:
        raise AscendError(f"The channels of {x} and {w} do not make {group} groups.")
    return window(x.shape[2:], w.shape[2:], **rest)


def _check_filter(x: Tensor, w: Tensor, kernel_shape: Ints) -> None:
    if x.rank != w.rank or (kernel_shape and tuple(kernel_shape) != w.shape[2:]):
        raise AscendError(f"Its weights, {w}, do not fit its input, {x}, and its kernel_shape.")
    if not 3 <= x.rank <= 5:
        raise Unsupported(f"It supports {RANKS}.")
    if not is_static((x.shape[1], *w.shape)):
        raise Unsupported("It needs channels and filters of fixed sizes.")


def _biased(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias.along(1, y.rank)


def integer_conv(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **attrs: Any
) -> Tensor:
    sliding, group = conv_window(x, w, **attrs), attrs["group"]
    steps = {"strides": sliding.each("stride"), "dilations": sliding.each("dilation")}
    if x_zero is not None and x_zero.size != 1:
        raise AscendError(f"Its input takes one zero point, not {x_zero}.")
    zeros = x_zero and x_zero.reshape(), _flat(w_zero)
    return op("ConvInteger", x, w, *zeros, pads=sliding.pads, group=group, **steps)


@converter("Conv", limits=RANKS)
def conv(x: Tensor, w: Tensor, bias: Tensor | None = None, *, group: int, **rest: Any) -> Tensor:
    sliding = conv_window(x, w, group, **rest)
    if (
        isinstance(x, Dequantized)
        and isinstance(w, Dequantized)
        and x.varies_only_along(None)
        and w.varies_only_along(0)
        and x.steps.is_bounded
    ):
        _absorb(x, w)
        sums = integer_conv(x.steps, w.steps, x.zero, w.zero, group=group, **rest)
        y = sums.cast("float32") * (x.scale * w.scale).along(1, x.rank)
        return _biased(y.cast(x.dtype), bias)
    make = getattr(relax.op.nn, f"conv{x.rank - 2}d")
    y = call(make, x, w, sliding.each("stride"), sliding.pads, sliding.each("dilation"), group)
    return _biased(y, bias)


@converter("ConvTranspose", limits=RANKS)
def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str,
    group: int,
    dilations: Ints = None,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    _check_filter(x, w, kernel_shape)
    if group < 1 or x.shape[1] != w.shape[0] or x.shape[1] % group:
        raise AscendError(f"The channels of {x} and {w} do not make {group} groups.")
    if output_shape and not is_static(x.shape[2:]):
        raise Unsupported("Its output_shape needs fixed spatial sizes.")
    rank = x.rank - 2
    dilations = per_axis("dilations", dilations, rank, 1)
    spans = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilations, strict=True)]
    strides = per_axis("strides", strides, rank, 1)
    extras = per_axis("output_padding", output_padding, rank, 0)
    cuts = per_axis("pads", None if auto_pad == "VALID" else pads, 2 * rank, 0)
    for axis, (size, span) in enumerate(zip(x.shape[2:], spans, strict=True)):
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[axis - rank] if output_shape else size * strides[axis]
            excess = simplified((size - 1) * strides[axis] + span + extras[axis] - wanted)
            # An output_shape beyond what the filters reach adds to the end, as in ONNX's tests.
            cut = (0, excess) if output_shape and excess < 0 else same_padding(excess, auto_pad)
            cuts[axis], cuts[rank + axis] = cut
        cuts[rank + axis] -= extras[axis]
    # TVM cuts less than a filter's span from each end, and adds nothing; Pad does the rest.
    inner = [min(max(cut, 0), span - 1) for cut, span in zip(cuts, spans * 2, strict=True)]
    make = getattr(relax.op.nn, f"conv{rank}d_transpose")
    y = call(make, x, w, strides=strides, padding=inner, dilation=dilations, groups=group)
    rest = [done - cut for cut, done in zip(cuts, inner, strict=True)]
    return _biased(pad(y, [0, 0, *rest[:rank], 0, 0, *rest[rank:]], mode="constant"), bias)
