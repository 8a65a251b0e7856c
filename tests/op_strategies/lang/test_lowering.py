import numpy as np
import pytest
from tvm import te

from op_strategies.base.errors import KernelError
from op_strategies.kernels.lowering import lower_schedule
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.schedule import bind, cache_read, compute_at, verbatim
from op_strategies.platform.soc import get_soc
from op_strategies.platform.units import Memory
from op_strategies.prototype import Attrs, Implementation, TensorDesc, Workload, get_op
from tests.kernel_harness import run_builder
from tests.op_strategies.kernels.cube.reference import assert_close, values, wide


def run(compute, schedule, arrays, shape, soc="910b2"):
    inputs = tuple(TensorDesc(array.shape, array.dtype.name) for array in arrays)
    output = TensorDesc(shape, inputs[0].dtype)
    workload = Workload(get_op("MatMul"), inputs, (output,), Attrs(), get_soc(soc))
    implementation = Implementation(
        name="test",
        compute=lambda _, tensors: [compute(*tensors)],
        schedule=lambda sch, *_: schedule(sch),
    )
    k = KernelBuilder(workload.soc, inputs, [output])
    lower_schedule(k, workload, implementation, None)
    return run_builder(k, *arrays)


def product(a, b, combine=lambda x, y: x * y):
    """aᵀ × b"""
    step, shape = te.reduce_axis((0, a.shape[0])), (a.shape[1], b.shape[1])

    def total(i, j):
        return te.sum(combine(a[step, i].astype("float32"), b[step, j].astype("float32")), step)

    sums = te.compute(shape, total, "sums")
    return te.compute(shape, lambda i, j: sums[i, j].astype("float16"), "y")


def on_the_cube(sch, through_l1=True):
    rows, cols = sch.get_loops(sch.get_sblock("y"))
    (row, rows), (col, cols) = sch.split(rows, [None, 32]), sch.split(cols, [None, 48])
    sch.reorder(row, col, rows, cols)
    sums = sch.get_sblock("sums")
    compute_at(sch, sums, Memory.L0C, col)
    *_, rows, cols, depth = sch.get_loops(sums)
    load, step, depth = sch.split(depth, [None, 2, 32])
    sch.reorder(load, step, rows, cols, depth)
    for number, memory in enumerate((Memory.L0A, Memory.L0B)):
        near = cache_read(sch, sums, number, memory, step)
        if through_l1:
            cache_read(sch, near, 0, Memory.L1, load)
    bind(sch, [row, col], 1)


@pytest.mark.parametrize("soc", ["910b2", "310p3"])
def test_a_textbook_schedule_takes_ragged_tiles(soc):
    a, b = values("float16", (150, 70), (150, 100))
    found = run(product, on_the_cube, (a, b), (70, 100), soc)
    assert_close(found, np.matmul(*wide(a.T, b)))


def test_a_path_that_no_intrinsic_has_is_named():
    with pytest.raises(KernelError, match="goes GM → L0A"):
        run(
            product,
            lambda s: on_the_cube(s, False),
            values("float16", (64, 64), (64, 64)),
            (64, 64),
        )


def test_the_cube_only_sums_products():
    arrays = values("float16", (64, 64), (64, 64))
    with pytest.raises(KernelError, match="must sum the products"):
        run(lambda a, b: product(a, b, lambda x, y: x - y), on_the_cube, arrays, (64, 64))


def test_an_intermediate_needs_a_memory():
    with pytest.raises(KernelError, match="'sums', which needs an on-chip scope"):
        run(product, lambda sch: None, values("float16", (16, 16), (16, 16)), (16, 16))


def test_an_output_of_the_wrong_size_is_refused():
    with pytest.raises(KernelError, match=r"gives \(elements, dtype\)"):
        run(product, on_the_cube, values("float16", (16, 16), (16, 16)), (16, 17))


def test_a_failed_step_of_a_schedule_is_a_kernel_error():
    with pytest.raises(KernelError, match="The schedule of MatMul fails"):
        run(product, lambda s: s.get_sblock("z"), values("float16", (16, 16), (16, 16)), (16, 16))


def test_a_split_within_a_split_and_a_verbatim_formula():
    def compute(x):
        return te.compute(x.shape, lambda i, j: verbatim(lambda v: v - v + v, x[i, j]), "y")

    def schedule(sch):
        y = sch.get_sblock("y")
        rows, _ = sch.get_loops(y)
        row, rows = sch.split(rows, [None, 10])
        part, rows = sch.split(rows, [None, 4])
        copy = sch.cache_write(y, 0, Memory.UB.scope)
        sch.reverse_compute_at(copy, part)
        cache_read(sch, y, 0, Memory.UB, part)
        bind(sch, [row], 2)

    (x,) = values("float32", (27, 50))
    x[3, 4] = np.inf
    np.testing.assert_array_equal(
        run(compute, schedule, (x,), x.shape), np.where(x == np.inf, np.nan, x)
    )
