import os

import numpy as np
import onnx
import pytest

import tvm_ascend
from relay_passes import Declined, Stage, custom_pass, pattern_pass
from tests.small_models import dense, normal, parse
from tests.tvm_ascend.cann.dialect import checked, graph_pass
from tvm_ascend import AscendError


def product_and_sum(op, a, b, c):
    return op.Add(op.MatMul(a, b), c)


@pytest.mark.parametrize("total", ["Add (m, c)", "Add (c, m)"])
def test_a_pattern_is_found_in_either_order_of_a_sum(total):
    pattern_pass("Mine", product_and_sum)(lambda op, match, a, b, c: op.Gemm(a, b, c))
    model = parse(f"g (float[4,4] x) => (y) {{ m = MatMul (x, x) y = {total} }}", c=normal(4))
    assert "1 × added Gemm" in checked(model, "Mine")


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        (lambda op, x: op.Mul(x, 0.1), ["tenth"]),
        (lambda op, x: op.Mul(x, op.Constant()), ["tenth", "half"]),
        (lambda op, x: op.Mul(x, x), ["square"]),
        (lambda op, x: op.Softmax(x, axis=0), ["down"]),
        (lambda op, x: op.Softmax(x, axis=-1), ["along"]),
        (lambda op, x: op.LeakyRelu(x, alpha=0.1), ["leaky"]),
        (lambda op, x: op.Softmax(x), ["down", "along"]),
    ],
)
def test_what_a_pattern_gives_has_to_be_equal(pattern, found):
    model, seen = (
        parse(
            """g (float[4,4] x) => (y) {
                [tenth] a = Mul (x, p) [half] b = Mul (a, q) [square] c = Mul (b, b)
                [mixed] m = Mul (c, x) [leaky] d = LeakyRelu <alpha=0.1> (m)
                [down] e = Softmax <axis=0> (d) [along] y = Softmax <axis=1> (e)
            }""",
            p=np.float32(0.1),
            q=np.float32(0.5),
        ),
        [],
    )
    pattern_pass("Mine", pattern)(lambda op, match, x: seen.append(match.root.name))
    assert "It changed nothing" in checked(model, "Mine")
    assert seen == found


def test_a_pattern_that_fits_nowhere_says_why():
    pattern_pass("Mine", lambda op, x: op.Relu(op.Tanh(x)))(lambda op, match, x: x)
    assert "the model has no Tanh." in checked(dense(), "Mine")
    pattern_pass("Other", lambda op, x: op.Reshape(x, [4, 2]))(lambda op, match, x: x)
    with pytest.raises(AscendError, match="a Reshape has only the inputs data"):
        tvm_ascend.compile(dense())


def test_a_replacement_that_gives_up_leaves_nothing_behind():
    @pattern_pass("Mine", lambda op, x: op.Relu(x))
    def gives_up(op, match, x):
        op.Abs(op.Mul(x, 2))

    found = checked(dense(), "Mine")
    assert "0 rewritten" in found and "It changed nothing" in found


def test_a_replacement_may_read_the_match_and_is_not_searched_again():
    @pattern_pass("Mine", lambda op, x: op.Relu(x), stage=Stage.AFTER_ORIGIN_GRAPH_OPTIMIZE)
    def twice(op, match, x):
        return op.Relu(match.outputs[0])

    assert "Mine: 1 rewritten" in checked(dense(), "Mine")


def test_a_replacement_declines_with_a_reason_and_a_shared_tensor_stays():
    @pattern_pass("Mine", product_and_sum)
    def never(op, match, a, b, c):
        raise Declined(f"{a.shape} is too small")

    assert "at 'bias': (4, 32) is too small" in checked(dense(), "Mine")
    shared = parse("g (float[4,4] x) => (y) { m = MatMul (x, x) s = Add (m, x) y = Mul (s, m) }")
    assert "also reads 'm'" in checked(shared, "Mine")


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        (lambda op, x: op.Rleu(x), None, "No operator of type 'Rleu'"),
        (lambda op, x, y: op.Relu(x), None, "does not use 'y'"),
        (lambda op, x: x, None, "need operators"),
        (lambda op, x: op.Relu(x), lambda op, match, x: (x, x), "has 2 outputs, and the match 1"),
        (lambda op, x: op.Relu(x), lambda op, match, x: op.Transpose(x), "would be float32"),
    ],
)
def test_a_faulty_pattern_pass_is_named(pattern, replacement, cause):
    pattern_pass("Mine", pattern)(replacement or (lambda *_: None))
    with pytest.raises(AscendError, match=f"'Mine'.*{cause}"):
        tvm_ascend.compile(dense())


@pytest.mark.parametrize(
    ("level", "points"),
    [
        ("4", ["PreRunBegin"]),
        ("3", ["RunCustomPassAfterOriginGraphOptimize"]),
        ("Begin|_AfterInfer", ["PreRunBegin", "RunCustomPass_AfterInferShape"]),
    ],
)
def test_dumps_are_chosen_by_level_and_go_to_the_path(level, points, tmp_path, monkeypatch):
    custom_pass("Last", stage=Stage.AFTER_ORIGIN_GRAPH_OPTIMIZE)(lambda graph, context: None)
    graph_pass(lambda graph: None)
    settings = {"DUMP_GE_GRAPH": "2", "DUMP_GRAPH_LEVEL": level, "DUMP_GRAPH_PATH": tmp_path / "a"}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    tvm_ascend.compile(dense())
    paths = sorted((tmp_path / "a" / f"pid_{os.getpid()}_deviceid_0").iterdir())
    assert [p.name for p in paths] == [f"ge_onnx_{n:05}_{p}.pbtxt" for n, p in enumerate(points)]
    assert "MatMulV2" in onnx.load(paths[0], "textproto").graph.node[0].op_type
    monkeypatch.setenv("DUMP_GRAPH_LEVEL", "9")
    with pytest.raises(AscendError, match="DUMP_GRAPH_LEVEL is 9"):
        tvm_ascend.compile(dense())
