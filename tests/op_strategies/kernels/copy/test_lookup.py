"""Gather, and Resize, which is made of it."""

import numpy as np
import pytest
import tvm
from hypothesis import given, settings
from hypothesis import strategies as st
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.formats import NC1HWC0
from op_strategies.prototype import get_op
from tests.kernel_harness import module_of, run_call
from tests.op_strategies.kernels.copy.cases import (
    DTYPES,
    EXAMPLES,
    SOCS,
    assert_same,
    noise,
    onnx_runtime,
    shapes,
)


def gather(axis):
    return lambda data, indices: get_op("Gather")(data, indices, axis=axis)


def on_cpu(build, *arrays):
    vm = relax.VirtualMachine(tvm.compile(module_of(build, *arrays), "llvm"), tvm.cpu())
    return vm["main"](*map(tvm.runtime.tensor, arrays)).numpy()


@settings(max_examples=2 * EXAMPLES)
@given(shapes(1, 4, most=20_000), DTYPES, SOCS, st.data())
def test_gather(shape, dtype, soc, data):
    x, axis = noise(shape, dtype), data.draw(st.integers(-len(shape), len(shape) - 1))
    counts = [(7,), (), (2, 3), (90,), *([(3000,)] if x.size < 40 * shape[axis] else [])]
    indices = np.random.default_rng(1).integers(
        -shape[axis], shape[axis], data.draw(st.sampled_from(counts))
    )
    indices = np.asarray(indices, data.draw(st.sampled_from(["int64", "int32"])))
    blocked = x.ndim >= 3 and dtype.startswith("float") and data.draw(st.booleans())
    found = run_call(
        gather(axis),
        x,
        indices,
        soc=soc,
        constants=data.draw(st.sampled_from([(), (1,)])),
        formats={0: NC1HWC0} if blocked else {},
    )
    assert_same(found, np.asarray(np.take(x, indices, axis)))


@pytest.mark.parametrize("index", [6, -7, 2**32])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("run", [run_call, on_cpu])
def test_an_index_out_of_range_is_an_error(run, axis, index):
    with pytest.raises(AscendError, match=r"Gather index.*size 6"):
        run(gather(axis), noise((6, 6), "float32"), np.array([0, index, 1]))


def test_gather_on_the_cpu_counts_negative_indices_from_the_end():
    x, indices = noise((3, 6, 2), "int32"), np.array([[-1, 0], [5, -6]])
    assert_same(on_cpu(gather(1), x, indices), x[:, indices])


def test_take_reaches_the_same_kernel():
    x, indices = noise((9, 40), "float16"), np.array([8, 0, 3])
    assert_same(run_call(lambda x, i: relax.op.take(x, i, 0), x, indices), x[indices])


@settings(max_examples=EXAMPLES)
@given(
    st.tuples(st.integers(2, 12), st.integers(2, 12)),
    st.tuples(st.sampled_from([2, 0.5, 1.7, 1]), st.sampled_from([2, 0.6, 3, 1.5])),
    st.sampled_from(["nearest", "linear"]),
    st.sampled_from(
        ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]
    ),
    st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    st.booleans(),
)
def test_resize(size, factors, mode, coordinates, rounding, blocked):
    x = np.random.default_rng(0).normal(size=(1, 11, *size)).astype("float32")
    scales = np.array([1, 1, *factors], "float32")
    attrs = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    expected = onnx_runtime("Resize", x, None, scales, **attrs)
    if expected.shape == x.shape:
        return  # ONNX Runtime then copies, whatever the scales

    def build(x):
        return get_op("Resize")(x, sizes=expected.shape, scales=scales.tolist(), **attrs)

    found = run_call(build, x, formats={0: NC1HWC0} if blocked else {})
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_resize_builds_for_the_cpu():
    x, sizes = np.arange(12, dtype="float32").reshape(1, 1, 3, 4), (1, 1, 5, 7)
    found = on_cpu(lambda x: get_op("Resize")(x, sizes=sizes, mode="linear"), x)
    expected = onnx_runtime("Resize", x, None, None, np.array(sizes), mode="linear")
    np.testing.assert_allclose(found, expected, atol=1e-5)
