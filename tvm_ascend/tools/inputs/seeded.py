"""Inputs for a model that was given none: valid, and the same every time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from op_strategies.platform.dtypes import numpy_dtype
from tvm_ascend.runtime.signature import Input, require_sizes


def seeded_inputs(inputs: Sequence[Input], seed: int = 0) -> dict[str, np.ndarray]:
    """Floats lie between 0 and 1, and indices within their tables. Other integers are 1."""
    random = np.random.default_rng(seed)
    return {spec.name: _seeded(spec, random) for spec in inputs}


def _seeded(spec: Input, random: np.random.Generator) -> np.ndarray:
    require_sizes([spec])
    shape: Any = spec.shape
    dtype = numpy_dtype(spec.dtype)
    if "float" in spec.dtype:
        return np.asarray(random.random(shape, np.float32), dtype)
    if spec.indexes:
        return np.asarray(
            random.integers(min(spec.indexes, np.iinfo(dtype).max), size=shape), dtype
        )
    if spec.dtype in ("uint8", "int8"):  # pixels, or quantised values
        return np.asarray(random.integers(1, 128, shape), dtype)
    return np.ones(shape, dtype)  # suits a mask, a count and a divisor
