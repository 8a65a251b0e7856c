"""What inference and tiling functions see, and what becomes of their faults."""

import numpy as np
import pytest
from tvm import tirx

from tests.custom_ops import node_of, own_registry, tensor  # noqa: F401
from tests.op_strategies.ascendc.projects import operator, shared_cache, tiling_of  # noqa: F401
from tvm_ascend import AscendError

KIB = 1024


def probe(maybe=None, shape=(5, 7), **attrs):
    many = [tensor("float16", shape), tensor("float16")]
    return operator("Probe")(maybe, many, np.int64([2, 9]), **attrs)


def test_inference_reads_values_and_an_output_that_it_leaves_has_its_declared_dtype():
    assert list(map(str, node_of(probe()).outputs)) == ["float16[2, 9]", "int32[35]"]


def test_no_size_is_computed_from_open_ones():
    open_sizes = tirx.Var("a", "int64"), tirx.Var("b", "int64")
    assert not node_of(probe(shape=open_sizes)).outputs[1].is_static  # -1 * -1 would be 1


def test_tiling_sees_the_call_and_the_chip(capfd):
    tiling = tiling_of(probe())
    assert (tiling.block_dim, tiling.tiling_key, tiling.workspace_bytes) == (24, 2**64 - 1, 96)
    seen = (
        f"inputs=3 first=5 optional=0 listed=2 rate=0.5 l1={512 * KIB - 256} ub=196352 is_910b=1\n"
    )
    assert capfd.readouterr().err == seen

    assert tiling_of(probe(tensor("int8", (6,)), rate=2), "310p3").block_dim == 8
    seen = f"inputs=4 first=6 optional=1 listed=2 rate=2 l1={1024 * KIB} ub=262144 is_910b=0\n"
    assert capfd.readouterr().err == seen


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("status", r"returned GRAPH_FAILED for \(many: float16\[5, 7\].*\n.*the input 9"),
        ("value", "crashed: Segmentation fault.\n.*the value of 'many', which needs ValueDepend"),
        ("type", "stopped, as the attribute 'numbers' is of type list_int"),
        ("blocks", "asks for 0 blocks.*SetBlockDim"),
        ("loop", "has not ended after 1 s"),
    ],
)
def test_a_fault_of_the_tiling_function_is_named(fault, message, monkeypatch):
    call = probe(fault=fault)
    node_of(call)
    monkeypatch.setenv("TVM_ASCEND_PROJECT_SECONDS", "1" if fault == "loop" else "20")
    with pytest.raises(AscendError, match=f"The tiling function of Probe {message}"):
        tiling_of(call)


@pytest.fixture
def product(capfd):
    def split(*numbers):
        tiling_of(probe(numbers=[*numbers, -1, -1, -1][:7]))
        return list(map(int, capfd.readouterr().err.split()))

    return split


def test_a_product_is_split_along_m_unless_its_blocks_are_fixed(product):
    assert product(256, 256, 64, 2)[:3] == [2, 128, 256]
    assert product(256, 64, 64, 2, 64, 32, 64)[:6] == [2, 256, 32, 64, 32, 64]
    assert product(512, 320, 64, 2, 128, 64, -1)[:3] == [2, 256, 320]  # N has five blocks


@pytest.mark.parametrize("sizes", [(1, 1, 1, 8), (1000, 77, 4099, 24), (4096, 4096, 512, 48)])
def test_the_cores_cover_a_product_and_its_blocks_fit_twice(product, sizes):
    m, n, _, cores = sizes
    used, single_m, single_n, base_m, base_n, base_k, *buffers = product(*sizes)
    assert used == -(-m // single_m) * -(-n // single_n) <= cores
    assert single_m * single_n <= max(1.5 * m * n / cores, 1)
    assert base_m % 16 == base_n % 16 == base_k % 16 == 0 and buffers == [2, 2]
    assert 2 * max(base_m, base_n) * base_k * 2 <= 64 * KIB and base_m * base_n * 4 <= 128 * KIB


def test_a_fixed_block_has_one_buffer_or_is_refused(product, capfd):
    assert product(256, 128, 128, 1, 256, 128, 128)[3:] == [256, 128, 128, 1, 2]
    with pytest.raises(AscendError, match="GRAPH_FAILED"):
        product(512, 512, 64, 1, 256, 256, 16)
    assert "no block of the size asked for fits" in capfd.readouterr().err


def test_results_in_ub_come_in_whole_blocks_where_they_can(product):
    assert product(1024, 640, 256, 48, -1, 160, -1)[:5] == [32, 128, 160, 128, 160]
    assert product(160, 64, 64, 1)[1:5] == [160, 64, 80, 64]
