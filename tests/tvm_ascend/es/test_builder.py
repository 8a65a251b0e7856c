import json
from pathlib import Path

import numpy as np
import pytest

import tvm_ascend
from tests.small_models import assert_matches, normal, parse
from tutorials import eager_style
from tvm_ascend import AscendError, es
from tvm_ascend.cli import main
from tvm_ascend.es.python_code import builtin_module, builtin_ops

X = normal(4, 6)
# As the first version of the format was written.
VERSION_1 = """{"format": "tvm-ascend graph", "version": 1, "name": "main", "steps": [
{"input": "x", "shape": [2], "dtype": "float32"},
{"constant": "c", "value": {"dtype": "float32", "shape": [2], "data": "AACAPwAAAEA="}},
{"op": "Mul", "inputs": {"A": {"step": 0, "output": 0}, "B": 3}, "attrs": {}, "defaults": {},
 "name": ""},
{"op": "Concat", "inputs": {"inputs": [{"step": 2, "output": 0}, {"step": 1, "output": 0}]},
 "attrs": {"axis": 0}, "defaults": {}, "name": "join"}
], "outputs": {"y": {"step": 3, "output": 0}}}"""


def evaluate(function, x=X):
    builder = es.GraphBuilder()
    graph = builder.build(function(builder.input("x", x.shape, x.dtype)))
    return list(tvm_ascend.compile(graph).run({"x": x}).values())


def test_a_network_equals_its_onnx_twin(tmp_path, capsys):
    twin = parse(
        """twin (float[1, 3, 16, 16] image) => (float[1, 10] scores) {
            a = Mul (image, half)
            b = Conv <pads = [1, 1, 1, 1]> (a, kernel, bias)
            c = Relu (b)
            d = ReduceMean <axes = [2, 3], keepdims = 0> (c)
            e = MatMul (d, dense)
            scores = Softmax (e)
        }""",
        half=np.float32(0.5),
        kernel=eager_style.KERNEL,
        bias=eager_style.BIAS.ravel(),
        dense=eager_style.DENSE,
    )
    inputs = {"image": eager_style.IMAGE}
    model = tvm_ascend.compile(eager_style.network())
    assert_matches(model.run(inputs), twin, inputs)
    assert "aicpu" not in [kernel.unit for kernel in model.profile().kernels]

    eager_style.network().save(tmp_path / "net.json")
    np.savez(tmp_path / "in.npz", **inputs)
    files = [str(tmp_path / name) for name in ("net.json", "in.npz", "out.npz")]
    with pytest.raises(SystemExit, match="0"):
        main(["run", files[0], "--inputs", files[1], "-o", files[2]])
    assert_matches(dict(np.load(files[2])), twin, inputs)

    for command, status in (("profile", "0"), ("compare", "2")):
        with pytest.raises(SystemExit, match=status):
            main([command, files[0]])
    assert "needs an ONNX file" in capsys.readouterr().err

    eager_style.main()
    assert "Estimated latency" in capsys.readouterr().out


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_numbers_and_arrays_stand_on_either_side(dtype):
    row = np.arange(6, dtype=dtype)

    def formula(x):
        return (1 - abs(x)) / 2 + row * -x - x**2

    (result,) = evaluate(formula, X.astype(dtype))
    np.testing.assert_allclose(result, formula(X.astype(dtype)), atol=2e-2, strict=True)


def test_dynamic_and_optional_ports():
    def swapped(x):
        left, right = es.Split(x, axis=1, split=(2, 4))
        return [es.Concat([right, np.ones((4, 1), "f"), left], axis=1), es.Gemm(x, x, transB=1)]

    joined, product = evaluate(swapped)
    np.testing.assert_array_equal(joined, np.hstack([X[:, 2:], np.ones((4, 1)), X[:, :2]]))
    np.testing.assert_allclose(product, X @ X.T, atol=1e-5)


def test_a_mistake_is_refused_where_it_is_made_and_leaves_no_trace():
    first, second = es.GraphBuilder("first"), es.GraphBuilder("second")
    x, y = first.input("x", (2, 3)), second.input("y", (2, 3))
    for mistake, message in [
        (lambda: x + y, "another graph builder: 'second'"),
        (lambda: first.build(y), "another graph builder"),
        (lambda: x @ x, r"MatMul.*float32\[2, 3\]"),
        (lambda: es.Relu(1.0), "GraphBuilder.constant"),
        (lambda: es.Concat(x, axis=0), "list of tensors"),
        (lambda: x + "one", "Expected a tensor"),
        (lambda: bool(x > 0), "no value"),
        (lambda: first.input("x", (1,)), "already has an input"),
        (lambda: first.input("z", (-1,)), "fixed sizes"),
    ]:
        with pytest.raises(AscendError, match=message):
            mistake()
    (result,) = tvm_ascend.compile(first.build(-x)).run({"x": X[:2, :3]}).values()
    np.testing.assert_array_equal(result, -X[:2, :3])


def test_functions_that_share_a_definition_keep_their_names_and_keywords():
    (result,) = evaluate(lambda x: es.ReduceMin(es.Sub(B=x, A=es.Relu(X=x)), axes=[1]))
    np.testing.assert_array_equal(result, (np.maximum(X, 0) - X).min(1, keepdims=True))
    assert [getattr(es, name).__name__ for name in es.builtin.__all__] == es.builtin.__all__
    assert sorted(es.builtin.__all__) == sorted(op.name for op in builtin_ops())


def test_version_1_is_written_as_it_was_read(tmp_path):
    (tmp_path / "g.json").write_text(VERSION_1)
    es.load(tmp_path / "g.json").save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(VERSION_1)


def test_version_1_opens(tmp_path):
    (tmp_path / "g.json").write_text(VERSION_1)
    result = tvm_ascend.compile(tmp_path / "g.json").run({"x": np.float32([1, -2])})
    assert result["y"].tolist() == [3, -6, 1, 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "format version 2"),
        ('"outputs"', "", "cut short"),
        ("AACAPwAAAEA=", "AACAPw==", "step 1: 4 bytes"),
        ('"step": 2', '"step": 9', "no output 0 of step 9"),
        ('"Mul"', '"Mystery"', "'Mystery' is registered"),
        ('"shape": [2], "dtype"', '"shape": [-2], "dtype"', "not a shape"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "g.json").write_text(VERSION_1.replace(old, new))
    with pytest.raises(AscendError, match=message):
        tvm_ascend.compile(tmp_path / "g.json")


def test_names_stay_text_in_the_file(tmp_path):
    builder, name = es.GraphBuilder('"}'), 'in"put\n:0'
    builder.build({name: builder.input(name, (1,)) * float("inf")}).save(tmp_path / "g")
    assert json.loads((tmp_path / "g").read_text())["steps"][0]["input"] == name
    assert es.load(tmp_path / "g").editable().output_names == [name]


def test_the_builtin_functions_follow_the_operator_table():
    assert Path(es.builtin.__file__).read_text() == builtin_module(), "Run python -m tvm_ascend.es"
