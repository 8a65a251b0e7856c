"""ConvertLayout."""

import random

import numpy as np
import pytest
import tvm
from tvm import relay
from tvm.relay import nn, transform
from tvm.relay.testing import count_ops, run_infer_type, run_opt_pass

from tests.tvm_ascend.relay.programs import function_of, normal, run
from tvm_ascend import AscendError

X = normal(2, 8, 6, 4)
TO_NHWC = {"nn.conv2d": ["NHWC", "default"]}


def sizes(y):
    return run_infer_type(y).checked_type.concrete_shape


def weights(*shape):
    return relay.const(normal(*shape) / 4)


def conv(y):
    return nn.conv2d(y, weights(8, sizes(y)[1], 3, 3), padding=1)


def along(y, axis):
    return weights(sizes(y)[axis])


def converted(function, layouts):
    with tvm.transform.PassContext(opt_level=3):
        return run_opt_pass(function, transform.ConvertLayout(layouts))


# Each keeps four axes.
STEPS = [
    lambda y, axis: conv(y),
    lambda y, axis: nn.bias_add(y, along(y, axis), axis),
    lambda y, axis: y * weights(*sizes(y)[axis:]),
    lambda y, axis: y + relay.mean(y, axis, keepdims=True),
    lambda y, axis: y - relay.max(y, axis, exclude=True, keepdims=True),
    lambda y, axis: relay.expand_dims(relay.sum(y, axis), axis),
    lambda y, axis: y + relay.argmax(y, [1, 3], keepdims=True).astype("float32"),
    lambda y, axis: relay.expand_dims(relay.squeeze(relay.min(y, axis, True), [axis]), 0),
    lambda y, axis: relay.concatenate([y, relay.tanh(y)], axis),
    lambda y, axis: relay.split(relay.repeat(y, 2, axis), 2, axis)[1],
    lambda y, axis: relay.reverse(relay.cumsum(y, axis), axis),
    lambda y, axis: relay.topk(y, 1, axis)[0],
    lambda y, axis: relay.transpose(y, (1, 0, 3, 2)),
    lambda y, axis: relay.strided_slice(y, [0, 0, 0], [2, 4, 9], [1, 1, 2]),
    lambda y, axis: relay.strided_slice(y, [0], [1], axes=[axis]),
    lambda y, axis: relay.slice_like(y, relay.sum(y, axis, True), [axis]),
    lambda y, axis: nn.pad(y, [(0, 0), (0, 4), (1, 0), (0, 2)]),
    lambda y, axis: nn.softmax(y, axis),
    lambda y, axis: nn.prelu(y, along(y, axis), axis),
    lambda y, axis: nn.batch_norm(y, *[relay.exp(along(y, axis))] * 4, axis)[0],
    lambda y, axis: nn.layer_norm(y, along(y, axis), along(y, axis), axis, 0.1),
    lambda y, axis: nn.instance_norm(y, along(y, 1), along(y, 1), epsilon=0.1),
    lambda y, axis: nn.group_norm(y, along(y, 1), along(y, 1), 2 - sizes(y)[1] % 2, epsilon=0.1),
    lambda y, axis: nn.max_pool2d(y, (1, 2), padding=(0, 1)),
    lambda y, axis: nn.global_avg_pool2d(y),
    lambda y, axis: nn.upsampling(y, 1, 2),
]


def chains(seed):
    """Each step once, in random pairs behind a convolution."""
    draw = random.Random(seed)
    steps = draw.sample(STEPS, len(STEPS))

    def build(x):
        start, ends = conv(x), []
        for first, second in zip(steps[::2], steps[1::2], strict=True):
            ends.append(second(first(start, draw.randrange(-4, 4)), draw.randrange(-4, 4)))
        return relay.Tuple(ends)

    return function_of(build, X)


@pytest.mark.parametrize(("seed", "layouts"), [(0, ["NHWC", "HWIO"]), (1, ["NCHW4c", "OIHW4i4o"])])
def test_the_values_stay_whatever_follows_a_convolution(seed, layouts):
    function = chains(seed)
    changed = converted(function, {"nn.conv2d": layouts})
    assert count_ops(changed)["layout_transform"]
    for found, expected in zip(run(changed, X)[0], run(function, X)[0], strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def test_the_data_is_transformed_only_at_the_ends():
    def block(x):
        y = nn.relu(nn.bias_add(conv(x), weights(8)))
        return nn.max_pool2d(conv(y) + y, 2)

    changed = run_opt_pass(converted(function_of(block, X), TO_NHWC), transform.FoldConstant())
    assert count_ops(changed)["layout_transform"] == 2
    assert changed.astext().count('data_layout="NHWC", kernel_layout="HWIO"') == 2


def test_a_layer_can_be_skipped():
    with transform.LayoutConfig(skip_layers=[0]):
        changed = converted(function_of(lambda x: conv(conv(x)), X), TO_NHWC)
    last = changed.body.args[0]
    assert (last.attrs.data_layout, last.args[0].args[0].attrs.data_layout) == ("NHWC", "NCHW")


@pytest.mark.parametrize(
    ("layouts", "message"),
    [("NHWC", "list of layouts"), (["NHWC"], "its weights"), (["NWC", "WIO"], "it has NCHW")],
)
def test_layouts_that_do_not_fit_are_refused(layouts, message):
    with pytest.raises(AscendError, match=message):
        converted(function_of(conv, X), {"nn.conv2d": layouts})
