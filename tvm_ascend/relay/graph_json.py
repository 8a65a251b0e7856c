"""A library's graph, in the format of Relay's graph executor.

The library orders its launches and plans their memory itself. So, like a region in Relay's BYOC
flow, the model is one node, and that node's attribute `launches` says what it runs.
"""

import hashlib
import json
from collections.abc import Iterator

import tvm

from tvm_ascend.relay.ty import sizes_of
from tvm_ascend.runtime.launches import LaunchList
from tvm_ascend.runtime.variant import Variant


def describe_graph(variant: Variant, result: tvm.ir.Type, mod_name: str) -> str:
    """A free size is -1. Both branches of an `If` have their launches listed."""
    inputs = [(spec.shape or (), spec.dtype) for spec in variant.inputs]
    outputs = [(sizes_of(ty), str(getattr(ty, "dtype", ""))) for ty in _tensors(result)]
    tensors, count = inputs + outputs, len(inputs)
    records = LaunchList.from_json(json.loads(variant.notes)["launches"]).records
    name = f"tvmgen_{mod_name}_main"
    attrs = {
        "func_name": name,
        "flatten_data": "0",
        "num_inputs": str(count),
        "num_outputs": str(len(outputs)),
        "launches": json.dumps(
            [{"name": r.name, "unit": r.unit, "nodes": r.nodes} for r in records]
        ),
    }
    shapes = [[size if isinstance(size, int) else -1 for size in shape] for shape, _ in tensors]
    call = {"op": "tvm_op", "name": name, "attrs": attrs}
    graph = {
        "nodes": [
            *({"op": "null", "name": spec.name, "inputs": []} for spec in variant.inputs),
            {**call, "inputs": [[number, 0, 0] for number in range(count)]},
        ],
        "arg_nodes": list(range(count)),
        "heads": [[count, number, 0] for number in range(len(outputs))],
        "attrs": {
            "dltype": ["list_str", [dtype for _, dtype in tensors]],
            "device_index": ["list_int", [1] * len(tensors)],
            "storage_id": ["list_int", list(range(len(tensors)))],
            "shape": ["list_shape", shapes],
        },
        "node_row_ptr": [*range(count + 1), len(tensors)],
    }
    return json.dumps(graph, indent=2)


def _tensors(ty: tvm.ir.Type) -> Iterator[tvm.ir.Type]:
    if isinstance(ty, tvm.ir.TupleType):
        for field in ty.fields:
            yield from _tensors(field)
    elif isinstance(ty, tvm.relax.TensorType):
        yield ty
    else:  # the executor gives a shape as a tensor
        yield tvm.relax.TensorType([max(getattr(ty, "ndim", 1), 0)], "int64")


def digest(graph_json: str | bytes) -> str:
    """The same however the JSON is laid out."""
    return hashlib.sha256(json.dumps(json.loads(graph_json), sort_keys=True).encode()).hexdigest()
