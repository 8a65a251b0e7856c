"""Reads PyTorch's tensors, without importing it."""

import sys
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype


def without_torch(value: Any) -> Any:
    """A tensor as an array, which shares its memory if it can; anything else as it is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    try:
        if value.dtype is torch.bfloat16:
            return value.view(torch.int16).numpy(force=True).view(numpy_dtype("bfloat16"))
        return value.numpy(force=True)
    except (TypeError, RuntimeError) as error:
        raise AscendError(f"A tensor's values cannot be read: {error}") from None
