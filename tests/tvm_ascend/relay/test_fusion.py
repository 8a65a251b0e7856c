import numpy as np
import pytest
import tvm
from tvm import relay
from tvm.relay import nn
from tvm.relay.op import OpPattern
from tvm.relay.testing import run_infer_type, run_opt_pass
from tvm.relay.transform import DefuseOps, FuseOps

from tests.tvm_ascend.relay.programs import function_of, normal, run
from tvm_ascend.relay.table import OPERATORS

X, W = normal(16, 16), normal(16, 16, seed=1) / 4


def calls(expr):
    found = []
    relay.analysis.post_order_visit(expr, found.append)
    return [each for each in found if isinstance(each, relay.Call)]


def groups(function):
    fused = [call.op for call in calls(function) if isinstance(call.op, relay.Function)]
    assert all(each.attrs["Primitive"] == 1 for each in fused)
    return sorted(" ".join(call.op.name for call in calls(each)) for each in fused)


def layer(x, w):
    product = nn.dense(-x, w)
    return relay.sum(nn.relu(product) + relay.tanh(product) * relay.const(2.0), 1)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (layer, ["negative", "nn.dense nn.relu tanh multiply add", "sum"]),
        (lambda x, w: nn.dense(x, w) + nn.dense(w, x), ["nn.dense", "nn.dense add"]),
        (lambda x, w: relay.transpose(nn.dense(x, w)), ["nn.dense", "transpose"]),
        (lambda x, w: nn.dense(x, w) + relay.stack([x, w], 0), ["nn.dense", "stack add"]),
        (lambda x, w: -relay.sum(relay.exp(x)), ["exp sum", "negative"]),
        (lambda x, w: -relay.concatenate([relay.exp(x), w], 0), ["exp concatenate negative"]),
        (lambda x, w: relay.split(relay.exp(x), 2)[1], ["exp split"]),
        (lambda x, w: relay.Tuple([e := relay.exp(x), -e]), ["exp", "negative"]),
        (lambda x, w: (e := relay.exp(x)) + relay.sort(e), ["add", "exp", "sort"]),
        (lambda x, w: -relay.annotation.stop_fusion(relay.exp(x)), ["exp", "negative"]),
        (
            lambda x, w: -relay.If(relay.all(x < w), relay.exp(-x), w),
            ["less all", "negative", "negative exp"],
        ),
    ],
)
def test_calls_fuse_by_their_kinds(body, expected):
    assert groups(run_opt_pass(function_of(body, X, W), FuseOps())) == expected


def test_at_level_zero_each_call_is_alone():
    function = function_of(lambda x: -relay.exp(x), X)
    assert groups(run_opt_pass(function, FuseOps(0))) == ["exp", "negative"]
    with tvm.transform.PassContext(opt_level=0):
        assert groups(run_opt_pass(function, FuseOps())) == ["exp", "negative"]


def test_a_group_has_at_most_256_calls():
    y = x = relay.var("x", shape=(2,))
    for _ in range(600):
        y = -y
    fused = run_opt_pass(relay.Function([x], y), FuseOps())
    assert [len(group.split()) for group in groups(fused)] == [88, 256, 256]


def test_fusing_again_changes_nothing_and_defusing_undoes_it():
    function = function_of(layer, X, W)
    fused = run_opt_pass(function, FuseOps())
    tvm.ir.assert_structural_equal(run_opt_pass(fused, FuseOps()), fused)
    tvm.ir.assert_structural_equal(run_opt_pass(fused, DefuseOps()), run_infer_type(function))


def test_a_fused_program_runs_on_the_ai_core():
    result, on_core = run(run_opt_pass(function_of(layer, X, W), FuseOps()), X, W)
    product = -X @ W.T
    expected = (np.maximum(product, 0) + np.tanh(product) * 2).sum(1)
    np.testing.assert_allclose(result, expected, atol=1e-4)
    assert on_core


def test_every_operator_has_a_kind():
    ours = (each for each in OPERATORS.values() if ".relay.operators." in each.lower.__module__)
    kinds = {each.name: each.op.get_attr("TOpPattern") for each in ours}
    assert None not in kinds.values()
    assert [kinds[name] for name in ("exp", "add", "take", "sum", "nn.conv2d", "sort")] == [
        OpPattern.ELEMWISE,
        OpPattern.BROADCAST,
        OpPattern.INJECTIVE,
        OpPattern.COMM_REDUCE,
        OpPattern.OUT_ELEMWISE_FUSABLE,
        OpPattern.OPAQUE,
    ]
