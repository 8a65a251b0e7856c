"""A project's operator is loaded, run, tuned and saved like any other."""

import json
import runpy
import shutil

import numpy as np
import onnx
import pytest
import tvm

import tvm_ascend
from op_strategies import get_op, unregister
from op_strategies.plugin.project.ascendc.definitions import read_definitions
from relay_passes import load_plugin
from tests.custom_ops import model_of, own_registry  # noqa: F401
from tests.op_strategies.ascendc.projects import PROJECT, operator, shared_cache  # noqa: F401
from tvm_ascend import AscendError, es, relay, run_op
from tvm_ascend.cli import main

X = np.arange(64, dtype="float32")


def command(*words):
    with pytest.raises(SystemExit) as end:
        main(list(map(str, words)))
    assert end.value.code == 0


def test_a_node_runs_is_tuned_and_is_saved(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    body = "t = my.Scale <factor = 0.5> (x) y = Relu(t)"
    onnx.save(model_of("(float[64] x) => (float[64] y)", body), "net.onnx")
    command("tune", "net.onnx", "--plugin", PROJECT, "-o", "records.json")
    command(
        "compile", "net.onnx", "--plugin", PROJECT, "--records", "records.json", "-o", "net.ascend"
    )
    unregister("Scale")
    model = tvm_ascend.load("net.ascend")
    np.testing.assert_array_equal(model.run({"x": X - 20})["y"], np.maximum(X / 2 - 7, 0))
    (kernel,) = (each for each in model.profile().kernels if "block_dim" in each.tiling)
    assert (kernel.unit, kernel.tiling) == (
        "vector",
        "block_dim=2 tiling_key=768 workspace_bytes=0",
    )

    capsys.readouterr()
    command("op", "show", "Scale", "--plugin", PROJECT, "--json")
    shown = json.loads(capsys.readouterr().out)
    assert (shown["units"], shown["implementations"]) == (["AI Core"], ["scale"])


def test_it_is_called_from_relay_and_eager_style(tmp_path):
    command("es", "generate", PROJECT, "-o", tmp_path)
    op, x = operator("Scale"), relay.var("x", shape=(64,), dtype="float32")
    module = tvm.IRModule.from_expr(relay.Function([x], op(x, factor=4)))
    scale = runpy.run_path(str(tmp_path / "es_Scale.py"))["Scale"]
    builder = es.GraphBuilder("net")
    graph = builder.build(scale(builder.input("x", (64,), "float32"), factor=4))
    for source in (module, graph):
        (y,) = tvm_ascend.compile(source).run({"x": X}).values()
        np.testing.assert_array_equal(y, 4 * X + 3)


def test_what_the_kernel_leaves_has_its_initial_value():
    (y,) = run_op(operator("Scale"), np.ones(1100, "float32")).outputs
    assert y.tolist() == [5] * 1024 + [-1.5] * 76


@pytest.mark.parametrize(
    ("name", "attrs", "message"),
    [
        ("Scale", {"factor": 0}, "main.cpp:16.* reads 32 bytes of tiling data.* gave 0"),
        ("Scale", {"factor": -1}, r"no combination for the tiling key 256 \(T=0, TAG=6\)"),
        ("Erf", {}, "erf has to take 4 parameters: x, y, workspace, tiling."),
    ],
)
def test_a_kernel_that_does_not_fit_its_host_side_is_refused(name, attrs, message):
    with pytest.raises(AscendError, match=message):
        run_op(operator(name), X, attrs=attrs)


def test_a_project_is_loaded_again_only_when_a_file_changes(tmp_path):
    def loaded():
        load_plugin(tmp_path)
        return get_op("Lone")

    (tmp_path / "op_host").mkdir()
    with pytest.raises(AscendError, match=r"op_host/ has no \.cc or \.cpp file"):
        loaded()
    (tmp_path / "op_host/lone.cpp").write_bytes(
        b'\xef\xbb\xbf#include "register/op_def_registry.h"  // \xcb\xe3\xd7\xd3\r\n'
        b"struct Lone : ops::OpDef {\r\n"
        b'  Lone(const char* name) : OpDef(name) { Input("x"); Output("y"); }\r\n'
        b"};\r\nOP_ADD(Lone);"
    )
    first = loaded()
    assert loaded() is first and "__global__ function lone" in first.limits
    (tmp_path / "op_kernel").mkdir()
    (kernel := tmp_path / "op_kernel/a.cpp").write_text("__global__ __aicore__ void lone() {}")
    assert "no tiling function" in loaded().limits
    kernel.write_text("__global__ __aicore__ void alone() {}")
    assert "Did you mean 'alone'?" in loaded().limits
    (tmp_path / "op_host/more.cpp").write_text("\nint more = missing;")
    with pytest.raises(AscendError, match=r"more.cpp does not compile:\n.*more.cpp:2.*missing"):
        loaded()


def test_a_macro_that_depends_on_cmake_gives_a_warning(tmp_path):
    text = "if(FAST)\n  add_ops_compile_options(ALL OPTIONS -DFAST)\nendif()"
    (path := tmp_path / "CMakeLists.txt").write_text(text)
    with pytest.warns(UserWarning, match="sets -DFAST .* CXXFLAGS"):
        assert read_definitions(path) == []


def test_a_mapping_from_another_onnx_type_gives_a_warning(tmp_path):
    project = shutil.copytree(PROJECT, tmp_path / "project")
    (project / "framework").mkdir()
    (project / "framework/plugin.cc").write_text(
        'REGISTER_CUSTOM_OP("Scale").FrameworkType(ONNX)\n.OriginOpType("ai.onnx::11::Mul");'
    )
    with pytest.warns(UserWarning, match="no Mul node becomes Scale"):
        load_plugin(project)


HOST = """
#include "register/op_def_registry.h"
struct Count : ops::OpDef {
  Count(const char* name) : OpDef(name) {
    Input("n").DataType({ge::DT_INT32}).ValueDepend(ops::REQUIRED);
    Output("y").DataType({ge::DT_INT32}).InitValue(0);
    AICore().SetTiling([](gert::TilingContext* context) { return context->SetBlockDim(2); });
  }
};
OP_ADD(Count);
"""
KERNEL = """
#include "kernel_operator.h"
__mix__(1, 2) __global__ void count(int32_t* n, int32_t* y, GM_ADDR, GM_ADDR) {
  AscendC::GlobalTensor<int32_t> places, counts;
  places.SetGlobalBuffer(n), counts.SetGlobalBuffer(y);
  const int own = AscendC::GetBlockIdx();
  if ASCEND_IS_AIV counts.SetValue(places.GetValue(own), own + 1);
}
"""


def test_a_keyword_chooses_the_cores_and_a_constant_may_be_an_index(tmp_path):
    for side, text in (("op_host", HOST), ("op_kernel", KERNEL)):
        (tmp_path / side).mkdir()
        (tmp_path / side / "count.cpp").write_text(text)
    load_plugin(tmp_path)
    body = "n = Constant <value = int32[5] {4, 0, 3, 1, 2}> () c = my.Count (n) y = Add(c, x)"
    model = tvm_ascend.compile(model_of("(int32[5] x) => (int32[5] y)", body))
    assert model.run({"x": np.zeros(5, "int32")})["y"].tolist() == [2, 4, 0, 3, 1]
    (tmp_path / "op_kernel/count.cpp").write_text(KERNEL.replace("(1, 2)", "(1, 1)"))
    load_plugin(tmp_path)
    assert "__mix__(1,1) is not supported" in get_op("Count").limits
