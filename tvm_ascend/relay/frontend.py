"""`relay.frontend`: models of other frameworks, as modules for `relay.build`."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import onnx
import tvm
from tvm import tirx

from op_strategies.base import forks
from op_strategies.base.atomic import write_all
from op_strategies.base.errors import AscendError, warn
from tvm_ascend.frontend import OnnxModel, ValueSpec
from tvm_ascend.frontend.pytorch import require_pytorch
from tvm_ascend.prepare.relay_calls import DIALECT, IMPORTED
from tvm_ascend.relay import ty
from tvm_ascend.relay.missing import explaining

__all__ = ["from_onnx", "from_pytorch"]
__getattr__ = explaining("relay.frontend", globals())

_Imported = tuple[tvm.IRModule, dict[str, tvm.runtime.Tensor]]


@forks.held_off()
def from_onnx(
    model: onnx.ModelProto,
    shape: Mapping[str, Sequence[Any]] | None = None,
    dtype: str | Mapping[str, str] = "float32",
    opset: int | None = None,
    freeze_params: bool = True,
    convert_config: Mapping[str, Any] | None = None,
    export_node_renamed_model_path: str | None = None,
) -> _Imported:
    """The module and its parameters, of which there are none: weights are always constants.

    Args:
        model: The file's own dtypes and opset hold, so the arguments after `shape` have no effect.
        shape: Sizes by name, for the inputs that have free dimensions. -1 or `relay.Any()` leaves
            one free.

    Example:
        >>> mod, params = relay.frontend.from_onnx(onnx.load("net.onnx"), {"x": (4, 32)})
    """
    read, shapes, named = OnnxModel(model), dict(shape or {}), dict[str, tirx.Var]()
    for spec in read.inputs:
        if spec.name not in shapes and spec.shape is not None and not spec.is_static:
            warn(f"Input {spec.name!r} has free sizes. For relay.build, give them in `shape`.")
            shapes[spec.name] = [-1] * len(spec.shape)
        if isinstance(given := shapes.get(spec.name), Iterable):
            shapes[spec.name] = [_size(size, spec, at, named) for at, size in enumerate(given)]
    return _as_relay(read.to_relax(shapes))


def _size(given: Any, spec: ValueSpec, axis: int, named: dict[str, tirx.Var]) -> Any:
    """A size that is left free stays as the file has it: fixed, or equal to others of its name."""
    if isinstance(given, numbers.Integral) or tvm.ir.is_prim_expr(given):
        given = ty.dimension(given)
    if not (isinstance(given, tirx.Var) or (isinstance(given, int) and given == -1)):
        return given
    declared = next(iter((spec.shape or ())[axis:]), None)
    if isinstance(declared, int):
        return declared
    free = given if isinstance(given, tirx.Var) else ty.Any()
    return named.setdefault(declared, free) if declared and declared.isidentifier() else free


@forks.held_off()
def from_pytorch(
    script_module: Any,
    input_infos: Sequence[tuple[str, Any]],
    custom_convert_map: Mapping[str, Any] | None = None,
    default_dtype: str = "float32",
    use_parser_friendly_name: bool = False,
    keep_quantized_weight: bool = False,
    export_renamed_c_graph_path: str | None = None,
    preserve_pytorch_scopes: bool = False,
) -> _Imported:
    """As `from_onnx`, of what PyTorch's exporter makes of a traced or scripted module.

    Args:
        input_infos: For each input `(name, shape)` or `(name, (shape, dtype))`.
        default_dtype: For an input whose dtype neither the trace nor `input_infos` gives.
        export_renamed_c_graph_path: A file for the text of the module's graph.
        use_parser_friendly_name, keep_quantized_weight, preserve_pytorch_scopes: They have no
            effect: there are no parameters, and calls always have their modules' names.

    Example:
        >>> traced = torch.jit.trace(torch.nn.Linear(32, 16), torch.ones(4, 32))
        >>> mod, params = relay.frontend.from_pytorch(traced, [("x", (4, 32))])
    """
    require_pytorch("relay.frontend.from_pytorch")
    from tvm_ascend.frontend.pytorch import scripts

    if custom_convert_map:
        raise AscendError(
            "from_pytorch goes through PyTorch's ONNX exporter, so it cannot use "
            "`custom_convert_map`. Give the exporter the operator with "
            "torch.onnx.register_custom_op_symbolic."
        )
    exported = scripts.described_to_onnx(script_module, input_infos, default_dtype)
    if export_renamed_c_graph_path:
        write_all({Path(export_renamed_c_graph_path): str(script_module.inlined_graph).encode()})
    return _as_relay(OnnxModel(exported).to_relax())


def _as_relay(mod: tvm.IRModule) -> _Imported:
    mod["main"] = mod["main"].with_attr(DIALECT, IMPORTED)
    return mod, {}


def _through_onnx(framework: str, converter: str) -> Callable[..., NoReturn]:
    def refuse(*_args: Any, **_kwargs: Any) -> NoReturn:
        raise AscendError(
            f"tvm-ascend takes {framework} models as ONNX. Convert the model with {converter}, "
            "and give the result to relay.frontend.from_onnx."
        )

    return refuse


from_caffe = _through_onnx("Caffe", "caffe2onnx")
from_caffe2 = _through_onnx("Caffe2", "caffe2.python.onnx.frontend.caffe2_net_to_onnx_model")
from_coreml = _through_onnx("Core ML", "onnxmltools.convert_coreml")
from_darknet = _through_onnx("Darknet", "darknet2onnx")
from_keras = _through_onnx("Keras", 'model.export(path, format="onnx") or tf2onnx')
from_mxnet = _through_onnx("MXNet", "mxnet.onnx.export_model")
from_oneflow = _through_onnx("OneFlow", "oneflow-onnx")
from_paddle = _through_onnx("PaddlePaddle", "paddle2onnx")
from_tensorflow = _through_onnx("TensorFlow", "tf2onnx (python -m tf2onnx.convert --saved-model)")
from_tflite = _through_onnx("TensorFlow Lite", "tf2onnx (python -m tf2onnx.convert --tflite)")
