"""Where the virtual machine calls a user's AI CPU kernel, or a random operator's.

A model holds the call, not the code.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import tvm

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import check_version
from op_strategies.ops.random_numbers import DRAW_VERSION, draw
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.plugin.cpu_kernel.blocks import run_kernel
from op_strategies.prototype import Node, OpDef, TensorDesc, find_op, spread
from op_strategies.prototype.declared import REQUEST_VERSION
from op_strategies.prototype.inference import infer_outputs, is_set_by_kernel, value_depend
from op_strategies.prototype.opdef import CUSTOM
from op_strategies.prototype.tensors import may_be_equal
from tvm_ascend.runtime.dumps import current_dumper
from tvm_ascend.runtime.seeding import next_generator


def launch(text: str, *tensors: tvm.runtime.Tensor) -> Any:
    request = json.loads(str(text), object_hook=_with_arrays)
    check_version("The call", request["version"], REQUEST_VERSION)
    op, given = _loaded(request["type"]), iter(tensors)
    inputs = [_read_only(next(given)) if present else None for present in request["present"]]
    outcome = run_kernel(_node(op, request, inputs), request["name"], inputs)
    outputs = None if outcome.failure else outcome.outputs
    dumper = current_dumper()
    dump = dumper and dumper.record(op.name, request["name"], inputs, outputs, outcome.logs)
    if outcome.failure:
        outcome.failure.args = (f"{outcome.failure}" + f"\nIts dump: {dump}" * bool(dump),)
        raise outcome.failure
    results = [tvm.runtime.tensor(array) for array in outcome.outputs]
    return results if request["is_tuple"] else results[0]


def launch_draw(text: str, *tensors: tvm.runtime.Tensor) -> tvm.runtime.Tensor:
    request = json.loads(str(text))
    check_version("The call", request["version"], DRAW_VERSION)
    generator = next_generator(request["stream"], request["seed"])
    return tvm.runtime.tensor(draw(request, generator, tensors))


def _with_arrays(fields: dict[str, Any]) -> Any:
    if "@bytes" not in fields:
        return fields
    flat = np.frombuffer(bytes.fromhex(fields["@bytes"]), numpy_dtype(fields["dtype"]))
    return flat.reshape(fields["shape"])


def _loaded(op_type: str) -> OpDef:
    op = find_op(CUSTOM + op_type)
    if op is None or op.kernels.ai_cpu is None:
        raise AscendError(
            f"The model needs the AI CPU kernel of the operator {op_type}, which is not loaded. "
            "Import the file that declares it, or give that file or project to --plugin."
        )
    return op


def _read_only(tensor: tvm.runtime.Tensor) -> np.ndarray:
    array: np.ndarray = tensor.numpy()
    array.flags.writeable = False
    return array


def _node(op: OpDef, request: dict[str, Any], inputs: list[np.ndarray | None]) -> Node:
    """The call as today's prototype types it, which must be as the model expects."""
    attrs = op.complete(request["attrs"])
    gained = [port for port in op.inputs[len(inputs) :] if not port.is_dynamic]
    if not any(port.is_dynamic for port in op.inputs):
        inputs += [None] * len(gained)
    ports = spread(op.inputs, len(inputs), attrs)
    if len(ports) < len(inputs):
        raise AscendError(f"The model gives {op.name} more inputs than the loaded prototype has.")
    descs = tuple(
        None
        if x is None
        else TensorDesc(x.shape, x.dtype.name, data=x.tobytes() if value_depend(op, port) else None)
        for port, x in zip(ports, inputs, strict=True)
    )
    node = Node(op, descs, (), attrs)
    outputs = infer_outputs(node)
    expected = [TensorDesc(tuple(shape), dtype) for dtype, shape in request["outputs"]]
    computed = map(is_set_by_kernel, spread(op.outputs, len(outputs), attrs), outputs)
    typed = [
        replace(desc, shape=(None,) * len(desc.shape)) if is_open else desc
        for desc, is_open in zip(outputs, computed, strict=True)
    ]
    if len(typed) != len(expected) or not all(map(_serves, typed, expected)):
        raise AscendError(
            f"The model was compiled for a prototype of {op.name} that gives "
            f"{', '.join(map(str, expected))}, not {', '.join(map(str, typed))}."
        )
    return replace(node, outputs=outputs)


def _serves(found: TensorDesc, expected: TensorDesc) -> bool:
    keeps_promise = found.is_static or not expected.is_static
    return (
        found.dtype == expected.dtype
        and may_be_equal(found.shape, expected.shape)
        and keeps_promise
    )
