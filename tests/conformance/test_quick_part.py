"""A fixed part of ONNX's node tests, one or two from each family of converters."""

import numpy as np
import onnx
import pytest

from tests.conformance.node_tests import CRASHED, PASSED, REFUSED, all_cases, judge
from tvm_ascend import AscendError, onnx_backend
from tvm_ascend.frontend.table import CONVERTERS, Converter

ON_AI_CORE = """add_bcast argmax_keepdims_example_select_last_index attention_4d_causal
averagepool_2d_ceil cast_FLOAT_to_FLOAT16 clip conv_with_autopad_same convinteger_with_padding
convtranspose_pads depthtospace_example dft gemm_all_attributes group_normalization_example
layer_normalization_3d_axis1_epsilon log1p_small_inputs_float32 lrn qlinearconv
reduce_l2_keep_dims_random reflect_pad resize_downsample_scales_cubic_antialias
scan9_sum slice_neg_steps softmax_axis_0"""
ELSEWHERE = """col2im_pads cumsum_2d_negative_axis det_nd gathernd_example_int32_batch_dim1
loop11 mod_mixed_sign_int64 pow_types_int64_int64 range_int32_type_negative_delta
reshape_zero_and_negative_dim scatternd_add tril_neg unique_not_sorted_without_axis
bernoulli_seed training_dropout"""
BEYOND_THE_LIMITS = "cast_FLOAT_to_FLOAT8E4M3FN identity_sequence string_concat"


@pytest.fixture(scope="module")
def cases():
    return all_cases()


@pytest.mark.parametrize("name", [*ON_AI_CORE.split(), *ELSEWHERE.split()])
def test_passes(cases, name):
    result = judge(cases[name])
    assert result.verdict == PASSED, result.detail
    assert result.on_ai_core or name in ELSEWHERE.split()


@pytest.mark.parametrize("name", BEYOND_THE_LIMITS.split())
def test_is_refused(cases, name):
    assert judge(cases[name]).verdict == REFUSED


def test_a_fault_of_ours_counts_as_a_crash(cases, monkeypatch):
    monkeypatch.setitem(CONVERTERS, ("", "Relu"), Converter(lambda x: x.misspelt))
    assert judge(cases["relu"]).verdict == CRASHED


def test_the_backend_runs_a_lone_node_on_the_device_cpu():
    node, x = onnx.helper.make_node("Sub", ["a", "b"], ["c"]), np.float32([1, 2])
    np.testing.assert_array_equal(onnx_backend.run_node(node, [x, x[::-1]])["c"], [-1, 1])
    with pytest.raises(AscendError, match="CUDA"):
        onnx_backend.run_node(node, [x, x], "CUDA")
