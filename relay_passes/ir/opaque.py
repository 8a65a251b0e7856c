"""A node of the user's model that has no Relax form yet, kept as one call.

The importer leaves one for each node that it cannot convert, so that a custom pass may replace
it. A pass may also add one, for any ONNX operator: the importer converts it afterwards.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype.opdef import Operands
from op_strategies.prototype.relax_ops import define_op

_NAME = "relax.ascend.opaque"
# The domain of an opaque call that stands for a prototype and waits for its inputs' types.
WAITING = "ascend"
# The domain of a node in the vendor's words, which `ir/cann.py` lowers.
CANN = "cann"


@dataclass(frozen=True)
class Opaque:
    type: str
    domain: str = ""
    opset: int | None = None  # None: the newest
    # Numbers, strings, arrays and tuples of them.
    attrs: Mapping[str, Any] = field(default_factory=dict)
    cause: str = ""  # empty if the node only waits for the types of its inputs
    # In an export: the number under which the exporter holds the node's subgraphs and the like.
    original: int | None = None


def unknown_type() -> tvm.ir.Type:
    return relax.TensorType(dtype=None)


def opaque_call(node: Opaque, inputs: Operands, outputs: Sequence[tvm.ir.Type]) -> relax.Call:
    """Its result is a tensor if there is one output, else a tuple."""
    absent = [index for index, operand in enumerate(inputs) if operand is None]
    fields = [
        node.type,
        node.domain,
        node.opset,
        dict(node.attrs),
        node.cause,
        node.original,
        absent,
    ]
    attrs = tvm.ir.make_node("ir.DictAttrs", node=json.dumps(fields, default=_encode))
    result = outputs[0] if len(outputs) == 1 else tvm.ir.TupleType(list(outputs))
    present = [operand for operand in inputs if operand is not None]
    return relax.Call(_OP, present, attrs, [result])


def read_opaque(call: relax.Expr) -> tuple[Opaque, Operands] | None:
    if not (isinstance(call, relax.Call) and call.op.same_as(_OP)):
        return None
    op_type, domain, opset, attrs, cause, original, absent = json.loads(str(call.attrs["node"]))
    inputs: list[relax.Expr | None] = list(call.args)
    for index in absent:
        inputs.insert(index, None)
    attrs = {name: _decode(value) for name, value in attrs.items()}
    return Opaque(op_type, domain, opset, attrs, cause, original), inputs


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise AscendError(f"An attribute cannot hold a {type(value).__name__}.")
    return {"dtype": value.dtype.name, "shape": value.shape, "hex": value.tobytes().hex()}


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        flat = np.frombuffer(bytes.fromhex(value["hex"]), numpy_dtype(value["dtype"]))
        return flat.reshape(value["shape"])
    return tuple(map(_decode, value)) if isinstance(value, list) else value


def _refuse(_builder: relax.BlockBuilder, call: relax.Call) -> relax.Expr:
    parsed = read_opaque(call)
    assert parsed is not None
    raise AscendError(f"A {parsed[0].type} node has not been converted. {parsed[0].cause}")


_OP = define_op(_NAME, "A node that has no Relax form yet.", lambda call: call.ty_args[0], _refuse)
