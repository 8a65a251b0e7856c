"""Shapes, values and references that the tests of data movement share."""

import math
import os

import numpy as np
import onnx
import onnxruntime
from hypothesis import strategies as st

from op_strategies.platform.dtypes import numpy_dtype

EXAMPLES = int(os.environ.get("TVM_ASCEND_TEST_EXAMPLES", "15"))
SOCS = st.sampled_from(["910b2", "310p3", "310b1"])  # one core gets the largest tiles
DTYPES = st.sampled_from(["float16", "float32", "int8", "int64", "bool"])


def shapes(lowest_rank, highest_rank, most=200_000):
    sizes = st.sampled_from([2, 1, 3, 5, 16, 17, 32, 48, 100, 333, 5000]) | st.integers(1, 3000)

    def within_limit(shape):
        while math.prod(shape) > most:
            shape[shape.index(max(shape))] //= 3
        return tuple(shape)

    return st.lists(sizes, min_size=lowest_rank, max_size=highest_rank).map(within_limit)


def noise(shape, dtype):
    """Random bits, so NaNs and infinities too."""
    kind = numpy_dtype(dtype)
    top = 2 if dtype == "bool" else 256
    raw = np.random.default_rng(0).integers(0, top, math.prod(shape) * kind.itemsize, np.uint8)
    return raw.view(kind).reshape(shape)


def assert_same(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    bits = f"uint{8 * found.itemsize}"
    np.testing.assert_array_equal(found.view(bits), expected.view(bits))


def onnx_runtime(op_type, *inputs, **attrs):
    """One node's result. An input that is None is left out."""
    feeds = {f"x{i}": array for i, array in enumerate(inputs) if array is not None}
    names = ["" if array is None else f"x{i}" for i, array in enumerate(inputs)]
    declared = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(a.dtype), None
        )
        for name, a in feeds.items()
    ]
    node = onnx.helper.make_node(op_type, names, ["y"], **attrs)
    graph = onnx.helper.make_graph([node], "g", declared, [onnx.ValueInfoProto(name="y")])
    opsets = [onnx.helper.make_opsetid("", 22)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]
