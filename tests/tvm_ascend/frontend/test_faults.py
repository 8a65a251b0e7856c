"""Whose fault a failure is, and valid models at the edges of their operators."""

import dataclasses

import numpy as np
import onnx
import pytest
import tvm
from tvm import relay

import relay_passes.fuse.gemm
import tvm_ascend
from tests.small_models import dense, parse
from tests.tvm_ascend.frontend.graphs import assert_placed, check, f32, i64, rand
from tvm_ascend import AscendError, InternalError, cli
from tvm_ascend.frontend.table import CONVERTERS


def misspelt(x):
    raise NameError("name 'tenosr' is not defined")


@pytest.fixture
def broken_relu(monkeypatch):
    broken = dataclasses.replace(CONVERTERS["", "Relu"], function=misspelt)
    monkeypatch.setitem(CONVERTERS, ("", "Relu"), broken)


IN_A_BRANCH = """g (float[4] x, bool c) => (float[4] y) {
    y = If (c) <then_branch = a () => (float[4] p) { [relu] p = Relu (x) },
                else_branch = b () => (float[4] q) { q = Neg (x) }>
}"""


@pytest.mark.parametrize("model", [dense(), parse(IN_A_BRANCH)], ids=["plain", "branch"])
def test_a_converters_fault_is_ours_and_advises_no_custom_pass(broken_relu, model):
    with pytest.raises(InternalError, match=r"'relu' \(Relu.*NameError.*\n.*fault of tvm") as ours:
        tvm_ascend.compile(model)
    assert isinstance(ours.value, AscendError) and "custom pass" not in str(ours.value)


@pytest.mark.parametrize("line", ["run", "check", "profile --soc all"])
def test_our_fault_ends_a_command_with_status_70(broken_relu, tmp_path, capsys, line):
    onnx.save(dense(), tmp_path / "m.onnx")
    command, *options = line.split()
    with pytest.raises(SystemExit) as end:
        cli.main([command, str(tmp_path / "m.onnx"), *options])
    assert end.value.code == 70 and "fault of tvm-ascend" in capsys.readouterr().err


def test_a_fault_inside_a_pass_is_ours_on_every_way_in(monkeypatch):
    monkeypatch.setattr(relay_passes.fuse.gemm._Gemm, "of", misspelt)
    mod, _ = relay.frontend.from_onnx(dense())
    for build in (tvm_ascend.compile, lambda mod: relay.build(mod, "ascend")):
        with pytest.raises(InternalError, match="tenosr"):
            build(mod)


def test_what_a_users_instrument_raises_stays_theirs():
    @tvm.instrument.pass_instrument
    class Stops:
        def run_before_pass(self, mod, info):
            if info.name == "SimplifyExpr":
                raise ValueError("far enough")

    with tvm.transform.PassContext(instruments=[Stops()]), pytest.raises(ValueError, match="far"):
        tvm_ascend.compile(dense())


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("Gemm (m, m)", "inner sizes"),
        ("Transpose <perm = [0, 0]> (m)", "no order of the axes"),
        ("Concat <axis = 0> (m, x)", "invalid"),
        ("DepthToSpace <blocksize = 2> (m)", "ONNX finds it invalid"),
        ("Concat (m, m)", "needs the attribute 'axis'"),
        ('Add ("", m)', "needs its input 'A'"),
        ("InstanceNormalization (x, v, v)", r"must have the shape \[2\]"),
        ("LayerNormalization (x, v)", "does not broadcast"),
        ('LSTM <direction = "up", hidden_size = 1> (x, r, r)', "no direction 'up'"),
        ("GRU (x, m, m)", "recurrence weights"),
    ],
)
def test_an_invalid_node_is_the_models_fault(node, cause):
    inputs = "float[2, 3] m, float[1, 2, 4] x, float[3] v, float[1, 4, 1] r"
    with pytest.raises(AscendError, match=f"'bad'.*{cause}") as refused:
        tvm_ascend.compile(parse(f"g ({inputs}) => (float[] y) {{ [bad] y = {node} }}"))
    assert not isinstance(refused.value, InternalError)


def test_counted_loop_with_only_scan_outputs():
    graph = """g (float[4] x) => (float[2, 4] y) {
        [loop] y = Loop (two, "") <body = b (int64 i, bool go) => (bool again, float[4] row) {
            again = Identity (go)  [relu] row = Relu (x)
        }>
    }"""
    assert_placed(check(parse(graph, two=i64(2)), {"x": rand(0, 4)}), core="loop relu")


@pytest.mark.parametrize("given", ['"", sizes', "scales"])
def test_resize_of_an_empty_batch(given):
    graph = f'g (float[0, 3, 4, 4] x) => (float[0, 3, 8, 8] y) {{ y = Resize (x, "", {given}) }}'
    model = parse(graph, sizes=i64([0, 3, 8, 8]), scales=f32([1, 1, 2, 2]))
    assert not check(model, {"x": rand(0, 0, 3, 4, 4)}).profile().kernels


def test_sum_inside_a_half_mean():
    model = parse("g (float16[2] x) => (float16[2] y) { [mean] y = Mean (x, x, x) }")
    assert_placed(check(model, {"x": np.full(2, 30000, "float16")}), core="mean")


def test_group_norm_of_bfloat16():
    graph = """g (float[1, 4, 8] x) => (float[1, 4, 8] y) {
        b = Cast <to = 16> (x)  s = Cast <to = 16> (ones)
        [norm] n = GroupNormalization <num_groups = 2> (b, s, s)  y = Cast <to = 1> (n)
    }"""
    x = rand(0, 1, 2, 16)
    wanted = (x - x.mean(2, keepdims=True)) / x.std(2, keepdims=True) + 1
    compiled = tvm_ascend.compile(parse(graph, 21, ones=np.ones(4, "float32")))
    y = compiled.run({"x": x.reshape(1, 4, 8)})["y"]
    np.testing.assert_allclose(y, wanted.reshape(y.shape), atol=3e-2)
    assert_placed(compiled, core="norm")


def test_layer_norm_of_doubles():
    graph = "g (double[2, 4] x) => (double[2, 4] y) { [norm] y = LayerNormalization (x, gain) }"
    model = parse(graph, gain=np.ones(4))
    assert_placed(check(model, {"x": np.arange(8.0).reshape(2, 4)}), cpu="norm")


def test_infinity_through_a_strided_conv_transpose():
    graph = """g (float[1, 1, 3] x) => (float[1, 1, 7] y) {
        [up] y = ConvTranspose <strides = [2]> (x, w)
    }"""
    model = parse(graph, w=np.ones((1, 1, 3), "float32"))
    assert_placed(check(model, {"x": f32([[[1, np.inf, 1]]])}), core="up")
