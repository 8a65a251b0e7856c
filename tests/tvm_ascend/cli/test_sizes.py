"""The commands, with ranges of sizes and with sizes that the data decides."""

import json

import numpy as np
import onnx
import pytest

import tvm_ascend
from tests import cut_models
from tests.small_models import assert_matches, mixed, normal, parse


@pytest.mark.parametrize(
    "given",
    ["--dim batch=1~8", "--shape x:1~8,32", "--input_shape x:1~8,32", "--dim ' batch = 1 ~ 8'"],
)
def test_a_saved_range_serves_its_sizes_and_refuses_others(command, given):
    assert command(f"compile net.onnx {given}")[0] == 0
    assert command("run net.so --inputs x.npz -o y.npz")[0] == 0
    assert_matches(dict(np.load("y.npz")), mixed("batch"), dict(np.load("x.npz")))
    assert json.loads(command("run net.so --dim batch=8 --json")[1])["latency_us"] > 0
    status, _, errors = command("run net.so --dim batch=9")
    assert status == 2 and "is 9 in input 'x', outside 1~8" in errors


def test_minus_one_leaves_a_size_free(command):
    assert command("run net.onnx --input_shape x:-1,32 --inputs x.npz")[0] == 0
    status, _, errors = command("compile net.onnx --input_shape x:-1,32")
    assert status == 2 and "free dimension" in errors and "1~" in errors


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("--dim batch", "not of the form batch=1"),
        ("--dim batch=", "'batch' must be a size"),
        ("--dim batch=8~1", "not '8~1'"),
        ("--dim batch=1 --dim batch=2", "given twice"),
        ("--dim Batch=1", "Did you mean 'batch'?"),
        ("--shape x:1~8,1~64", "cannot take (1~8, 1~64)"),
    ],
)
def test_a_bad_range_is_refused(command, given, message):
    status, _, errors = command(f"run net.onnx {given}")
    assert status == 2 and message in errors


def test_a_range_that_cannot_be_served_says_why_in_plain_lines(command):
    graph = "g (float[1, 1, n] x) => (float[1, 1, m] y) { [filter] y = Conv (x, w) }"
    onnx.save(parse(graph, w=normal(1, 1, 3)), "c.onnx")
    status, _, errors = command("compile c.onnx --dim n=3~9")
    assert status == 2 and errors.startswith("Warning: The model is compiled for each shape")
    assert "'filter'" in errors and "--inputs" in errors


def test_each_listed_input_gets_kernels_for_its_own_size(command):
    for rows in (2, 3, 5):
        np.savez(f"{rows}.npz", x=normal(rows, 32))
    assert command("compile net.onnx --inputs 2.npz --inputs 3.npz --inputs 5.npz")[0] == 0
    with pytest.raises(tvm_ascend.AscendError, match=r"not compiled for 'x' \(4, 32\)"):
        tvm_ascend.load("net.so").run({"x": normal(4, 32)})


def test_a_seed_repeats_a_run(command):
    onnx.save(
        parse("g (float[4, 32] x) => (float[4, 32] y) { y = RandomNormalLike (x) }"), "r.onnx"
    )
    for name, seed in zip("abc", (1, 1, 2), strict=True):
        assert command(f"run r.onnx --seed {seed} -o {name}.npz")[0] == 0
    a, b, c = (np.load(f"{name}.npz")["y"] for name in "abc")
    assert (a == b).all() and (a != c).all()


@pytest.fixture
def vocoder(command):
    onnx.save(source := cut_models.vocoder(), "voice.onnx")
    np.savez("text.npz", **cut_models.inputs_keeping(source, 3))
    return lambda name, more="": command(f"{name} voice.onnx --inputs text.npz {more}")


def places(printed):
    return {node["name"]: node["place"] for node in json.loads(printed)["nodes"]}


def test_check_places_the_nodes_behind_a_cut(vocoder, command):
    status, printed, errors = vocoder("check", "--json")
    assert (status, errors, places(printed)["conv"]) == (0, "", "aicore")
    status, printed, errors = command("check voice.onnx --json")
    assert (status, places(printed)["conv"]) == (0, "aicore") and "seeded inputs" in errors


def test_check_still_names_a_node_that_cannot_run_before_a_cut(command):
    source = cut_models.vocoder()
    source.graph.node[0].op_type, source.graph.node[0].domain = "Unheard", "ours"
    source.opset_import.add(domain="ours", version=1)
    onnx.save(source, "voice.onnx")
    status, printed, _ = command("check voice.onnx")
    assert status == 1 and "Cannot run: Unheard_0" in printed


def test_compare_reads_the_tensors_of_each_stage(vocoder):
    status, printed, _ = vocoder("compare", "--json")
    errors = {tensor["name"]: tensor["error"] for tensor in json.loads(printed)["tensors"]}
    assert status == 0 and {"total", "signal", "y"} <= set(errors) and errors["y"] < 1e-5


def test_compare_finds_and_fixes_an_overflow_behind_a_cut(vocoder):
    inputs = dict(np.load("text.npz"))
    np.savez("text.npz", **inputs | {"x": np.float32([[[3e4], [4e4], [5e4], [6e4]]])})
    status, printed, _ = vocoder("compare", "--fix --json")
    found = json.loads(printed)
    assert (status, found["first_wrong"]["node"]) == (0, "conv") and "conv" in found["fix"]["nodes"]


def test_tune_and_the_listing_reach_the_kernels_behind_a_cut(vocoder, command):
    status, printed, _ = command("tune voice.onnx --trials 2 --json")
    assert status == 0 and any("conv" in each["kernel"] for each in json.loads(printed)["kernels"])
    assert command("compile voice.onnx --emit tiles -o voice.txt")[0] == 0
    with open("voice.txt", encoding="utf-8") as file:
        assert "TMATMUL" in file.read()
