"""Relay's text: as TVM printed it, as people write it, and as `astext` prints it."""

import base64
import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
import tvm
from tvm import relay
from tvm.contrib import graph_executor
from tvm.relay import transform

from tests import small_models
from tests.tvm_ascend.relay.programs import normal, run, values
from tvm_ascend import AscendError
from tvm_ascend.relay.text import syntax
from tvm_ascend.runtime.regions import launch_count

X = normal(2, 3)
BLOCK = """\
#[version = "0.0.5"]
def @main(%image.1: Tensor[(1, 3, 8, 8), float32] /* ty=Tensor[(1, 3, 8, 8), float32] */) \
-> Tensor[(1, 4, 4, 4), float32] {
  %0 = nn.conv2d(%image.1, meta[relay.Constant][0] /* ty=Tensor[(4, 3, 3, 3), float32] */, \
strides=[2, 2], padding=[1, 1, 1, 1], channels=4, kernel_size=[3, 3]) \
/* ty=Tensor[(1, 4, 4, 4), float32] span=/stem/Conv:0:0 */;
  %1 = nn.batch_norm(%0, meta[relay.Constant][1], meta[relay.Constant][2], \
meta[relay.Constant][3], meta[relay.Constant][4], epsilon=1e-03f);
  %2 = %1.0;
  %3 = multiply(%2, meta[relay.Constant][5]);
  %4 = add(%3, meta[relay.Constant][6]);
  nn.relu(%4)
}
"""
WEIGHTS = [
    normal(4, 3, 3, 3),
    *(normal(4, seed=seed) for seed in range(3)),
    1 + normal(4, seed=3) ** 2,
    *(normal(4, 1, 1, seed=seed) for seed in range(2)),
]


def section(nodes, arrays=()):
    """In the layout of TVM's own writer: the root, then what it holds."""

    def encoded(array):
        head = struct.pack("<QQiiiBBH", 0xDD5E40F096B4A13F, 0, 1, 0, array.ndim, 2, 32, 1)
        sizes = np.array([*array.shape, array.nbytes], "<i8").tobytes()
        return base64.b64encode(head + sizes + array.tobytes()).decode()

    root = {"type_key": "Map", "keys": [nodes[0]["type_key"]], "data": [2]}
    listed = {"type_key": "Array", "data": list(range(3, 3 + len(nodes)))}
    document = {"root": 1, "nodes": [{"type_key": ""}, root, listed, *nodes]}
    return "#[metadata]\n" + json.dumps(
        {**document, "b64ndarrays": [*map(encoded, arrays)]}, indent=2
    )


CONSTANTS = [{"type_key": "relay.Constant", "attrs": {"data": str(n)}} for n in range(7)]
WHOLE = BLOCK + section(CONSTANTS, WEIGHTS)


def main(body, params="%x: Tensor[(2, 3), float32]"):
    return f"def @main({params}) {{\n{body}\n}}\n"


def read_back(mod):
    again = relay.parse(mod.astext())
    tvm.ir.assert_structural_equal(again, mod)
    return again


def launched_nodes(lib):
    launches = json.loads(json.loads(lib.get_graph_json())["nodes"][-1]["attrs"]["launches"])
    return [node for launch in launches for node in launch["nodes"]]


def test_a_printed_block_parses_and_folds_to_conv_add_relu():
    passes = [
        transform.SimplifyInference(),
        transform.FoldConstant(),
        transform.SimplifyExpr(),
        transform.FoldConstant(),
        transform.FoldScaleAxis(),
        transform.FoldConstant(),
    ]
    with tvm.transform.PassContext(opt_level=3):
        mod = tvm.transform.Sequential(passes)(relay.fromtext(WHOLE))
    assert relay.analysis.list_op_freqs(mod) == {"nn.conv2d": 1, "add": 1, "nn.relu": 1}
    image = normal(1, 3, 8, 8)
    gamma, beta, mean, variance, scale, shift = (w.reshape(4, 1, 1) for w in WEIGHTS[1:])
    padded = np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    y = np.einsum("nchwij,ocij->nohw", windows, WEIGHTS[0])
    y = (y - mean) / np.sqrt(variance + 1e-3) * gamma + beta
    result, on_ai_core = run(mod["main"], image)
    np.testing.assert_allclose(result, np.maximum(y * scale + shift, 0), rtol=1e-4, atol=1e-4)
    assert on_ai_core


def test_a_span_names_its_call_in_the_profile():
    assert "/stem/Conv" in launched_nodes(relay.build(relay.parse(WHOLE), "ascend"))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: "\n\n// saved\n" + text.replace(";\n", "; /* a /* b */ */\t// c\n\n") + "\n//",
        lambda text: text.replace('#[version = "0.0.5"]', ""),
        lambda text: text.replace('#[version = "0.0.5"]', "v0.0.4").replace(
            "#[metadata]", "METADATA:"
        ),
    ],
)
def test_how_the_text_was_saved_makes_no_difference(saved):
    tvm.ir.assert_structural_equal(tvm.parser.parse(saved(WHOLE)), relay.parse(WHOLE))


def test_constants_and_functions_may_be_given_beside_the_text():
    table = {"relay.Constant": [relay.const(WEIGHTS[0]), tvm.nd.array(WEIGHTS[1]), *WEIGHTS[2:]]}
    tvm.ir.assert_structural_equal(relay.parse(BLOCK, init_meta_table=table), relay.parse(WHOLE))
    library = relay.parse("def @twice(%y: Tensor[(2, 3), float32]) { %y + %y }")
    mod = relay.parse(main("@twice(%x)"), init_module=library)
    assert "main" not in library
    np.testing.assert_allclose(relay.create_executor(mod=mod).evaluate()(X).numpy(), 2 * X)


DEVICE = (
    "VirtualDevice(device_type=1, target=Target(kind='llvm', keys={'cpu'}, host=Target(id=1a)))"
)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%x * 2f - -1.5f / (1f + 1f)", X * 2 + 0.75),
        ("nn.leaky_relu(%x)", np.where(X > 0, X, X / 4)),  # the C++ defaults
        (
            "%0 = reshape(%x, newshape=[2, 1, 3]);"
            "nn.batch_matmul(%0, transpose(%0, axes=[0, 2, 1]))",
            (X * X).sum(1).reshape(2, 1, 1),
        ),
        ("%0 = (%x, %x); concatenate(%0)", np.concatenate([X, X])),
        (
            "nn.pad(%x, 7f, pad_width=[[0, 0], [1i64, 0]])",
            np.pad(X, [(0, 0), (1, 0)], constant_values=7),
        ),
        ("nn.pad(%x, pad_width=[[0, 0], [1, 0]])", np.pad(X, [(0, 0), (1, 0)])),
        ("clip(%x, a_min=0f, a_max=inff)", np.maximum(X, 0)),
        ("%0 = mean(%x, axis=[1], keepdims=True); variance(%x, %0, axis=[1])", X.var(1)),
        ("variance(%x, 0f, axis=[1])", (X * X).mean(1)),
        (
            '%x + arange(0f, 3f, 1f, start=meta[relay.Constant][0], dtype="float32")',
            X + np.arange(3),
        ),
        ("let %y = %x; let %y = %y + %x; if (1 < 2) { %y } else { %x }", 2 * X),
        (f"on_device(%x + %x, virtual_device={DEVICE}, constrain_result=True)", 2 * X),
        (
            f"%0 = fn (%p0 {{virtual_device={DEVICE}}}: Tensor[(?, 3), float32], Primitive=1, "
            'hash="0a1b", virtual_device=meta[VirtualDevice][0]) { nn.relu(%p0) };'
            '%0(%x, name="a", attrs_type_key="attrs.TestAttrs")',
            np.maximum(X, 0),
        ),
    ],
)
def test_a_call_means_what_it_did_in_tvm(body, expected):
    result, on_ai_core = run(read_back(relay.parse(main(body)))["main"], X)
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)
    assert on_ai_core


def test_an_attribute_may_lie_in_the_metadata():
    text = main("split(%x, indices_or_sections=meta[runtime.BoxInt][0], axis=1)")
    mod = relay.parse(text + section([{"type_key": "runtime.BoxInt", "repr_str": "3"}]))
    np.testing.assert_array_equal(run(mod["main"], X)[0], np.split(X, 3, 1))


@pytest.mark.parametrize(
    "value",
    [
        np.float32(1 / 3),
        np.float32(-0.0),
        np.float64(1e-300),
        np.float16("nan"),
        np.float32("-inf"),
        np.finfo("float32").max,
        np.int32(-(2**31)),
        np.int64(2**62),
        np.uint8(200),
        np.array([True, False]),
        np.zeros((0, 2), "int8"),
    ],
    ids=str,
)
def test_a_constant_reads_back_bit_for_bit(value):
    again = relay.parse_expr(relay.const(value, value.dtype).astext()).data.numpy()
    assert (again.dtype, again.shape, again.tobytes()) == (
        value.dtype,
        value.shape,
        value.tobytes(),
    )


def test_every_name_of_an_input_survives():
    names = ["1", "", "x", "x.0", "x:0", "a b", 'q"\\\n', "/*", "v1", "let", "é-1", "n" * 9000]
    pair = relay.var("x", relay.TupleType([relay.TensorType(X.shape)]))
    params = [relay.var(name, shape=X.shape) for name in names]
    mod = tvm.IRModule({"my net": relay.Function([pair, *params], relay.Tuple([pair[0], *params]))})
    assert [param.name_hint for param in read_back(mod)["my net"].params] == ["x", *names]


def test_an_empty_text_is_refused():
    with pytest.raises(AscendError, match="The text is empty"):
        relay.parse("\n")


def test_free_and_named_sizes_read_back():
    n, shared = tvm.te.var("n"), relay.Any()
    shapes = [(n, 2 * n), (shared, relay.Any()), (shared, 3)]
    params = [relay.var(f"x{at}", shape=shape) for at, shape in enumerate(shapes)]
    mod = tvm.IRModule.from_expr(relay.Tuple([relay.nn.relu(param) for param in params]))
    read_back(mod)
    assert "%x1: Tensor[(?, ?), float32]" in mod.astext(show_meta_data=False)


def test_a_partitioned_module_keeps_its_functions_and_attributes():
    tensor = "Tensor[(2, 3), float32]"
    mod = read_back(
        relay.parse(
            main("@part(%x)")
            + f'def @part(%y: {tensor}, Compiler="ascend", Primitive=1, global_symbol="part") {{'
            f'%0 = fn (%z: {tensor}, Composite="ascend.relu") {{ nn.relu(%z) }}; %0(%y) }}'
        )
    )
    assert mod["main"].body.op.name_hint == "part"
    assert (mod["part"].attrs["Compiler"], mod["part"].attrs["Primitive"]) == ("ascend", 1)
    assert mod["part"].body.op.attrs["Composite"] == "ascend.relu"


def test_an_imported_model_reads_back_with_the_calls_that_relay_lacks():
    model = small_models.parse(
        "net (float[2, 3] x) => (float[2, 2] y) <int64[1] a = {1}, int64[1] b = {3}> "
        "{ g = Softplus(x) s = Slice(g, a, b, a) y = Gemm<alpha = 0.5, transB = 1>(s, s) }"
    )
    mod, _ = relay.frontend.from_onnx(model)
    assert "relax.strided_slice" in mod.astext()
    module = graph_executor.GraphModule(relay.build(read_back(mod), "ascend")["default"](tvm.cpu()))
    before = launch_count()
    module.run(x=X)
    small_models.assert_matches({"y": values(module.get_output(0))}, model, {"x": X})
    assert launch_count() > before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (main("%0 = %x\n%0"), r"3:1: Expected ';', and found '%0'"),
        (main("%0 = nn.relu(%x);"), "3:1: Expected an expression, and found '}'"),
        (main("nn.relu(%y)"), "2:9: %y is not defined"),
        (main("if (True) { let %y = %x; %y } else { %y }"), "2:38: %y is not defined"),
        (main("nn.reLU(%x)"), "2:1: .* no Relay operator 'nn.reLU'"),
        (main("nn.softmax(%x, axes=1)"), "2:1: nn.softmax has no attribute 'axes'. It has axis"),
        (main("relax.argmax(%x)"), "2:1: .*axis"),
        (main('cast(%x, dtype=",")'), "2:1: cast: dtype is a dtype"),
        (main("add(%x)"), "2:1: add needs rhs"),
        (main("%0 = -%x;\n%1 = %0 + 1;\n-%1"), r"3:9: add cannot take \(.*, int32\)"),
        (main("let %y = -%x;\nlet %z = abs(%y);\nlet %w = %y + 1;\n%w"), "4:13: add"),
        (main("%x + 70000f16"), "2:6: 70000f16 is out of the range of float16"),
        (main("@other(%x)"), "2:1: The module has no function @other"),
        (main("@main(%x)"), "1:5: @main is recursive"),
        (main("%x") * 2, "4:5: @main is defined twice"),
        (main("%x").replace(") {", ") -> int32 {"), "1:5: The function gives Tensor.*, not int32"),
        (main("%x.0", "%x: (int32,), %x.0: int32"), "2:1: %x.0 is both a variable and an item"),
        (main("ref(%x)"), "2:1: References are not supported"),
        (main("match (%x) { _ => %x }"), "2:1: Match expressions are not supported"),
        ("type List[A] { Nil }", "1:1: Algebraic data types are not supported"),
        ("def @id[A](%x: A) { %x }", "1:8: Type parameters are not supported"),
        (main("%x /* ty="), r"2:4: This '/\*' is never closed"),
        ('#[version = "0.1.0"]', "1:1: Versions up to 0.0.5"),
        (BLOCK, r"3:28: There is no value for meta\[relay.Constant\]\[0\].*init_meta_table"),
        (WHOLE[:-20], r"\d+:\d+: The #\[metadata\] section is not JSON, or is cut off"),
        (
            WHOLE.replace('"data": "6"', '"data": "7"'),
            r"7:16: .* damaged at meta\[relay.Constant\]\[6\]",
        ),
        (main("(" * 5000), "2:550: Brackets are nested more than 550 deep"),
        ("# from tvm.script import ir as I", "1:1: This is TVMScript"),
    ],
    ids=lambda value: value[-24:],
)
def test_an_error_gives_the_place_and_the_cause(text, message):
    with pytest.raises(AscendError, match=f"^net.rly:{message}") as caught:
        relay.parse(text, "net.rly")
    assert isinstance(caught.value, tvm.error.DiagnosticError)


def test_a_long_or_deep_text_is_read_up_to_the_limits(monkeypatch):
    chain = "%0 = %x;" + "".join(f"%{n + 1} = nn.relu(%{n});\n" for n in range(2500)) + "%2500"
    assert relay.analysis.list_op_freqs(relay.parse(main(chain))) == {"nn.relu": 2500}
    assert str(relay.parse_expr("abs(" * 549 + "1" + ")" * 549)).count("abs") == 549
    monkeypatch.setattr(syntax, "MAX_TOKENS", 1000)
    with pytest.raises(AscendError, match="more than 1,000 tokens"):
        relay.parse(main(chain))


def test_the_manuals_example_runs(capsys):
    page = (Path(__file__).parents[3] / "docs" / "relay-text.md").read_text(encoding="utf-8")
    code, printed = re.findall(r"```(?:python)?\n(.*?)```", page, re.DOTALL)[:2]
    exec(code, {})
    assert capsys.readouterr().out == printed
