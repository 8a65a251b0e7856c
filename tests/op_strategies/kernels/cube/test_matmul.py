import math

import numpy as np
import pytest
import tvm
from hypothesis import given, settings
from hypothesis import strategies as st
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.prototype import get_op
from tests.kernel_harness import Offloaded, module_of, run_call
from tests.op_strategies.kernels.cube.reference import CHIPS, assert_close, values, wide

SIZES = st.sampled_from([1, 2, 15, 16, 17, 40, 64, 100, 129, 300])
SOCS = ["910b2", "310p3", "310b1"]


@settings(max_examples=30)
@given(CHIPS, SIZES, SIZES, SIZES, st.data())
def test_gemm_matches_numpy(chip, m, n, k, data):
    soc, dtype = chip
    flip_a, flip_b = data.draw(st.tuples(st.integers(0, 1), st.integers(0, 1)))
    alpha, beta = data.draw(st.sampled_from([(1.0, 1.0), (0.5, 1.0), (-2.0, 0.25)]))
    c_shapes = data.draw(st.sampled_from([[(n,)], [], [(m, 1)], [(m, n)], [()]]))
    a, b, *c = values(dtype, (k, m) if flip_a else (m, k), (n, k) if flip_b else (k, n), *c_shapes)
    attrs = {"transA": flip_a, "transB": flip_b, "alpha": alpha, "beta": beta}
    constants = data.draw(st.sampled_from([(), (1, 2), (0,)]))
    found = run_call(lambda *x: get_op("Gemm")(*x, **attrs), a, b, *c, soc=soc, constants=constants)
    a, b, *c = wide(a, b, *c)
    assert_close(found, alpha * (a.T if flip_a else a) @ (b.T if flip_b else b) + beta * sum(c))


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 1, 3, 20, 24), (4, 1, 24, 9)],
        [(3, 5, 24), (24, 40)],
        [(5, 24), (2, 3, 24, 40)],
        [(24,), (3, 24, 5)],
        [(3, 5, 24), (24,)],
        [(24,), (24,)],
    ],
)
@pytest.mark.parametrize("constants", [(), (1,)])
def test_batches_broadcast_and_vectors_count_as_matrices(shapes, constants):
    a, b = values("float16", *shapes)
    assert_close(run_call(relax.op.matmul, a, b, constants=constants), np.matmul(*wide(a, b)))


@pytest.mark.parametrize(
    "shapes",
    [
        [(4, 4), (4,), (4,)],
        [(3, 4, 4), (4,), (3, 1)],
        [(4,), (4, 4), (4,)],
        [(4,), (4, 4, 4), (4, 1)],
        [(4, 4), (4, 1), (1,)],
        [(4, 4), (4, 4), (4, 1)],
    ],
)
def test_a_vector_is_added_along_its_own_axis(shapes):
    arrays = values("float32", *shapes)
    a, b, c = wide(*arrays)
    assert_close(run_call(lambda a, b, c: relax.op.matmul(a, b) + c, *arrays), a @ b + c)


@pytest.mark.parametrize("soc", SOCS)
def test_any_epilogue_runs_in_the_same_kernel(soc):
    arrays = values("float16", (3, 700, 40), (40, 330), (330,), (3, 700, 330))

    def build(a, b, bias, residual):
        return relax.op.nn.gelu(relax.op.matmul(a, b) + bias) + residual

    model = Offloaded(build, *arrays, soc=soc, constants=(1, 2))
    a, b, bias, residual = wide(*arrays)
    x = a @ b + bias
    assert_close(model.run(), x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2 + residual)
    assert [kernel.program.unit for kernel in model.kernels] == ["mix"]


def test_bias_and_relu_need_no_vector_core():
    arrays = values("float16", (70, 40), (40, 50), (50,))
    model = Offloaded(lambda a, b, c: relax.op.nn.relu(c + relax.op.matmul(a, b)), *arrays)
    a, b, c = wide(*arrays)
    assert_close(model.run(), np.maximum(a @ b + c, 0))
    assert [kernel.program.unit for kernel in model.kernels] == ["cube"]


def test_a_sum_that_is_read_twice_keeps_its_value():
    def build(a, b):
        y = relax.op.matmul(a, b)
        return relax.op.nn.relu(y) - y

    a, b = values("float32", (20, 30), (30, 40))
    assert_close(run_call(build, a, b), np.maximum(-np.matmul(*wide(a, b)), 0))


@pytest.mark.parametrize("shapes", [[(2, 70000), (70000, 3)], [(2, 3), (3, 70000)]])
@pytest.mark.parametrize("constants", [(), (1,)])
def test_rows_may_be_further_apart_than_a_load_can_step(shapes, constants):
    a, b = values("float16", *shapes)
    assert_close(run_call(relax.op.matmul, a, b, constants=constants), np.matmul(*wide(a, b)))


@pytest.mark.parametrize(
    ("soc", "flip", "constants"), [("910b2", 0, ()), ("910b2", 1, (1, 2)), ("310p3", 0, (1,))]
)
def test_a_long_sum_for_few_results_is_split_among_the_cores(soc, flip, constants):
    depth = 24 * 1024
    a, b, c = arrays = values(
        "float16", (depth, 9) if flip else (9, depth), (20, depth) if flip else (depth, 20), (20,)
    )
    attrs = {"transA": flip, "transB": flip, "alpha": 0.5, "beta": 30.0}
    model = Offloaded(lambda *x: get_op("Gemm")(*x, **attrs), *arrays, soc=soc, constants=constants)
    a, b, c = wide(a, b, c)
    assert_close(model.run(), 0.5 * (a.T @ b.T if flip else a @ b) + 30 * c)
    assert model.kernels[0].program.cores == model.kernels[0].workload.soc.cube_cores


def test_partial_products_on_the_cpu():
    a, b = values("float32", (3, 64), (5, 64))
    mod = module_of(lambda *x: get_op("PartialMatMul")(*x, parts=2, transB=1), a, b)
    machine = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
    found = machine["main"](tvm.runtime.tensor(a), tvm.runtime.tensor(b)).numpy()
    assert_close(found, np.stack([a[:, :32] @ b[:, :32].T, a[:, 32:] @ b[:, 32:].T]))


def test_float32_without_a_float32_cube_shows_how_to_ask_for_fp16():
    with pytest.raises(AscendError, match=r'310p3 cannot multiply float32(.|\n)*precision="fp16"'):
        run_call(relax.op.matmul, *values("float32", (4, 4), (4, 4)), soc="310p3")
