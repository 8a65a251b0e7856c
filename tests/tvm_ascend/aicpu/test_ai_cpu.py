import numpy as np
import pytest
from tvm import relax

import tvm_ascend
from op_strategies.base.errors import AscendError, InternalError
from op_strategies.platform.dtypes import numpy_dtype
from tests.tvm_ascend.frontend.graphs import rand
from tvm_ascend.aicpu import lowering

nn = relax.op.nn


def module_of(make, *arrays):
    types = (relax.TensorType(array.shape, array.dtype.name) for array in arrays)
    params = [relax.Var(f"x{number}", ty) for number, ty in enumerate(types)]
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        builder.emit_func_output(builder.emit(make(*params)))
    return builder.get()


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.01)


# Relax, then NumPy, of an x of (2, 4, 4) and two vectors of 4.
NORMS = {
    "layer": (
        lambda x, a, b: nn.layer_norm(x, a, b, [-1], 0.01),
        lambda x, a, b: standardised(x, -1) * a + b,
    ),
    "rms": (
        lambda x, a, b: nn.rms_norm(x, a, [-1], 0.01),
        lambda x, a, b: x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.01) * a,
    ),
    "instance": (
        lambda x, a, b: nn.instance_norm(x, a, b, 1, [2], 0.01),
        lambda x, a, b: standardised(x, 2) * a[:, None] + b[:, None],
    ),
    "group": (
        lambda x, a, b: nn.group_norm(x, a, b, 2, 1, [2], 0.01),
        lambda x, a, b: standardised(x.reshape(4, 8), 1).reshape(x.shape) * a[:, None] + b[:, None],
    ),
    "group, channels last": (
        lambda x, a, b: nn.group_norm(x, a, b, 2, -1, [1], 0.01),
        lambda x, a, b: standardised(x.reshape(2, 4, 2, 2), (1, 3)).reshape(x.shape) * a + b,
    ),
    "batch": (
        lambda x, a, b: nn.batch_norm(x, a, b, b, a * a, 2, 0.01, training=False)[0],
        lambda x, a, b: (x - b) / np.sqrt(a * a + 0.01) * a + b,
    ),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-7), ("bfloat16", 3e-2)])
def test_norms_take_the_floats_that_the_ai_core_lacks(dtype, tolerance):
    arrays = [x.astype(numpy_dtype(dtype)) for x in (rand(0, 2, 4, 4), rand(1, 4), rand(2, 4))]
    # Relax has no group norm of bfloat16.
    norms = {
        name: pair for name, pair in NORMS.items() if dtype == "float64" or "group" not in name
    }
    mod = module_of(lambda *xs: relax.Tuple([make(*xs) for make, _ in norms.values()]), *arrays)
    model = tvm_ascend.compile(mod, soc="310p3")
    results = model.run({f"x{number}": array for number, array in enumerate(arrays)})
    for (name, (_, reference)), result in zip(norms.items(), results.values(), strict=True):
        assert result.dtype == arrays[0].dtype
        expected = reference(*(array.astype("float64") for array in arrays))
        np.testing.assert_allclose(
            result.astype("f8"), expected, tolerance, tolerance, err_msg=name
        )
    assert {kernel.unit for kernel in model.profile().kernels} == {"aicpu"}


MEANS = {
    "mean": lambda x: relax.op.mean(x, [2, 3], keepdims=True),
    "pool": lambda x: nn.avg_pool2d(x, (2, 2)),
    "adaptive pool": lambda x: nn.adaptive_avg_pool2d(x, 1),
}


@pytest.mark.parametrize(("dtype", "name"), [*zip(("int32", "int8", "uint8"), MEANS, strict=True)])
def test_a_mean_of_integers_has_their_dtype_and_does_not_overflow(dtype, name):
    top = np.iinfo(dtype).max
    x = (top - np.arange(12).reshape(1, 3, 2, 2)).astype(dtype)
    model = tvm_ascend.compile(module_of(lambda x: relax.op.concat([MEANS[name](x)] * 2, 3), x))
    (result,) = model.run({"x0": x}).values()
    assert result.dtype == dtype
    assert result.ravel().tolist() == [top - n for n in (2, 2, 6, 6, 10, 10)]


def test_a_kernel_reads_the_dtype_of_the_call_whatever_its_code_gives(monkeypatch):
    wider = {"relax.sinh": lambda builder, call: relax.op.astype(call.args[0], "float64")}
    monkeypatch.setattr(lowering, "legalizations", lambda: wider)
    x = rand(0, 4)
    model = tvm_ascend.compile(module_of(lambda x: relax.op.negative(relax.op.sinh(x)), x))
    assert [kernel.unit for kernel in model.profile().kernels] == ["aicpu", "vector"]
    np.testing.assert_array_equal(*model.run({"x0": x}).values(), -x)


def test_a_fault_in_the_code_for_the_ai_cpu_is_ours(monkeypatch):
    faulty = {"relax.sinh": lambda builder, call: call.misspelt}
    monkeypatch.setattr(lowering, "legalizations", lambda: faulty)
    with pytest.raises(InternalError, match=r"building sinh .*AttributeError"):
        tvm_ascend.compile(module_of(relax.op.sinh, rand(0, 4)))


def test_an_operator_that_tvm_has_no_code_for_is_refused():
    mod = module_of(lambda x: nn.conv2d(x, x, out_layout="NCHW2c"), np.zeros((2, 2, 1, 1)))
    with pytest.raises(AscendError, match="TVM has no code for it") as caught:
        tvm_ascend.compile(mod)
    assert not isinstance(caught.value, InternalError)


def test_a_built_in_kernel_that_breaks_a_rule_is_our_fault(monkeypatch):
    monkeypatch.setattr("tvm_ascend.codegen.lower.insert_flags", lambda kernel: kernel)
    with pytest.raises(InternalError, match=r"Building the kernel relu.*KernelError"):
        tvm_ascend.compile(module_of(nn.relu, rand(0, 7, 1237)))


def test_an_operator_that_calls_tvms_library_runs():
    model = tvm_ascend.compile(module_of(relax.op.sort, x := rand(0, 3, 4)))
    np.testing.assert_array_equal(model.run({"x0": x})["output0"], np.sort(x))


@pytest.mark.parametrize("make", [nn.conv1d, nn.conv1d_transpose])
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_convolution_over_no_channels_is_zero(make, is_constant):
    x, w = np.zeros((1, 0, 4), "f"), np.zeros((3, 0, 2) if make is nn.conv1d else (0, 3, 2), "f")
    mod = module_of(lambda given: make(relax.const(x) if is_constant else given, relax.const(w)), x)
    y = tvm_ascend.compile(mod).run({"x0": x})["output0"]
    assert y.size and not y.any()
