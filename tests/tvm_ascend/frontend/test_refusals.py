import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.small_models import dense, parse
from tests.tvm_ascend.frontend.graphs import i64, info, op, rand, reference
from tvm_ascend import AscendError, compile
from tvm_ascend.frontend import OnnxModel, from_onnx


def test_a_declared_type_behind_an_unsupported_node_does_not_hide_it():
    model = parse(
        """g (float[2, 3] x, int64[1] i) => (float[1, 3] y) <float[2, 3] b> {
            [mystery] a = com.example.Mystery (x) b = Relu (a) y = Gather (b, i)
        }"""
    )
    with pytest.raises(AscendError, match=r"1 node that cannot be compiled:\n  'mystery'"):
        compile(model)


def test_all_unsupported_nodes_are_listed_at_once():
    model = parse(
        """g (float[2, 3] x) => (float[2, 3] y) {
            [first] a = com.example.Mystery (x)
            [innocent] b = Relu (a)
            [second] c = MaxRoiPool <pooled_shape = [1, 1]> (b, b)
            [third] d = Cast <to = 8> (x)
            [fourth] e = Relu <slope = 2> (x)
            y = Sum (c, d, e)
        }"""
    )
    with pytest.raises(AscendError) as raised:
        compile(model)
    lines = [line.strip() for line in str(raised.value).splitlines()[1:-1]]
    assert lines == [
        "'first' (com.example.Mystery): This operator is not supported.",
        "'second' (MaxRoiPool, opset 17): This operator is not supported.",
        "'third' (Cast, opset 17): The element type string is not supported.",
        "'fourth' (Relu, opset 17): ONNX gives it no attribute 'slope' in this opset.",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an ONNX model"),
        (b"PK\x03\x04 a checkpoint", "not an ONNX model"),
        (dense().SerializeToString()[:900], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
    ],
    ids=["empty", "zip", "truncated", "lfs"],
)
def test_a_file_that_is_no_model_is_refused(tmp_path, content, cause):
    (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(AscendError, match=f"net.onnx.*{cause}"):
        from_onnx(tmp_path / "net.onnx")


def test_external_data_is_read_only_whole_and_from_the_models_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    path, data, feeds = folder / "net.onnx", folder / "weights", {"input.1": rand(0, 4, 32)}
    onnx.save(dense(), path, save_as_external_data=True, location="weights", size_threshold=0)
    np.testing.assert_allclose(
        compile(path).run(feeds)["out:0"], reference(dense(), feeds)[0], atol=1e-4
    )

    (links := tmp_path / "links").mkdir()
    for file in (path, data):
        (links / file.name).symlink_to(file)
    assert OnnxModel(links / path.name).outputs[0].name == "out:0"

    bare = onnx.load(path, load_external_data=False)
    with pytest.raises(AscendError, match="Pass the model's path"):
        OnnxModel(bare)
    data.rename(tmp_path / "weights")
    with pytest.raises(AscendError, match=r"weights.*is missing"):
        OnnxModel(path)
    data.write_bytes(b"short")
    with pytest.raises(AscendError, match="too short"):
        OnnxModel(path)
    bare.graph.initializer[0].external_data[0].value = "../weights"
    path.write_bytes(bare.SerializeToString())
    with pytest.raises(AscendError, match="outside the model's folder"):
        OnnxModel(path)


@pytest.mark.parametrize(
    ("body", "opset", "cause"),
    [
        ("y = Neg (b)  [loop] b = Add (x, c)  c = Neg (b)", 17, "cycle: node 'loop'"),
        ("y = Add (x, ghost)", 17, "'ghost', which nothing defines"),
        ("y = Neg (x)  y = Abs (x)", 17, "'y', which is defined already"),
        ("y = Neg (x)", 999, "opset 999"),
        ("y = Add (x, x)", 6, "Add of opset 6"),
        ("[grow] y = Expand (x, huge)", 17, "'grow'.*GiB"),
        ("r = Range (zero, many, one)  y = Gather (x, r)", 17, "Range.*GiB"),
    ],
)
def test_a_broken_or_huge_graph_is_refused(body, opset, cause):
    constants = {"huge": i64([2**20, 2**20, 2]), "many": i64(2**40), "zero": i64(0), "one": i64(1)}
    with pytest.raises(AscendError, match=cause):
        compile(parse(f"g (float[2] x) => (float[] y) {{ {body} }}", opset, **constants))


def test_a_weight_larger_than_memory_is_refused_before_it_is_allocated():
    model = dense()
    model.graph.initializer.append(TensorProto(name="vast", dims=[2**30, 2**20], data_type=1))
    with pytest.raises(AscendError, match=r"'vast'.*GiB"):
        OnnxModel(model)


def nested(depth):
    graph = helper.make_graph([op("Neg", "x", "y0")], "g", [], [info("y0", [2])])
    other = helper.make_graph([op("Abs", "x", "z")], "g", [], [info("z", [2])])
    for level in range(1, depth + 1):
        node = op("If", "flag", f"y{level}", then_branch=graph, else_branch=other)
        graph = helper.make_graph([node], "g", [], [info(f"y{level}", [2])])
    graph.input.extend([info("x", [2]), info("flag", [], TensorProto.BOOL)])
    return helper.make_model(graph)


def test_subgraphs_nest_up_to_the_stated_limit():
    feeds = {"x": rand(0, 2), "flag": np.array(True)}
    np.testing.assert_array_equal(compile(nested(24)).run(feeds)["y24"], -feeds["x"])
    with pytest.raises(AscendError, match="more than 24 deep"):
        OnnxModel(nested(25))


@pytest.mark.parametrize(
    ("levels", "calls", "cause"), [(1, 1, "calls itself"), (20, 3, "1,000,000")]
)
def test_functions_that_never_end_are_refused(levels, calls, cause):
    def function(level):
        callee, domain = (f"F{(level + 1) % levels}", "local")
        if level == levels - 1 > 0:
            callee, domain = "Neg", ""
        nodes = [op(callee, f"v{i}", f"v{i + 1}", domain=domain) for i in range(calls)]
        return helper.make_function("local", f"F{level}", ["v0"], [f"v{calls}"], nodes, [])

    model = parse("g (float[2] x) => (float[2] y) { y = local.F0 (x) }")
    model.functions.extend(map(function, range(levels)))
    with pytest.raises(AscendError, match=cause):
        OnnxModel(model)


def test_a_missing_size_shows_the_option_to_add():
    with pytest.raises(AscendError, match=r"(?s)'input.1'.*\(batch, 32\).*--shape input.1:1,32"):
        from_onnx(dense("batch"))
