"""Inputs for a model that was given none: valid, and the same every time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from op_strategies.platform.dtypes import numpy_dtype
from tvm_ascend.runtime.signature import Input, require_sizes


def seeded_inputs(inputs: Sequence[Input], seed: int = 0) -> dict[str, np.ndarray]:
    """Floats lie between 0 and 1, and indices within their tables. Other integers are 1."""
    random = np.random.default_rng(seed)
    return {x.name: np.asarray(_values(x, random), numpy_dtype(x.dtype)) for x in inputs}


def _values(spec: Input, random: np.random.Generator) -> Any:
    require_sizes([spec])
    shape: Any = spec.shape
    if "float" in spec.dtype:
        return random.random(shape, np.float32)
    if spec.indexes:
        return random.integers(min(spec.indexes, np.iinfo(spec.dtype).max), size=shape)
    if spec.dtype in ("uint8", "int8"):  # pixels, or quantised values
        return random.integers(1, 128, shape)
    return np.ones(shape, numpy_dtype(spec.dtype))  # suits a mask, a count and a divisor
