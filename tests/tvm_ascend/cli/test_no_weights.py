import json
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tvm_ascend
from op_strategies.base.errors import AscendError
from op_strategies.prototype.placeholders import without_weights
from tests.decoders import llama
from tests.small_models import normal, parse

STEP = "--dim batch_size=1 --dim sequence_length=1 --dim past_sequence_length=40"


def save(model, size_threshold=256):
    """As `m.onnx`, with its weights in `m.data`."""
    onnx.save(
        model,
        "m.onnx",
        save_as_external_data=True,
        location="m.data",
        size_threshold=size_threshold,
    )


def document(command, line):
    status, printed, errors = command(f"profile m.onnx --json --no-advice {line}")
    assert status == 0, errors
    return json.loads(printed)


def conv_net():
    weights = {"w0": normal(64, 3, 3, 3), "w1": normal(64, 64, 3, 3) / 24}
    for n in range(2):
        weights |= {f"{name}{n}": normal(64, seed=3 * n + at) for at, name in enumerate("sbm")}
        weights[f"v{n}"] = 1 + normal(64, seed=9 + n) ** 2
    graph = """net (float[1, 3, 16, 16] x) => (float[1, 64, 12, 12] y) {
        c0 = Conv (x, w0)
        n0 = BatchNormalization (c0, s0, b0, m0, v0)
        r = Relu (n0)
        c1 = Conv (r, w1)
        y = BatchNormalization (c1, s1, b1, m1, v1)
    }"""
    return parse(graph, **weights)


def encoder():
    weights = {f"w{name}": normal(192, 192, seed=at) / 14 for at, name in enumerate("qkvo")}
    weights |= {f"b{name}": normal(192, seed=at) for at, name in enumerate("qkvn")}
    heads = "\n".join(
        f"""{n}1 = MatMul (x, w{n})
            {n}2 = Add ({n}1, b{n})
            {n}3 = Reshape ({n}2, heads)
            {n} = Transpose <perm = {perm}> ({n}3)"""
        for n, perm in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
    )
    graph = f"""net (float[1, 32, 192] x) => (float[1, 32, 192] y) {{
        {heads}
        s = MatMul (q, k)
        p = Softmax (s)
        a = MatMul (p, v)
        t = Transpose <perm = [0, 2, 1, 3]> (a)
        m = Reshape (t, merged)
        o = MatMul (m, wo)
        r = Add (o, x)
        y = LayerNormalization (r, gain, bn)
    }}"""
    shapes = {"heads": np.array([1, 32, 3, 64]), "merged": np.array([1, 32, 192])}
    return parse(graph, gain=normal(192, seed=7), **weights, **shapes)


def int4(has_zeros):
    random = np.random.default_rng(0)
    weights = {
        "steps": random.integers(0, 256, (512, 64, 16), "uint8"),
        "scales": random.uniform(0.01, 0.1, (512, 64)).astype("float32"),
    }
    if has_zeros:
        weights["zeros"] = random.integers(0, 256, (512, 32), "uint8")
    attrs = {"domain": "com.microsoft", "K": 2048, "N": 512, "block_size": 32}
    graph = helper.make_graph(
        [helper.make_node("MatMulNBits", ["x", *weights], ["y"], **attrs)],
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, 2048))],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, (1, 512))],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets)


def int8():
    graph = """net (float[1, 256] x) => (float[1, 256] y) {
        w = DequantizeLinear (steps, scales, zeros)
        y = MatMul (x, w)
    }"""
    steps = np.random.default_rng(0).integers(-128, 128, (256, 256), "int8")
    scales = (1 + normal(256) ** 2) / 100
    return parse(graph, steps=steps, scales=scales, zeros=np.zeros(256, "int8"))


def twins():
    """Its two products differ only in their weights."""
    graph = """net (float[4, 16] x) => (float[4, 16] y) {
        a = MatMul (x, u)
        b = MatMul (x, v)
        y = Mul (a, b)
    }"""
    return parse(graph, u=normal(16, 16, seed=1), v=normal(16, 16, seed=2))


def unsaved(graph, **shapes):
    """With float32 weights that exist nowhere."""
    model = parse(graph)
    for name, shape in shapes.items():
        tensor = model.graph.initializer.add(name=name, dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="m.data")
    Path("m.onnx").write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    ("model", "line"),
    [
        (conv_net, ""),
        (conv_net, "--precision fp16 --soc 310p3"),
        (encoder, "--precision fp16"),
        (twins, ""),
        (lambda: llama(1, 192, 3, 1, 256), f"{STEP} --precision fp16"),  # with tied embeddings
        (lambda: llama(1, 192, 3, 1, 256), "--prompt-tokens 8 --new-tokens 4 --precision fp16"),
        (lambda: int4(False), "--precision fp16"),
        (lambda: int4(True), "--precision fp16"),
        (int8, "--precision fp16"),
    ],
)
def test_the_estimate_is_that_with_the_weights(command, model, line):
    save(model())
    expected = document(command, line)
    Path("m.data").unlink()
    found = document(command, f"{line} --no-weights")
    for key in ("kernels", "latency_us", "range_us", "memory", "folded", "generation"):
        assert found[key] == expected[key]
    assert {kernel["unit"] for kernel in found["kernels"]} <= {"cube", "vector", "mix"}


def test_data_that_is_there_is_not_read(command):
    save(twins())
    Path("m.data").write_bytes(b"too short")
    status, printed, _ = command("profile m.onnx --no-weights")
    assert status == 0
    assert "The model fits the memory of 910b2" in printed
    assert "No change was tried, because of --no-weights." in printed


def test_a_missing_file_points_to_the_option(command):
    save(twins())
    Path("m.data").unlink()
    status, _, errors = command("profile m.onnx")
    assert status == 2 and "is missing" in errors and "profile --no-weights" in errors


def test_large_weights_are_folded_without_being_allocated(command):
    graph = """net (float[1, 8192] x) => (float[1, 16384] y) {
        turned = Transpose (u)
        scaled = Mul (v, gain)
        w = Concat <axis = 1> (turned, scaled)
        p = MatMul (x, w)
        y = Mul (p, after)
    }"""
    unsaved(graph, u=(8192, 8192), v=(8192, 8192), gain=(8192,), after=(16384,))
    tracemalloc.start()
    try:
        found = document(command, "--no-weights --precision fp16")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert found["memory"]["weights"] == 8192 * 16384 * 2
    assert peak < 8192 * 8192  # a byte for each element of one


def test_a_model_that_does_not_fit_is_estimated(command):
    graph = "net (int64[1] x) => (float[1, 1024] y) { y = Gather (table, x) }"
    unsaved(graph, table=(17 * 2**20, 1024))  # 68 GiB
    found = document(command, "--no-weights")
    assert found["latency_us"] > 0 and not found["fits"]
    assert 0 <= found["missing_bytes"] - 4 * 2**30 < 2**20
    printed = command("profile m.onnx --no-weights")[1]
    assert "does not fit the memory of 910b2: it needs 68 GiB of 64 GiB, 4 GiB too much" in printed


def test_each_chip_says_whether_it_fits(command):
    save(twins())
    printed = command("profile m.onnx --no-weights --soc all --precision fp16")[1]
    assert "fits the memory of 910b2" in printed and "fits the memory of 310p3" in printed


@pytest.mark.parametrize(
    ("nodes", "value", "decided"),
    [
        ("s = Abs (given)\n [n] y = Reshape (x, s)", [2, 2], "a shape at"),
        (
            """[n] y = If (given) <
                then_branch = a () => (float[4] p) { p = Relu (x) },
                else_branch = b () => (float[4] q) { q = Neg (x) }>""",
            [True],
            "what runs in",
        ),
    ],
)
def test_a_tensor_whose_values_decide_is_refused_by_name(command, nodes, value, decided):
    save(parse(f"net (float[4] x) => (float[] y) {{ {nodes} }}", given=np.array(value)), 0)
    status, _, errors = command("profile m.onnx --no-weights")
    assert status == 2 and f"tensor 'given' decide {decided} node 'n'" in errors


def test_the_shape_of_an_absent_tensor_may_decide(command):
    graph = """net (float[4] x) => (float[2, 2] y) {
        s = Shape (w)
        r = Reshape (x, s)
        y = Add (r, w)
    }"""
    unsaved(graph, w=(2, 2))
    assert len(document(command, "--no-weights")["kernels"]) == 1


def test_what_needs_a_run_is_refused(command):
    graph = "net (float[4] x) => (int64[1, n] y) { s = Add (x, w)\n y = NonZero (s) }"
    unsaved(graph, w=(4,))
    for more in ("", "--check-passes"):
        status, _, errors = command(f"profile m.onnx --no-weights {more}")
        assert status == 2 and "with --no-weights" in errors


def test_the_model_can_be_neither_run_nor_saved(command):
    save(twins())
    with without_weights():
        model = tvm_ascend.compile("m.onnx")
    with pytest.raises(AscendError, match="without its weights, so it cannot be run"):
        model.run({"x": normal(4, 16)})
    with pytest.raises(AscendError, match="without its weights, so it cannot be saved"):
        model.save("m.so")
