import numpy as np
import pytest
import tvm
from hypothesis import given, settings
from hypothesis import strategies as st
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.prototype import get_op
from tests.kernel_harness import Offloaded, module_of, run_call
from tests.op_strategies.kernels.cube.reference import assert_close, convolved, values, wide

BYTES = st.sampled_from(["int8", "uint8"])
SOCS = st.sampled_from(["910b2", "310p3", "310b1"])
CONSTANTS = st.sampled_from([(1, 2, 3), (1, 3), ()])
WINDOW = {"pads": [1, 0, 2, 1], "strides": [2, 1], "group": 2}


def matmul_case(a_type, b_type, a_zero, b_zero):
    a, a_zero = values(a_type, (2, 37, 70), a_zero)
    b, b_zero = values(b_type, (70, 45), b_zero)
    expected = (wide(a)[0] - a_zero.reshape(-1, 1)) @ (wide(b)[0] - b_zero)
    return get_op("MatMulInteger"), (a, b, a_zero, b_zero), expected


def conv_case(x_type, w_type, w_zero):
    x, x_zero = values(x_type, (1, 10, 9, 8), ())
    w, w_zero = values(w_type, (6, 5, 3, 2), w_zero)
    expected = convolved(wide(x)[0] - x_zero, wide(w)[0] - w_zero.reshape(-1, 1, 1, 1), **WINDOW)
    return lambda *xs: get_op("ConvInteger")(*xs, **WINDOW), (x, w, x_zero, w_zero), expected


@pytest.mark.parametrize("soc", ["910b2", "310p3", "310b1"])
@pytest.mark.parametrize("constants", [(), (1,)])
def test_the_cube_multiplies_int8_exactly(soc, constants):
    a, b = values("int8", (70, 1100), (1100, 90))
    found = run_call(get_op("MatMulInteger"), a, b, soc=soc, constants=constants)
    assert_close(found, np.matmul(*wide(a, b)))


@settings(max_examples=8)
@given(SOCS, BYTES, BYTES, st.sampled_from([(), (37,)]), st.sampled_from([(), (45,)]), CONSTANTS)
def test_zero_points_of_a_product(soc, a_type, b_type, a_zero, b_zero, constants):
    build, arrays, expected = matmul_case(a_type, b_type, a_zero, b_zero)
    assert_close(run_call(build, *arrays, soc=soc, constants=constants), expected)


@settings(max_examples=8)
@given(SOCS, BYTES, BYTES, st.sampled_from([(), (6,)]), CONSTANTS)
def test_zero_points_of_a_convolution(soc, x_type, w_type, w_zero, constants):
    build, arrays, expected = conv_case(x_type, w_type, w_zero)
    assert_close(run_call(build, *arrays, soc=soc, constants=constants), expected)


@pytest.mark.parametrize(
    "case", [matmul_case("uint8", "int8", (37,), (45,)), conv_case("uint8", "uint8", (6,))]
)
def test_the_cpu_gives_the_same(case):
    build, arrays, expected = case
    machine = relax.VirtualMachine(tvm.compile(module_of(build, *arrays), "llvm"), tvm.cpu())
    assert_close(machine["main"](*map(tvm.runtime.tensor, arrays)).numpy(), expected)


@pytest.mark.parametrize("soc", ["910b2", "310p3"])
def test_requantising_runs_in_the_convolution(soc):
    x, w = values("int8", (2, 40, 20, 21), (45, 40, 1, 1))
    residual = np.round(30 * values("float32", (2, 45, 20, 21))[0])
    bias = np.arange(45, dtype="int32").reshape(45, 1, 1)
    scale = np.float32(2.0) ** -(8 + bias % 3).astype("float32")
    op = relax.op

    def build(x, w, bias, scale, residual):
        y = op.astype(get_op("ConvInteger")(x, w) + bias, "float32") * scale
        y = op.round(y + residual)
        return op.astype(op.clip(y, -128.0, 127.0), "int8")

    model = Offloaded(build, x, w, bias, scale, residual, soc=soc, constants=(1, 2, 3))
    expected = np.clip(np.round((convolved(x, w) + bias) * scale + residual), -128, 127)
    np.testing.assert_array_equal(model.run(), expected)
    assert {kernel.workload.op.type for kernel in model.kernels} == {"ConvInteger", "TransData"}


@pytest.mark.parametrize(
    ("shapes", "message"),
    [([(2, 3), (3, 4), (5,)], "zero point int8.* does not fit"), ([(2, 3), (4, 4)], "inner sizes")],
)
def test_operands_that_do_not_fit_are_refused(shapes, message):
    operands = (relax.Var("x", relax.TensorType(shape, "int8")) for shape in shapes)
    with pytest.raises(AscendError, match=message):
        relax.BlockBuilder().normalize(get_op("MatMulInteger")(*operands))
