"""What the tests of users' operators share."""

import numpy as np
import onnx
import pytest
from tvm import relax

from op_strategies import Memory, OpDef, Port, ceil_div, piece, register, unregister
from op_strategies.plugin import loading
from op_strategies.prototype import all_ops, read_call


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """What a test registers or loads is gone afterwards."""
    before = all_ops()
    for op in before:
        monkeypatch.setattr(op.kernels, "ai_core", dict(op.kernels.ai_core))
    monkeypatch.setattr(loading, "_LOADED", dict(loading._LOADED))
    yield
    for op in set(all_ops()) - set(before):
        unregister(op)


def tensor(dtype, shape=(4,)):
    return relax.Var("x", relax.TensorType(shape, dtype))


def node_of(call):
    return read_call(relax.BlockBuilder().normalize(call))[0]


def model_of(signature, body):
    head = '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>'
    return onnx.parser.parse_model(f"{head} model {signature} {{ {body} }}")


def unary(name="Mine", dtypes=("float16", "float32"), **fields):
    return register(OpDef(name, [Port("x", dtypes)], [Port("y", follow="x")], **fields))


def scaling(factor):
    """An AI Core kernel that multiplies the storage of its first input."""

    def scale(k, workload, tiling):
        size = int(np.prod(workload.output.storage_shape))
        with k.share(ceil_div(size, 512), 4) as chunk:
            count = piece(chunk, 512, size)
            tile = k.tile(Memory.UB, workload.output.dtype, (1, 512), slots=2).sized(1, count)
            k.tload(tile, k.inputs[0].matrix(chunk * 512, 1, count, size))
            k.tmuls(tile, tile, scalar=factor if tiling is None else tiling)
            k.tstore(k.outputs[0].matrix(chunk * 512, 1, count, size), tile)

    return scale
