import json
import runpy
import subprocess

import numpy as np
import pytest

import tvm_ascend
from op_strategies import Attr, OpDef, Port, register
from tests.custom_ops import own_registry  # noqa: F401
from tests.tvm_ascend.cann.compiler import build
from tvm_ascend import es
from tvm_ascend.tools.operators.es_generate import generate

PROTOTYPES = r"""
#include "graph/operator_reg.h"
namespace ge {
REG_OP(CFoo).INPUT(x1).INPUT(x2).OUTPUT(y1).ATTR(a1, Int, 10).ATTR(a2, Int, 20)
    .OP_END_FACTORY_REG(CFoo)
REG_OP(Awkward)
    .OPTIONAL_INPUT(this, TensorType({DT_FLOAT, DT_INT32}))
    .DYNAMIC_INPUT(xs, TensorType::ALL())
    .OUTPUT(int, TensorType::ALL())
    .DYNAMIC_OUTPUT(parts, TensorType::ALL())
    .ATTR(text, String, "\"); */ ??/ \n\\")
    .REQUIRED_ATTR(default, ListInt)
    .ATTR(scales, ListFloat, {1.5, 1e-5})
    .ATTR(grid, ListListInt, {{1, 2}, {}})
    .ATTR(to, Type, DT_FLOAT16)
    .ATTR(flags, ListBool, {true})
    .ATTR(words, ListString, {"a", "b"})
    .ATTR(types, ListType, {DT_INT8})
    .ATTR(table, Tensor, Tensor())
    .OP_END_FACTORY_REG(Awkward)
}
"""
C = r"""
#include <stdio.h>
#include <string.h>
#include "es_all_c.h"
#include "es_all_ops_c.h"
int main(int argc, char** argv) {
  EsCTensorHolder* (*foo)(EsCTensorHolder*, EsCTensorHolder*, int64_t, int64_t) = EsCFoo;
  const int64_t three = 3, row[] = {1, 2}, sizes[] = {2, 0}, minus = -1;
  const int64_t* grid[] = {row, NULL};
  const float scales[] = {1.5f, 1e-5f};
  const bool flags[] = {false};
  const char* words[] = {"a", "b"};
  const EsCTensor table = {row, sizes, 1, C_DT_INT64};
  EsCGraphBuilder *builder = EsCreateGraphBuilder("net"), *other = EsCreateGraphBuilder("other");
  EsCTensorHolder* b =
      EsCreateGraphInputWithDetails(builder, 1, "b\"\n", NULL, C_DT_FLOAT, C_FORMAT_ND, &three, 1);
  EsCTensorHolder* a = EsCreateGraphInput(builder, !strcmp(argv[2], "gap") ? 2 : 0);
  EsSetShape(a, !strcmp(argv[2], "free") ? &minus : &three, 1);
  if (!strcmp(argv[2], "mixed")) b = EsCreateGraphInput(other, 0);
  if (!strcmp(argv[2], "null")) b = NULL;
  EsCTensorHolder* y = foo(a, b, 10, 21);
  if (!strcmp(argv[2], "awkward")) {
    y = EsAwkward(builder, NULL, &y, 1, 3, row, 2, "\"); */ ?\?/ \n\\", scales, 2, grid, 2, sizes,
                  C_DT_BF16, flags, 1, words, 2, NULL, 0, &table).parts[2];
  }
  EsSetGraphOutput(y, 0);
  if (EsSaveGraph(EsBuildGraphAndReset(builder), argv[1]) == 0) return 0;
  fputs(EsGetLastError(), stderr);
  return argc;
}
"""
CPP = r"""
#include "es_all.h"
#include "es_all_c.h"
#include "ops.h"
using namespace ge::es;
int main(int, char** argv) {
  EsTensorHolder (*foo)(const EsTensorLike&, const EsTensorLike&, int64_t, int64_t) = CFoo;
  ge::op::Awkward("as a pass would").set_attr_grid({{1}}).create_dynamic_output_parts(2);
  EsGraphBuilder broken("broken"), builder("net");
  auto lost = Awkward(CFoo(1, 2), {broken.CreateInput(0)}, 1, {});  // CFoo finds no graph
  if (broken.BuildAndReset(lost.parts) != nullptr) return 7;
  auto x = builder.CreateInput(0, "x", ge::DT_FLOAT16, ge::FORMAT_ND, {3});
  auto y = foo(CFoo(x, float(1.0)), std::vector<int64_t>{1, 2}, 11, 20);
  const AwkwardOutput results = Awkward(nullptr, {x, 2 * y}, 3, {1, 2});
  return builder.BuildAndReset({results.parts[2]})->SaveToFile(argv[1]);
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eager")
    (folder / "ops.h").write_text(PROTOTYPES)
    generate(folder / "ops.h", folder)
    return folder


@pytest.fixture(scope="module")
def program(folder):
    return build(folder / "main.c", C)


def python_functions(folder):
    return (runpy.run_path(folder / f"es_{name}.py")[name] for name in ("CFoo", "Awkward"))


def assert_same_file(path, graph):
    graph.save(twin := path.with_name("twin.json"))
    assert json.loads(path.read_text()) == json.loads(twin.read_text())


@pytest.fixture
def unregistered(monkeypatch):
    """So that Python only records, as C does."""
    monkeypatch.setattr("tvm_ascend.es.builder.prototype_of", lambda call: None)


def test_c_records_what_python_does(folder, program, tmp_path, unregistered):
    subprocess.run([program, path := tmp_path / "c.json", "awkward"], check=True, env={})
    (foo, awkward), builder = python_functions(folder), es.GraphBuilder("net")
    y = foo(builder.input("input_0", (3,)), builder.input('b"\n', (3,)), a2=21)
    changed = {"to": "bfloat16", "flags": [False], "types": [], "table": np.int64([1, 2])}
    _, parts = awkward(None, [y], parts_num=3, default=[1, 2], **changed)
    assert_same_file(path, builder.build(parts[2]))


def test_cpp_records_what_python_does(folder, tmp_path, unregistered):
    program = build(folder / "twin.cc", CPP, "-Wno-trigraphs")
    subprocess.run([program, path := tmp_path / "cpp.json"], check=True)
    (foo, awkward), builder = python_functions(folder), es.GraphBuilder("net")
    x = builder.input("x", (3,), "float16")
    y = foo(foo(x, 1.0), np.int64([1, 2]), a1=11)
    _, parts = awkward(None, [x, 2 * y], parts_num=3, default=[1, 2])
    assert_same_file(path, builder.build(parts[2]))


def test_a_binary_works_after_its_prototype_has_grown(program, tmp_path):
    inputs = [Port("x1"), Port("x2"), Port("x3", param_type="optional")]
    attrs = [Attr("scale", "float", 2.0), Attr("a1", "int", 10), Attr("a2", "int", 20)]
    op = register(OpDef("CFoo", inputs, [Port("y1", follow="x1")], attrs=attrs))

    @op.ai_cpu_kernel()
    def compute(ctx):
        ctx.check(ctx.input("x3") is None, "x3 is there")
        ctx.output(0)[:] = (ctx.input(0) - ctx.input(1)) * ctx.attrs["scale"] + ctx.attrs["a2"]

    subprocess.run([program, path := tmp_path / "old.json", ""], check=True)
    arrays = {"input_0": np.float32([5, 6, 7]), 'b"\n': np.float32([1, 1, 1])}
    assert tvm_ascend.compile(path).run(arrays)["output0"].tolist() == [29, 31, 33]


@pytest.mark.parametrize(
    ("mode", "file", "cause"),
    [
        ("mixed", "net.json", "CFoo: Tensors of two graph builders cannot be mixed."),
        ("null", "net.json", "CFoo: It lacks a value for 'x2'."),
        ("gap", "net.json", "The graph has no input 0."),
        ("free", "net.json", "A shape must be fixed sizes, not -1."),
        ("", "absent/net.json", "No such file or directory"),
    ],
)
def test_the_first_failure_shows_when_saving(program, tmp_path, mode, file, cause):
    done = subprocess.run([program, tmp_path / file, mode], capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (3, [])
    assert cause in done.stderr
