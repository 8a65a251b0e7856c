import inspect
import json
import runpy
import subprocess
import sys

import numpy as np
import pytest

import tvm_ascend
from op_strategies import Attr, OpDef, Port, register
from tests.custom_ops import own_registry  # noqa: F401
from tvm_ascend import AscendError, es
from tvm_ascend.cli import main
from tvm_ascend.tools.operators.es_generate import generate

FOO = """
/* The specification's example. REG_OP(NotThis) */
#define REG_OP(x) whatever
REG_OP(Foo)
    .INPUT(x1)
    .INPUT(x2, TensorType({DT_FLOAT, DT_FLOAT16}))  // a comment )
    .OUTPUT(y1)
    .ATTR(a1, Int, 10)
    .ATTR(a2, Int, 20)
    .OP_END_FACTORY_REG(Foo)
"""
AWKWARD = r"""
REG_OP(lambda)
    .OPTIONAL_INPUT(in).DYNAMIC_INPUT(call).OUTPUT(y).DYNAMIC_OUTPUT(parts)
    .REQUIRED_ATTR(in_, ListInt)
    .ATTR(text, String, "\"); import os; ('\n // \\")
    .ATTR(scales, ListFloat, {1.5f, -2e-3})
    .ATTR(grid, ListListInt, {{1, 0x1F}, {}})
    .ATTR(to, Type, DT_FLOAT16)
    .ATTR(class, Bool, true)
    .OP_END_FACTORY_REG(lambda)
"""
X = np.float32([1, 2, 3])


def functions(folder, text, name="ops.h"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    paths = generate(folder / name, folder / "out")
    return runpy.run_path(next(path for path in paths if path.suffix == ".py"))


def test_the_signature_is_the_specifications(tmp_path):
    parameters = inspect.signature(functions(tmp_path, FOO)["Foo"]).parameters.values()
    assert [(p.name, p.kind is p.KEYWORD_ONLY, p.default) for p in parameters] == [
        ("x1", False, inspect.Parameter.empty),
        ("x2", False, inspect.Parameter.empty),
        ("a1", True, 10),
        ("a2", True, 20),
    ]


def test_keywords_are_renamed_and_text_stays_text(tmp_path):
    function = functions(tmp_path, AWKWARD)["lambda_"]
    parameters = inspect.signature(function).parameters
    assert list(parameters)[:3] == ["in__", "call_", "in_"]
    assert parameters["text"].default == "\"); import os; ('\n // \\"
    defaults = [parameters[name].default for name in ("scales", "grid", "to", "class_")]
    assert defaults == [(1.5, -2e-3), ((1, 31), ()), "float16", True]
    y, parts = function(None, [es.GraphBuilder().input("x", (1,)), 2.0], in_=[1], parts_num=3)
    assert (y.shape, len(parts)) == (None, 3)


def test_the_command_reads_json_and_plugins_and_writes_an_aggregate(tmp_path):
    ports = [{"name": "x", "param_type": "required", "format": ["ND"], "type": ["fp16"]}]
    prototype = {"op": "FromJson", "input_desc": ports, "output_desc": [{**ports[0], "name": "y"}]}
    (tmp_path / "op.json").write_text(json.dumps([prototype]))
    (tmp_path / "op.py").write_text(
        "from op_strategies import OpDef, Port, register\n"
        "register(OpDef('FromPlugin', [Port('x')], [Port('y', follow='x')]))\n"
    )
    for source, folder in (("op.json", "first"), ("op.py", "second")):
        with pytest.raises(SystemExit, match="0"):
            main(["es", "generate", str(tmp_path / source), "-o", str(tmp_path / folder)])
    assert (tmp_path / "first" / "es_FromJson.py").exists()
    code = "from es_all import FromJson; from second.es_all import FromPlugin"
    setup = f"import sys; sys.path[:0] = {[str(tmp_path), str(tmp_path / 'first')]}; "
    subprocess.run([sys.executable, "-c", setup + code], check=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".OP_END_FACTORY_REG(Foo)", "", "line 4: Foo does not end"),
        ("Int, 10", "Int, __import__('os')", "a1.*not a literal"),
        ("Int, 10", "Int, 1.5", "a1.*not of type int"),
        ("INPUT(x1)", "INPUT(x1=print)", "x1=print"),
        (".OUTPUT(y1)", ".GRAPH(body)", "cannot read .GRAPH"),
        ("Int, 20)", "Int, ((20)", "not closed"),
    ],
)
def test_a_bad_header_names_the_place_and_writes_nothing(tmp_path, old, new, message):
    with pytest.raises(AscendError, match=message):
        functions(tmp_path, FOO.replace(old, new))
    assert not (tmp_path / "out").exists()


def test_a_users_own_file_is_not_overwritten(tmp_path):
    functions(tmp_path, FOO)
    functions(tmp_path, FOO)
    (tmp_path / "out" / "es_Foo.py").write_text("mine")
    with pytest.raises(AscendError, match="was not generated"):
        functions(tmp_path, FOO)


OLDER = "REG_OP(Grow).INPUT(x).OUTPUT(y).ATTR(scale, Float, 2.0).OP_END_FACTORY_REG(Grow)"
NEWER = OLDER.replace(".OUTPUT", ".OPTIONAL_INPUT(bias).ATTR(shift, Float, 0.0).OUTPUT")


def register_grow(newer):
    inputs, attrs = [Port("x")], [Attr("scale", "float", 2.0)]
    if newer:
        inputs, attrs = (
            [*inputs, Port("bias", param_type="optional")],
            [*attrs, Attr("shift", "float", 0.0)],
        )
    op = register(OpDef("Grow", inputs, [Port("y", follow="x")], attrs=attrs))

    @op.ai_cpu_kernel()
    def compute(ctx):
        ctx.outputs[0][...] = ctx.inputs[0] * ctx.attrs["scale"] + ctx.attrs.get("shift", 0)


def saved(path, grow, *inputs, **attrs):
    builder = es.GraphBuilder()
    builder.build(grow(builder.input("x", (3,)), *inputs, **attrs)).save(path)
    return path


def run(path):
    return tvm_ascend.compile(path).run({"x": X})["output0"].tolist()


def test_older_code_and_files_work_on_a_newer_prototype(tmp_path):
    older = functions(tmp_path, OLDER)["Grow"]
    register_grow(newer=False)
    file = saved(tmp_path / "old.json", older, scale=3.0)
    register_grow(newer=True)
    assert run(file) == run(saved(tmp_path / "again.json", older, scale=3.0)) == [3, 6, 9]


def test_a_newer_graph_loads_on_an_older_prototype_unless_it_uses_the_addition(tmp_path):
    newer = functions(tmp_path, NEWER)["Grow"]
    register_grow(newer=True)
    plain = saved(tmp_path / "plain.json", newer, shift=0.0)
    shifted = saved(tmp_path / "shifted.json", newer, shift=1.0)
    biased = saved(tmp_path / "biased.json", newer, X)
    assert run(shifted) == [3, 5, 7]
    register_grow(newer=False)
    assert run(plain) == [2, 4, 6]
    for file, addition in ((shifted, "attribute 'shift'"), (biased, "input 'bias'")):
        with pytest.raises(AscendError, match=f"{addition} of Grow"):
            run(file)
