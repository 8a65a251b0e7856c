import numpy as np
import pytest
import tvm
from tvm import relax

import tvm_ascend
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import constant, get_op
from tvm_ascend.aicpu.lowering import LowerForAiCpu, link

op = relax.op
# Relax, then NumPy, of x, y and a constant 0.
CASES = {
    "x - x": (lambda x, y, zero: x - x,) * 2,
    "x * 0": (lambda x, y, zero: x * zero,) * 2,
    "x / 0": (lambda x, y, zero: x / zero,) * 2,
    "x == x": (lambda x, *_: op.equal(x, x), lambda x, *_: x == x),
    "x != y": (lambda x, y, _: op.not_equal(x, y), lambda x, y, _: x != y),
    "max": (lambda x, y, _: op.maximum(x, y), lambda x, y, _: np.maximum(x, y)),
    "min": (lambda x, y, _: op.minimum(x, y), lambda x, y, _: np.minimum(x, y)),
    "relu": (lambda x, *_: op.nn.relu(x), lambda x, _, zero: np.maximum(x, zero)),
    "sign": (lambda x, *_: op.sign(x), lambda x, *_: np.sign(x)),
    "acos": (lambda x, *_: op.acos(x), lambda x, *_: np.arccos(x)),
    "power": (lambda x, y, _: op.power(x, y), lambda x, y, _: np.power(x, y)),
    "mod": (lambda x, y, _: op.mod(x, y), lambda x, y, _: np.fmod(x, y)),
    "isnan": (lambda x, *_: op.isnan(x), lambda x, *_: np.isnan(x)),
    "isinf": (lambda x, *_: op.isinf(x), lambda x, *_: np.isinf(x)),
    "isfinite": (lambda x, *_: op.isfinite(x), lambda x, *_: np.isfinite(x)),
    "max of columns": (lambda x, *_: op.max(x, 0), lambda x, *_: x.max(0)),
    "min of rows": (lambda x, *_: op.min(x, 1), lambda x, *_: x.min(1)),
    "argmax of columns": (lambda x, *_: op.argmax(x, 0), lambda x, *_: x.astype("f").argmax(0)),
    "argmin of rows": (lambda x, *_: op.argmin(x, 1), lambda x, *_: x.astype("f").argmin(1)),
    "argmax of all": (lambda x, y, _: op.argmax(-y), lambda x, y, _: (-y).astype("f").argmax()),
}


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_the_ai_cpu_follows_ieee(dtype):
    special = np.array([np.nan, np.inf, -np.inf, 0, 1, -0.5], numpy_dtype(dtype))
    arrays, zero = np.meshgrid(special, special), np.zeros((), special.dtype)
    params = [relax.Var(name, relax.TensorType((6, 6), dtype)) for name in "xy"]
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        builder.emit_func_output([make(*params, constant(zero)) for make, _ in CASES.values()])
    machine = relax.VirtualMachine(
        link(LowerForAiCpu()(builder.get()), tvm_ascend.target()), tvm.cpu()
    )
    results = machine["main"](*map(tvm.runtime.tensor, arrays))
    for (name, (_, reference)), result in zip(CASES.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = reference(*arrays, zero).astype("float64")
        np.testing.assert_allclose(result.numpy().astype("float64"), expected, 1e-2, err_msg=name)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_ai_cpu_sums_in_float32(dtype):
    x = relax.Var("x", relax.TensorType((1, 1, 4096), dtype))
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        product = op.matmul(x, op.permute_dims(x, (0, 2, 1)))
        sums = [op.sum(x), op.cumsum(x, 2), product, op.nn.conv1d(x, x)]
        builder.emit_func_output([*sums, op.mean(x), op.nn.avg_pool1d(x, 4096), op.nn.softmax(x)])
    with tvm_ascend.target() as target:
        machine = relax.VirtualMachine(link(LowerForAiCpu()(builder.get()), target), tvm.cpu())
    results = machine["main"](tvm.runtime.tensor(np.ones((1, 1, 4096), numpy_dtype(dtype))))
    assert {str(result.dtype) for result in results} == {dtype}
    assert [float(r.numpy().flat[-1]) for r in results] == [4096] * 4 + [1, 1, 1 / 4096]


def test_the_ai_cpu_sums_a_fused_norm_in_float32_too():
    x = relax.Var("x", relax.TensorType((1, 4096), "float16"))
    scale, shift = (constant(np.full(4096, value, "float16")) for value in (1, 0))
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        builder.emit_func_output(get_op("AddLayerNorm")(x, x, scale, shift))
    with tvm_ascend.target() as target:
        machine = relax.VirtualMachine(link(LowerForAiCpu()(builder.get()), target), tvm.cpu())
    signs = np.tile(np.float16([1, -1]), (1, 2048))
    np.testing.assert_array_equal(machine["main"](tvm.runtime.tensor(signs)).numpy(), signs)
