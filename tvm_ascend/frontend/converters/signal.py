"""Fourier transforms, as products with constant matrices, and the mel filter bank."""

import numpy as np

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.builder import current
from tvm_ascend.frontend.converters.windows import window
from tvm_ascend.frontend.sizes import ints, required
from tvm_ascend.frontend.table import converter
from tvm_ascend.frontend.tensor import Tensor, tensor
from tvm_ascend.frontend.weights import Unsupported, supported_dtype

_LONGEST = 8192
_LIMIT = f"transforms of up to {_LONGEST} points"


def _transformed(x: Tensor, length: int, inverse: int, onesided: int) -> Tensor:
    """Along the axis before the last, which holds the real part and perhaps the imaginary."""
    if length > _LONGEST:
        raise Unsupported(f"It supports {_LIMIT}.")
    if length < 1 or x.shape[-1] not in (1, 2):
        raise AscendError(f"It cannot make a transform of {length} points from {x}.")
    half, to_real = length // 2 + 1, inverse and onesided
    used = min(x.shape[-2], half if to_real else length)
    results = half if onesided and not inverse else length
    angles = np.outer(np.arange(used), np.arange(results)) % length * (2 * np.pi / length)
    real, imaginary = np.cos(angles), np.sin(angles if inverse else -angles)
    # Axes: sample, its part, result, its part.
    matrix = np.stack([np.stack([real, imaginary], -1), np.stack([-imaginary, real], -1)], 1)
    matrix = np.where(np.abs(matrix) < 1e-15, 0, matrix)[:, : x.shape[-1], :, : 1 if to_real else 2]
    if to_real:  # every bin but the first and the middle one stands for its mirror image too
        matrix = matrix * np.where(2 * np.arange(used) % length, 2, 1).reshape(-1, 1, 1, 1)
    flat = (matrix / length if inverse else matrix).reshape(used * x.shape[-1], -1)
    rows = x.slice(-2, 0, used).reshape(-1, len(flat))
    return (rows @ tensor(flat, x.dtype)).reshape(*x.shape[:-2], *matrix.shape[2:])


@converter("DFT", deciding=[1, 2], limits=_LIMIT)
def dft(
    x: Tensor,
    length: Tensor | None = None,
    axis: Tensor | int = -2,
    *,
    inverse: int,
    onesided: int,
) -> Tensor:
    (along,) = ints(axis)
    size = x.shape[along]
    usual = 2 * (size - 1) if inverse and onesided else size
    (points,) = [usual] if length is None else ints(length)
    return _transformed(x.move_axis(along, -2), points, inverse, onesided).move_axis(-2, along)


@converter("STFT", deciding=[1, 3], limits=_LIMIT)
def stft(
    x: Tensor,
    step: Tensor,
    taper: Tensor | None = None,
    length: Tensor | None = None,
    *,
    onesided: int,
) -> Tensor:
    x = x if x.rank == 3 else x.unsqueeze(2)
    (points,) = ints(length) if length is not None else taper.shape if taper else x.shape[1:2]
    frames = x.take(window(x.shape[1:2], [points], strides=ints(step)).flat_places(), 1)
    frames = frames if taper is None else frames * taper.unsqueeze(1)
    return _transformed(frames, points, 0, onesided)


@converter("MelWeightMatrix", deciding=range(5))
def mel_weight_matrix(
    bands: Tensor, length: Tensor, rate: Tensor, low: Tensor, high: Tensor, *, output_datatype: int
) -> Tensor:
    count, points, hertz, *edges = (required(x).item() for x in (bands, length, rate, low, high))
    current().check_size((points // 2 + 1, count), "float64")
    first, last = 2595 * np.log10(1 + np.array(edges) / 700)
    mels = first + np.arange(count + 2) * (last - first) / (count + 2)
    corners = (points + 1) * (700 * (10 ** (mels / 2595) - 1)) // hertz
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(points // 2 + 1)[:, None]
    rising = (bins - left) / np.maximum(peak - left, 1)
    falling = (right - bins) / np.maximum(right - peak, 1)
    weights = np.where(bins == peak, 1, np.maximum(np.where(bins < peak, rising, falling), 0))
    return tensor(weights, supported_dtype(output_datatype))
