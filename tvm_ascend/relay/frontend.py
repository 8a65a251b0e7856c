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
    """The module and its parameters. `shape` may be left out where the file fixes the shapes.

    The weights are always constants of the module, so there are no parameters. The file's own
    dtypes and opset hold, and the remaining arguments have no effect.
    """
    mod = frontend.from_onnx(model, shape)
    mod["main"] = mod["main"].with_attr(DIALECT, IMPORTED)
    return mod, {}
