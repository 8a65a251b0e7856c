"""ONNX's ways to find where in its input a result of Resize lies."""

from collections.abc import Callable

import numpy as np

# Each gives the input's coordinate for the output's, x, when n positions become m.
COORDINATES: dict[str, Callable[..., np.ndarray]] = {
    "half_pixel": lambda x, n, m, scale: (x + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda x, n, m, scale: (n - m / scale) / 2 + (x + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda x, n, m, scale: (x + 0.5) / scale - 0.5 if m > 1 else 0 * x,
    "align_corners": lambda x, n, m, scale: x * (n - 1) / max(m - 1, 1),
    "asymmetric": lambda x, n, m, scale: x / scale,
    "tf_half_pixel_for_nn": lambda x, n, m, scale: (x + 0.5) / scale,
}
ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}

SAME = -1  # among the sizes: that of the input, which may be a range
