"""Values for a network's parameters, chosen by how their names end."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.transform import InferType

_FILLS = {"bias": 0, "beta": 0, "mean": 0, "gamma": 1, "var": 1}


class Initializer:
    """Called with a parameter's name and an array to fill. A subclass fills the weights."""

    def __call__(self, desc: str, arr: np.ndarray) -> None:
        if desc.endswith("weight"):
            return self._init_weight(desc, arr)
        for ending, value in _FILLS.items():
            if desc.endswith(ending):
                return arr.fill(value)
        raise AscendError(f"The name {desc!r} must end in weight, {', '.join(_FILLS)}.")

    def _init_weight(self, name: str, arr: np.ndarray) -> None:
        raise NotImplementedError


@dataclass
class Xavier(Initializer):
    """Glorot and Bengio's uniform initialisation."""

    rnd_type: str = "uniform"
    factor_type: str = "avg"
    magnitude: float = 3

    def _init_weight(self, name: str, arr: np.ndarray) -> None:
        if arr.ndim < 2 or self.rnd_type != "uniform":
            raise AscendError(f"Xavier draws matrices, uniformly, so cannot fill {name!r}.")
        filters, depth, *window = arr.shape
        fan = {"in": depth, "out": filters, "avg": (depth + filters) / 2}[self.factor_type]
        bound = math.sqrt(self.magnitude / math.prod(window) / (1 if "depthwise" in name else fan))
        arr[...] = np.random.uniform(-bound, bound, arr.shape)


class Constant(Initializer):
    """Weights that add up to one."""

    def _init_weight(self, name: str, arr: np.ndarray) -> None:
        arr.fill(1 / arr.size)


def create_workload(
    net: Any, initializer: Callable[[str, np.ndarray], Any] | None = None, seed: int = 0
) -> tuple[tvm.IRModule, dict[str, tvm.runtime.Tensor]]:
    """The module, and a value for each parameter but `data`. It seeds NumPy's global generator."""
    mod = InferType()(tvm.IRModule.from_expr(net))
    np.random.seed(seed)
    params = {}
    for param in mod["main"].params:
        if param.name_hint != "data":
            array = np.zeros(param.checked_type.concrete_shape, param.checked_type.dtype)
            (initializer or Xavier())(param.name_hint, array)
            params[param.name_hint] = tvm.runtime.tensor(array)
    return mod, params
