"""Runs PyTorch's exporters quietly, and takes over what they make."""

import contextlib
import io
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Sequence

import onnx_ir as ir
from onnx_ir.passes import common as passes

from op_strategies.base import forks
from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.exported import Exported, Limits, as_bytes
from tvm_ascend.frontend.pytorch.names import name_nodes, name_values

OPSET = 18  # what the exporter's operators are written in
REWRITE = "Write that step with other operators, or move it out of the model."
_INLINE_BYTES = 1024
_MAX_CAUSE = 600
_ONE_AT_A_TIME = forks.Lock()  # the exporters keep their state in globals


@contextlib.contextmanager
def exporting(failure: str, remedy: str = "") -> Iterator[None]:
    """PyTorch's log, warnings and dumps are dropped. Its error is the cause of ours."""
    with (
        _ONE_AT_A_TIME,
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        disabled = logging.root.manager.disable
        logging.disable()
        try:
            yield
        except (AscendError, MemoryError):
            raise
        except Exception as error:  # its errors have no common base, and some are the model's own
            raise AscendError(f"{failure}: {_gist(error)}\n{remedy}".strip()) from error
        finally:
            logging.disable(disabled)


def _gist(error: BaseException) -> str:
    """The exporter wraps the cause in advice for its own developers."""
    while type(error).__name__ == "ConversionError" and error.__cause__:
        error = error.__cause__
    text = re.sub(r"\x1b\[\d+m", "", str(error)).strip()
    text = re.split(r"\n\n|Please feel free to request", text)[0].strip()
    return f"{type(error).__name__}: {text[:_MAX_CAUSE]}"


def taken_over(
    model: ir.Model,
    inputs: Sequence[str],
    outputs: Sequence[str],
    module_of: Callable[[ir.Node], str],
    limits: Limits,
) -> Exported:
    """With the user's names. The weights are not copied."""
    passes.InlinePass()(model)
    passes.RemoveUnusedNodesPass()(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    name_values(model, inputs, outputs)
    name_nodes(model.graph, module_of)
    passes.ClearMetadataAndDocStringPass()(model)
    tensors = {name: value.const_value for name, value in model.graph.initializers.items()}
    large = {name: tensor for name, tensor in tensors.items() if tensor.nbytes > _INLINE_BYTES}
    for name in large:
        del model.graph.initializers[name]
    proto, weights = ir.to_proto(model), {}
    for name, tensor in large.items():
        weights[len(proto.graph.initializer)] = as_bytes(tensor.numpy())
        proto.graph.initializer.add(name=name, dims=tensor.shape.numpy(), data_type=tensor.dtype)
    return Exported(proto, weights, limits)
