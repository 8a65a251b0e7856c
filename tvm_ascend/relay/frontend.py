"""`relay.frontend`: models of other frameworks, as modules for `relay.build`."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import tvm

from op_strategies.base import forks
from tvm_ascend import frontend
from tvm_ascend.prepare.relay_calls import DIALECT, IMPORTED
from tvm_ascend.relay.missing import explaining

__all__ = ["from_onnx"]
__getattr__ = explaining("relay.frontend", globals())


@forks.held_off()
def from_onnx(
    model: onnx.ModelProto,
    shape: Mapping[str, Sequence[int]] | None = None,
    dtype: str | Mapping[str, str] = "float32",
    opset: int | None = None,
    freeze_params: bool = True,
    convert_config: Mapping[str, Any] | None = None,
    export_node_renamed_model_path: str | None = None,
) -> tuple[tvm.IRModule, dict[str, tvm.runtime.Tensor]]:
    """The module and its parameters, of which there are none: weights are always constants.

    Args:
        model: The file's own dtypes and opset hold, so the arguments after `shape` have no effect.
        shape: Sizes by name, for the inputs that have free dimensions.

    Example:
        >>> mod, params = relay.frontend.from_onnx(onnx.load("net.onnx"), {"x": (4, 32)})
    """
    mod = frontend.from_onnx(model, shape)
    mod["main"] = mod["main"].with_attr(DIALECT, IMPORTED)
    return mod, {}
