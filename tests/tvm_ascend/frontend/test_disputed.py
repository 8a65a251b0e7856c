"""Where ONNX Runtime differs from ONNX's reference, we follow the reference."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import tvm_ascend
from tests.tvm_ascend.frontend.graphs import assert_placed, build, op, rand


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_a_same_conv_transpose_with_strides_above_its_kernel(auto_pad):
    nodes = [op("ConvTranspose", "x w", "y", name="up", strides=[3, 5], auto_pad=auto_pad)]
    model, feeds = build(
        nodes, {"x": rand(0, 1, 2, 3, 2)}, {"w": rand(1, 2, 3, 2, 2)}, dims={"y": [None] * 4}
    )
    compiled = tvm_ascend.compile(model)
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    assert expected.shape == (1, 3, 9, 10)
    np.testing.assert_allclose(compiled.run(feeds)["y"], expected, atol=1e-5, strict=True)
    assert_placed(compiled, core="up")
