"""The geometry of a window that slides over the spatial axes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.symbolic import is_static
from tvm_ascend.frontend.weights import Unsupported

RANKS = "up to 3 spatial axes"

Ints = Sequence[int] | None


@dataclass(frozen=True)
class Slide:
    """Along one axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    count: int  # of positions

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """How far the last window reaches beyond the padding, as `ceil_mode` lets it."""
        reach = (self.count - 1) * self.stride + self.span
        return max(reach - self.before - self.size - self.after, 0)

    @property
    def places(self) -> np.ndarray:
        """For each position and each tap, the index in the input; the padding lies outside."""
        starts = np.arange(self.count) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation


@dataclass(frozen=True)
class Window:
    slides: tuple[Slide, ...]

    def each(self, name: str) -> list[int]:
        return [getattr(slide, name) for slide in self.slides]

    @property
    def pads(self) -> list[int]:
        """In ONNX's order, which is also TVM's, with the overhang."""
        return self.each("before") + [slide.after + slide.overhang for slide in self.slides]

    def flat_places(self) -> np.ndarray:
        """(positions, taps): indices into the flattened spatial axes, and -1 for padding."""
        rank, flat, inside = len(self.slides), np.zeros((), "int64"), np.ones((), bool)
        for axis, slide in enumerate(self.slides):
            shape = [1] * 2 * rank
            shape[axis], shape[rank + axis] = slide.count, slide.kernel
            places = slide.places.reshape(shape)
            flat = flat * slide.size + places
            inside = inside & (places >= 0) & (places < slide.size)
        return np.where(inside, flat, -1).reshape(np.prod(self.each("count")), -1)


def per_axis(name: str, given: Ints, count: int, default: int) -> list[int]:
    if given and (len(given) != count or min(given) < default):
        raise AscendError(f"Its {name} are {list(given)}; it needs {count}, from {default} up.")
    return list(given or [default] * count)


def same_padding(total: int, auto_pad: str) -> tuple[int, int]:
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


def window(
    sizes: Sequence[int],
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    ceil_mode: int = 0,
) -> Window:
    if not is_static(sizes):
        raise Unsupported("It needs fixed spatial sizes.")
    if auto_pad not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise AscendError(f"There is no auto_pad {auto_pad!r}.")
    rank, slides = len(sizes), []
    pads = per_axis("pads", pads if auto_pad in ("", "NOTSET") else None, 2 * rank, 0)
    for size, kernel, stride, dilation, before, after in zip(
        sizes,
        per_axis("kernel sizes", kernel_shape, rank, 1),
        per_axis("strides", strides, rank, 1),
        per_axis("dilations", dilations, rank, 1),
        pads[:rank],
        pads[rank:],
        strict=True,
    ):
        span = (kernel - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            needed = (-(-size // stride) - 1) * stride + span - size
            before, after = same_padding(max(needed, 0), auto_pad)
        room = size + before + after - span
        count = room // stride + 1
        # A window that would start in the padding after the input is left out.
        if ceil_mode and room % stride and count * stride < size + before:
            count += 1
        if count < 1:
            raise AscendError(f"Its window of {span} does not fit an axis of size {size}.")
        slides.append(Slide(size, kernel, stride, dilation, before, after, count))
    return Window(tuple(slides))
