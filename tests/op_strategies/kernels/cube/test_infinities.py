"""An infinity or a NaN changes only the outputs that it reaches."""

import numpy as np
import pytest

import tvm_ascend
from tests.tvm_ascend.frontend.graphs import (
    assert_placed,
    build,
    check,
    op,
    rand,
    reference,
    runs_on_cube,
)

CASES = {
    "a kernel of a stride and a half": ("ConvTranspose", (1, 1, 5), (1, 1, 3), {"strides": [2]}),
    "an upsampling as decoders have it": (
        *("ConvTranspose", (2, 3, 4, 5), (3, 16, 3, 3)),
        {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]},
    ),
    "strides over the kernel": ("ConvTranspose", (1, 2, 4, 3), (2, 3, 1, 2), {"strides": [3, 5]}),
    "dilation": (
        *("ConvTranspose", (1, 2, 6, 5), (2, 3, 3, 2)),
        {"strides": [2, 3], "dilations": [2, 2], "pads": [3, 0, 1, 1]},
    ),
    "transposed groups": ("ConvTranspose", (1, 4, 7), (4, 3, 5), {"strides": [3], "group": 2}),
    "narrow groups": ("Conv", (2, 12, 4, 5), (6, 4, 3, 1), {"group": 3, "pads": [1, 0, 1, 0]}),
    "strides as channels": ("Conv", (1, 1, 15, 14), (4, 1, 7, 2), {"strides": [4, 4]}),
}


def spoilt(shape):
    x = rand(0, *shape)
    x.flat[[x.size // 7, x.size // 2 + 1]] = np.inf, np.nan
    return x


@pytest.mark.parametrize("name", CASES)
def test_on_the_cube(name):
    kind, image, filters, attrs = CASES[name]
    nodes = [op(kind, "x w", "y", name="conv", **attrs)]
    compiled = check(*build(nodes, {"x": spoilt(image)}, {"w": rand(1, *filters)}))
    assert runs_on_cube(compiled, "conv")
    assert_placed(compiled, core="conv")


@pytest.mark.parametrize("name", ["dilation", "narrow groups"])
def test_with_weights_that_are_inputs(name):
    kind, image, filters, attrs = CASES[name]
    nodes = [op(kind, "x w", "y", name="conv", **attrs)]
    compiled = check(*build(nodes, {"x": spoilt(image), "w": rand(1, *filters)}, {}))
    assert_placed(compiled, core="conv")


@pytest.mark.parametrize("name", ["dilation", "transposed groups"])
def test_on_the_ai_cpu(name):
    kind, image, filters, attrs = CASES[name]
    nodes, w = [op(kind, "x w", "y", name="conv", **attrs)], rand(1, *filters)
    w.flat[1] = -np.inf
    feeds = {"x": spoilt(image), "w": w}
    (expected,) = reference(*build(nodes, feeds, {}))
    model, doubles = build(nodes, {name: x.astype("float64") for name, x in feeds.items()}, {})
    compiled = tvm_ascend.compile(model)
    np.testing.assert_allclose(compiled.run(doubles)["y"], expected, atol=1e-5)
    assert_placed(compiled, cpu="conv")


def test_groups_stay_merged_where_the_next_layer_mixes_them_anyway():
    nodes = [op("Conv", "x w", "c", group=4), op("Relu", "c", "r"), op("Conv", "r v", "y")]
    weights = {"w": rand(1, 16, 4, 3, 3), "v": rand(2, 8, 16, 1, 1)}
    model, _ = build(nodes, {"x": rand(0, 1, 16, 6, 6)}, weights)
    names = [kernel.name for kernel in tvm_ascend.compile(model).profile().kernels]
    assert names == ["trans_data", "conv_relu", "conv", "trans_data"]
