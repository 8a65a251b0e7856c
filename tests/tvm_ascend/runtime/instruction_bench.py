"""Builds kernels of a single instruction, and runs them on every set of host loops."""

import os
from unittest import mock

import numpy as np

from op_strategies.lang.builder import KernelBuilder
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.platform.soc import get_soc
from op_strategies.platform.units import Layout, Memory
from op_strategies.prototype import TensorDesc
from tvm_ascend.codegen.image import encode
from tvm_ascend.codegen.lower import lower
from tvm_ascend.runtime.simulator import run_kernel


def sample(dtype, *shape, seed=0):
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    return (
        (values * 40 if "int" in dtype else values)
        .astype("int64" if "int" in dtype else "float32")
        .astype(numpy_dtype(dtype))
    )


def builder(inputs, shape, dtype, soc="910b2"):
    descs = [TensorDesc(array.shape, array.dtype.name) for array in inputs]
    return KernelBuilder(get_soc(soc), descs, [TensorDesc(tuple(shape), dtype)])


def image_of(k):
    return encode(lower(k.finish(), k.soc, "bench"))


def run(k, *inputs):
    """The output, which every vector extension of the host must agree on."""
    image, desc, results = image_of(k), k.outputs[0].desc, []
    for simd in ("avx512", "avx2", "portable"):
        results.append(np.zeros(desc.shape, numpy_dtype(desc.dtype)))
        with mock.patch.dict(os.environ, TVM_ASCEND_SIMD=simd):
            run_kernel(image, k.soc, [*map(np.ascontiguousarray, inputs), results[-1]])
        assert_same(results[-1], results[0])
    return results[0]


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    wide = actual.dtype if "int" in actual.dtype.name else "float64"
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(actual.astype(wide), expected.astype(wide))


def whole(tensor):
    rows, cols = tensor.desc.shape
    return tensor.matrix(0, rows, cols, cols)


def loaded(k, tensor, memory=Memory.UB, layout=Layout.ND):
    tile = k.tile(memory, tensor.desc.dtype, tensor.desc.shape, layout)
    k.tload(tile, whole(tensor))
    return tile


def vector(emit, inputs, shape=None, dtype=None, soc="910b2"):
    """Runs `emit(k, result, *sources)` on UB tiles."""
    shape, dtype = shape or inputs[0].shape, dtype or inputs[0].dtype.name
    k = builder(inputs, shape, dtype, soc)
    result = k.tile(Memory.UB, dtype, shape)
    emit(k, result, *(loaded(k, tensor) for tensor in k.inputs))
    k.tstore(whole(k.outputs[0]), result)
    return run(k, *inputs)


def scratch(k, like):
    return k.tile(Memory.UB, like.dtype, like.capacity)
