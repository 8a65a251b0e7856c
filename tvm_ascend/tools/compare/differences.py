"""How far a tensor of ours is from its reference."""

import math
from dataclasses import dataclass

import numpy as np

FLOAT16_MAX = float(np.finfo(np.float16).max)
_MASKED = -1e8  # a value below this only serves to drop out of a softmax
# Limits on outliers: their share of the elements, and their error as a multiple of the tolerance.
_OUTLIER_SHARE, _OUTLIER_REACH = 1e-3, 25
_LONG_AXIS = 16


@dataclass(frozen=True)
class Difference:
    cosine: float  # over the elements that are finite on both sides
    # Floats: the largest difference, over the reference's largest magnitude; infinite if an
    # element is finite on one side only. Others: the share of the elements that differ.
    error: float
    overflowed: int = 0  # elements that are infinite or NaN, unlike the reference's
    saturated: int = 0  # elements that stopped at the largest float16
    outliers: int = 0  # elements past the tolerance, if they are so few and mild as to be forgiven

    def passes(self, tolerance: float) -> bool:
        return self.error <= tolerance or self.outliers > 0


def peak(reference: np.ndarray) -> float:
    """The largest finite magnitude, leaving masks aside."""
    if reference.dtype.kind != "f":
        return 0.0
    with np.errstate(over="ignore"):
        counted = np.isfinite(reference) & (reference > _MASKED)
    return float(np.abs(reference).max(initial=0, where=counted))


def difference(
    ours: np.ndarray, reference: np.ndarray, *, is_output: bool, forgiving: float | None = None
) -> Difference:
    """Inside a model, a mask is right as long as it is as negative as float16 can be.

    `forgiving` is the tolerance past which to look for mere outliers.
    """
    if ours.size != reference.size or (is_output and ours.shape != reference.shape):
        return Difference(0.0, math.inf)
    found, expected = ours.astype(np.float64).ravel(), reference.astype(np.float64).ravel()
    if reference.dtype.kind in "biu":
        error = np.count_nonzero(ours.ravel() != reference.ravel()) / max(ours.size, 1)
        return Difference(_cosine(found, expected), error)
    excused = ~np.isfinite(expected) & ((found == expected) | np.isnan(found) & np.isnan(expected))
    if not is_output:
        excused |= (expected <= _MASKED) & (found <= -FLOAT16_MAX / 2)
    if excused.any():
        found[excused] = expected[excused] = 0
    overflowed = int(np.count_nonzero(~np.isfinite(found)))
    saturated = np.count_nonzero((np.abs(found) == FLOAT16_MAX) & (np.abs(expected) > FLOAT16_MAX))
    finite = np.isfinite(found) & np.isfinite(expected)
    if not finite.all():
        cosine = _cosine(found[finite], expected[finite]) if (finite & ~excused).any() else 0.0
        return Difference(cosine, math.inf, overflowed, int(saturated))
    error = np.abs(found - expected).max(initial=0) / (np.abs(expected).max(initial=0) or 1)
    outliers = 0
    if forgiving is not None and error > forgiving and not saturated:
        shape = reference.shape or (1,)
        outliers = _outliers(found.reshape(shape), expected.reshape(shape), forgiving)
    return Difference(_cosine(found, expected), float(error), 0, int(saturated), outliers)


def _outliers(found: np.ndarray, expected: np.ndarray, tolerance: float) -> int:
    """How many elements are past the tolerance, or 0 if they are more than outliers.

    A sensitive spot of a network magnifies rounding, in few places and not without bound. A fault
    spoils an element, a line or the whole.
    """
    if not (scale := np.abs(expected).max()):
        return 0
    errors, sizes = np.abs(found - expected) / scale, expected / scale
    past, reach = errors > tolerance, _OUTLIER_REACH * tolerance
    if errors.max() > reach or past.mean() > _OUTLIER_SHARE:
        return 0

    def exceeds(limit: float, axis: int | None) -> bool:
        """By root mean square, in a line along `axis` that holds an outlier, or in the whole."""
        is_off = (errors**2).sum(axis) > limit**2 * (sizes**2).sum(axis)
        return bool((is_off & past.any(axis)).any())

    axes = {past.ndim - 1, *(axis for axis, size in enumerate(past.shape) if size >= _LONG_AXIS)}
    if exceeds(tolerance, None) or any(exceeds(reach, axis) for axis in axes):
        return 0
    return int(past.sum())


def _cosine(a: np.ndarray, b: np.ndarray) -> float:
    scales = np.abs(a).max(initial=0), np.abs(b).max(initial=0)
    if not all(scales):
        return float(not any(scales))
    a, b = a / scales[0], b / scales[1]
    return float((a * b).sum() / math.sqrt((a * a).sum() * (b * b).sum()))
