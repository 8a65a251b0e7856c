import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from tvm import relax
from tvm.relax import op

from op_strategies.platform.soc import get_soc
from tests.kernel_harness import Offloaded, module_of
from tvm_ascend.codegen.memory import Storage, lay_out
from tvm_ascend.partition.regions import PartitionForAscend

SOC = get_soc("910b2")
X, Y = np.random.default_rng(0).normal(size=(2, 8, 32)).astype("float32")


def emit(expr):
    return relax.BlockBuilder.current().emit(expr)


def regions(mod):
    return [function for function in mod.functions.values() if "Codegen" in function.attrs]


def kernel_names(offloaded):
    return [kernel.program.name for kernel in offloaded.kernels]


def test_regions_never_wait_for_each_other():
    def crossed(x, y):
        a, b = emit(op.nn.relu(x)), emit(op.nn.relu(y))
        from_a, from_b = emit(op.cumsum(a, 0)), emit(op.cumsum(b, 0))
        return (a + from_b) + (b + from_a)

    mod = PartitionForAscend(SOC)(module_of(crossed, X, Y))
    assert relax.analysis.check_well_formed(mod)
    assert len(regions(mod)) == 2


def test_a_diamond_fuses_into_its_producer():
    def swish(x, y):
        product = emit(op.matmul(x, y))
        return product * op.sigmoid(product)

    offloaded = Offloaded(swish, X, Y.T.copy())
    assert kernel_names(offloaded) == ["mat_mul_sigmoid_mul"]
    product = X @ Y.T
    np.testing.assert_allclose(offloaded.run(), product / (1 + np.exp(-product)), atol=1e-5)


def test_a_value_that_is_read_elsewhere_ends_a_kernel():
    def both(x, y):
        total = emit(x + y)
        return relax.Tuple([total, op.nn.relu(total)])

    offloaded = Offloaded(both, X, Y)
    assert kernel_names(offloaded) == ["add", "relu"]
    np.testing.assert_array_equal(offloaded.run(), [X + Y, np.maximum(X + Y, 0)])


def test_repeated_doubling_does_not_grow_exponentially():
    def doubled(x):
        for _ in range(60):
            x = emit(x + x)
        return x

    np.testing.assert_array_equal(Offloaded(doubled, X).run(), X * np.float32(2**60))


def test_views_and_concatenations_move_no_data():
    def joined(x, y):
        pieces = [op.nn.relu(op.reshape(x, (4, 64))), op.reshape(op.negative(y), (4, 64))]
        return op.abs(op.concat([op.concat(pieces), op.exp(op.reshape(y, (4, 64)))]))

    offloaded = Offloaded(joined, X, Y)
    assert sorted(kernel_names(offloaded)) == ["abs", "exp", "neg", "relu"]
    expected = np.abs(np.concatenate([np.maximum(X, 0), -Y, np.exp(Y)])).reshape(12, 64)
    np.testing.assert_allclose(offloaded.run(), expected, rtol=1e-6)


def test_one_tensor_twice_in_a_concatenation_is_copied():
    offloaded = Offloaded(lambda x: op.concat([emit(op.abs(x))] * 2), X)
    np.testing.assert_array_equal(offloaded.run(), np.abs(np.concatenate([X, X])))


def test_a_program_does_not_grow_with_its_tensors():
    def instructions(size):
        a = np.empty((size, size), "float16")
        (kernel,) = Offloaded(op.matmul, a, a).kernels
        return sum(1 for _ in kernel.program.ops())

    assert instructions(4096) < 2 * instructions(1024) < 400


@given(st.lists(st.tuples(st.integers(1, 5000), st.integers(0, 9), st.integers(0, 9)), min_size=1))
def test_live_tensors_never_share_memory(tensors):
    lives = {Storage(size): range(min(a, b), max(a, b) + 1) for size, a, b in tensors}
    launches = [
        [s for s, life in lives.items() if time in (life[0], life[-1])] for time in range(10)
    ]
    size = lay_out(launches)
    assert all(storage.offset + storage.nbytes <= size for storage in lives)
    for a, b in itertools.combinations(lives, 2):
        if set(lives[a]) & set(lives[b]):
            assert a.offset + a.nbytes <= b.offset or b.offset + b.nbytes <= a.offset


def test_a_chain_reuses_two_buffers():
    chain = [Storage(1024) for _ in range(50)]
    assert lay_out(list(itertools.pairwise(chain))) == 2048
