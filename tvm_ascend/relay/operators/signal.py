"""Fourier transforms, as products with constant matrices."""

from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import constant
from tvm_ascend.relay.operators.indexing import windows
from tvm_ascend.relay.operators.shapes import reshaped, sliced
from tvm_ascend.relay.table import cast, dtype_of, emit, function, make, operator, shape

_MAX_POINTS = 8192


def _waves(points: Any, bins: int) -> np.ndarray:
    """For each sample and bin, the real and the imaginary part."""
    if not isinstance(points, int) or not 0 < points <= _MAX_POINTS:
        raise ValueError(f"a transform has a fixed number of points, up to {_MAX_POINTS}")
    angles = np.outer(np.arange(points), np.arange(bins)) % points * (2 * np.pi / points)
    return np.stack([np.cos(angles), -np.sin(angles)], -1)


@operator("stft", "data window")
def _stft(
    data: Expr,
    n_fft: int,
    hop_length: int,
    win_length: int,
    window: Expr,
    normalized: bool = False,
    onesided: bool = True,
) -> Expr:
    """As in Relay, a shorter window also makes the transform shorter, and starts each frame."""
    if data.ty.ndim != 2 or window.ty.ndim != 1 or win_length > n_fft:
        raise ValueError("it takes a batch of signals, and a window of up to n_fft values")
    dtype, bins = dtype_of(data), n_fft // 2 + 1 if onesided else n_fft
    waves = _waves(win_length, bins) / (np.sqrt(n_fft) if normalized else 1)
    frames = sliced(windows(data, 1, n_fft, hop_length), 2, 0, win_length)
    taper = reshaped(rx.strided_slice(window, [0], [0], [win_length]), [win_length])
    matrix = constant(waves.reshape(win_length, -1).astype(numpy_dtype(dtype)))
    spectra = rx.matmul(frames * cast(taper, dtype), matrix)
    return rx.permute_dims(reshaped(spectra, [*shape(frames)[:2], bins, 2]), [0, 2, 1, 3])


@function("stft")
def stft(
    data: Any,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Any = None,
    normalized: bool = False,
    onesided: bool = True,
) -> Any:
    """The result's axes are the signal, the frequency, the frame, and the two parts."""
    hop_length = n_fft // 4 if hop_length is None else hop_length
    window = make("ones", [n_fft], "int32") if window is None else window
    return make("stft", data, n_fft, hop_length, win_length or n_fft, window, normalized, onesided)


@operator("dft", 2, results=lambda attrs: 2)
def _dft(re_data: Expr, im_data: Expr, inverse: bool = False) -> Expr:
    points, dtype = shape(re_data)[-1], numpy_dtype(dtype_of(re_data))
    waves = _waves(points, points) * (np.array([1, -1]) / points if inverse else 1)
    real, imaginary = (constant(waves[..., part].astype(dtype)) for part in range(2))
    return relax.Tuple(
        [
            emit(rx.matmul(re_data, real) - rx.matmul(im_data, imaginary)),
            emit(rx.matmul(re_data, imaginary) + rx.matmul(im_data, real)),
        ]
    )
