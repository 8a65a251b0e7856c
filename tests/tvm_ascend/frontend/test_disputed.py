"""Where ONNX Runtime differs from ONNX, we follow ONNX."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import tvm_ascend
from tests.tvm_ascend.frontend.graphs import assert_placed, build, f32, i64, op, rand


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


@pytest.mark.parametrize(("kind", "at"), [("ScatterElements", [0, 1]), ("ScatterND", [[0], [1]])])
def test_a_nan_on_either_side_wins_the_maximum_of_a_scatter(kind, at):
    feeds = {"x": f32([1, np.nan]), "new": f32([np.nan, 2])}
    model, _ = build([op(kind, "x at new", "y", reduction="max")], feeds, {"at": i64(at)}, opset=18)
    assert np.isnan(tvm_ascend.compile(model).run(feeds)["y"]).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_nan_at_any_place_wins_its_window_of_a_max_pool(dtype):
    x = np.where(np.eye(5, 4), np.nan, np.arange(4)).astype(dtype).reshape(5, 1, 2, 2)
    model, feeds = build([op("MaxPool", "x", "y", kernel_shape=[2, 2])], {"x": x}, {})
    np.testing.assert_equal(tvm_ascend.compile(model).run(feeds)["y"].ravel(), [np.nan] * 4 + [3])


def test_a_crop_holds_along_an_axis_that_keeps_its_size():
    how = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    node = helper.make_node("Resize", ["x", "roi", "", "sizes"], ["y"], **how)
    constants = {"roi": f32([0, 0, 0.25, 1, 1, 0.75]), "sizes": i64([1, 1, 3])}
    model, feeds = build([node], {"x": f32([[[0, 4, 8]]])}, constants)
    np.testing.assert_allclose(tvm_ascend.compile(model).run(feeds)["y"], [[[2, 4, 6]]])
