import itertools

import numpy as np
import pytest
import tvm
from tvm import relay
from tvm.relay import nn, transform
from tvm.relay.testing import count_ops, run_infer_type, run_opt_pass

from tests.tvm_ascend.relay.programs import function_of, normal, run

X, W, V = normal(1, 4, 6, 6), normal(4, 4, 3, 3), normal(4)
SCALE = np.abs(normal(4, 1, 1, seed=1)) + 0.5
SIDES = [(0, 0), (0, 0), (1, 2), (0, 1)]
c = relay.const


def cast(x, *dtypes):
    for dtype in dtypes:
        x = x.astype(dtype)
    return x


def change(x, *layouts):
    for source, target in itertools.pairwise(layouts):
        x = relay.layout_transform(x, source, target)
    return x


REWRITES = {
    transform.SimplifyExpr: [
        (lambda x: (x + c(1.0)) * c(2.0) + c(3.0), lambda x: x * c(2.0) + c(5.0)),
        (lambda x: relay.full_like(x, c(3.0)) - x, lambda x: c(3.0) - x),
        (lambda x: x * relay.ones_like(x), lambda x: x),
        (lambda x: c(1.0) / relay.sqrt(x), relay.rsqrt),
        (lambda x: c(0.5) / relay.sqrt(x), None),
        (lambda x: x + x, lambda x: x * c(2.0)),
        (lambda x: cast(x, "float64", "int32"), lambda x: cast(x, "int32")),
        (lambda x: cast(x, "float16", "float32"), None),
        (lambda x: cast(relay.clip(x, 0, 9), "uint8", "float32"), None),
        (lambda x: cast(relay.clip(x, -1, 9), "uint8", "int32"), None),
        (lambda x: relay.clip(cast(x, "int8"), -128, 127), lambda x: cast(x, "int8")),
        (lambda x: relay.clip(cast(x, "int8"), -127, 127), None),
        (lambda x: change(x, "NCHW", "NCHW2c", "NHWC"), lambda x: relay.transpose(x, (0, 2, 3, 1))),
        (
            lambda x: change(relay.transpose(x, (0, 2, 3, 1)), "NHWC", "NCHW2c"),
            lambda x: change(x, "NCHW", "NCHW2c"),
        ),
        (
            lambda x: relay.argmax(relay.qnn.dequantize(cast(x, "int8"), c(2.0), c(1))),
            lambda x: relay.argmax(cast(x, "int8")),
        ),
        (lambda x: relay.argmax(relay.qnn.dequantize(cast(x, "int8"), c(-2.0), c(1))), None),
    ],
    transform.FoldConstant: [
        (lambda x: x + relay.If(c(True), c(1.0) + c(2.0), c(0.0)), lambda x: x + c(3.0)),
        (lambda x: relay.shape_of(x), lambda x: c([1, 4, 6, 6])),
        (lambda x: relay.qnn.quantize(c(1.0), c(0.5), c(0)), None),
    ],
    transform.FoldExplicitPadding: [
        (
            lambda x: nn.conv2d(nn.pad(x, SIDES), c(W), padding=1),
            lambda x: nn.conv2d(x, c(W), padding=(2, 1, 3, 2)),
        ),
        (
            lambda x: nn.avg_pool2d(nn.pad(x, SIDES), 3),
            lambda x: nn.avg_pool2d(x, 3, padding=(1, 0, 2, 1), count_include_pad=True),
        ),
        (lambda x: nn.avg_pool2d(nn.pad(x, SIDES), 3, padding=1), None),
        (lambda x: nn.max_pool2d(nn.pad(x, SIDES), 3), None),
        (lambda x: nn.avg_pool2d(nn.pad(x, SIDES), 3, layout="NHWC"), None),
    ],
    transform.EliminateCommonSubexpr: [
        (lambda x: relay.exp(x) * relay.exp(x), lambda x: (y := relay.exp(x)) * y)
    ],
    transform.DeadCodeElimination: [(lambda x: relay.Let(relay.var("u"), -x, x), lambda x: x)],
    transform.SimplifyInference: [(nn.dropout, lambda x: x)],
}


@pytest.mark.parametrize(
    ("make_pass", "before", "after"),
    [(make_pass, *case) for make_pass, cases in REWRITES.items() for case in cases],
)
def test_a_pass_gives_the_program_written_by_hand(make_pass, before, after):
    result = run_opt_pass(function_of(before, X), make_pass())
    tvm.ir.assert_structural_equal(result, run_infer_type(function_of(after or before, X)))


def test_scales_move_onto_weights_that_are_parameters_and_values_stay():
    def body(x, w, b):
        first = nn.relu(nn.bias_add(nn.conv2d(x, w), b)) * c(SCALE)
        blocked = change(x, "NCHW", "NCHW2c") * c(SCALE.reshape(2, 1, 1, 2))
        return relay.Tuple([first, nn.conv2d(nn.relu(blocked), w, data_layout="NCHW2c")])

    before = function_of(body, X, W, V)
    after = run_opt_pass(before, transform.FoldScaleAxis())
    first, second = after.body.fields
    assert (first.op.name, second.args[0].args[0].op.name) == ("nn.relu", "layout_transform")
    results = [run(function, X, W, V, target="llvm")[0] for function in (before, after)]
    for old, new in zip(*results, strict=True):
        np.testing.assert_allclose(new, old, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("scale", [-SCALE, np.abs(X[0, 0, 0, :4])])
def test_a_negative_scale_and_one_along_the_width_stay(scale):
    before = function_of(lambda x, w: nn.relu(nn.conv2d(x, w)) * c(scale), X, W)
    after = run_opt_pass(before, transform.FoldScaleAxis())
    tvm.ir.assert_structural_equal(after, run_infer_type(before))


def test_mixed_precision_computes_in_half():
    function = function_of(lambda x: nn.bias_add(nn.conv2d(x, c(W)), c(V)), X)
    body = run_opt_pass(function, transform.ToMixedPrecision()).body
    assert (body.op.name, body.args[0].checked_type.dtype) == ("cast", "float16")


def test_common_subexpressions_can_be_spared():
    function = function_of(lambda x: relay.exp(x) * relay.exp(x), X)
    sparing = transform.EliminateCommonSubexpr(lambda call: call.op.name == "exp")
    assert count_ops(run_opt_pass(function, sparing))["exp"] == 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["FoldConstant"]),
        ({"opt_level": 3}, ["FoldConstant", "FoldScaleAxis"]),
        ({"opt_level": 3, "disabled_pass": ["FoldConstant"]}, ["FoldScaleAxis"]),
    ],
)
def test_the_context_chooses_passes_and_an_instrument_sees_each_once(options, expected):
    seen = []

    @tvm.instrument.pass_instrument
    class Watch:
        def run_before_pass(self, mod, info):
            seen.append(info.name)

    passes = tvm.transform.Sequential([transform.FoldConstant(), transform.FoldScaleAxis()])
    with tvm.transform.PassContext(instruments=[Watch()], **options):
        passes(tvm.IRModule.from_expr(function_of(relay.exp, X)))
    assert seen == ["sequential", *expected]
