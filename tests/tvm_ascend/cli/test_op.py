import json
import runpy

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from op_strategies.prototype import registry
from op_strategies.prototype.json_file import parse_prototypes
from tests.custom_ops import model_of, own_registry  # noqa: F401
from tests.op_strategies.prototype.test_json_file import TEXT
from tests.tvm_ascend.test_custom_ops import FOUR, PLUGIN
from tvm_ascend.cli import main
from tvm_ascend.tools.operators.project import write_project


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        printed = capsys.readouterr()
        assert end.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


def run_generated_tests(path, shapes):
    tests = runpy.run_path(str(path))
    tests["test_the_prototype_is_registered"]()
    for case in tests.get("CASES", ()):
        for shape in shapes:
            tests["test_the_values_are_right"](*case, shape)
    return tests


def test_op_new_writes_a_project_that_works_and_overwrites_nothing(command, tmp_path):
    (tmp_path / "add.json").write_text(TEXT)
    command("op new add.json -o project")
    plugin, test = tmp_path / "project/add_custom.py", tmp_path / "project/tests/test_add_custom.py"
    assert len(run_generated_tests(test, [(5,), (3, 33_001)])["CASES"]) == 2

    signature = "(float[4] x, float[4] y) => (float[4] z)"
    onnx.save(model_of(signature, "z = my.AddCustom(x, y)"), "add.onnx")
    np.savez("in.npz", x=np.arange(4, dtype="float32"), y=np.ones(4, "float32"))
    assert "vector" in command(f"run add.onnx --plugin {plugin} --inputs in.npz -o out.npz")
    assert np.load("out.npz")["z"].tolist() == [1, 2, 3, 4]

    plugin.unlink()
    test.write_text("mine")
    assert "--force" in command("op new add.json -o project", 2)
    assert test.read_text() == "mine" and not plugin.exists()
    command("op new add.json -o project --force --ai-cpu")
    assert "ai_cpu_kernel" in plugin.read_text() and test.read_text() != "mine"


DTYPES = ["fp16", "float", "bf16", "int8", "int32", "int64", "bool", "double", "qint8"]
DEFAULTS = {
    "int": 3,
    "float": "inf",
    "string": '"""\n{{ é',
    "list_list_int": [[1]],
    "tensor": [1.5],
}


@st.composite
def prototypes(draw):
    columns = draw(st.integers(1, 2))

    def column(words):
        return st.lists(st.sampled_from(words), min_size=columns, max_size=columns)

    usual = draw(column(DTYPES))
    port = st.fixed_dictionaries(
        {
            "name": st.sampled_from(["x", "y", "class", "ctx"]),
            "param_type": st.sampled_from(["required", "optional", "dynamic"]),
            "type": st.one_of(*[st.just(usual)] * 2, column(DTYPES), st.just("IndexNumberType")),
            "format": st.one_of(st.just("ND"), column(["ND", "NCHW", "NC1HWC0", "FRACTAL_NZ"])),
        }
    )
    attr = st.builds(
        lambda name, kind, need: {
            **{"name": name, "type": kind, "param_type": need},
            "default_value": DEFAULTS.get(kind),
        },
        st.sampled_from(["lambda", "self", "block_id", "attrs"]),
        st.sampled_from([*DEFAULTS, "bool", "type", "list_tensor", "list_type"]),
        st.sampled_from(["required", "optional"]),
    )

    def named(entry, least):
        return draw(st.lists(entry, min_size=least, max_size=3, unique_by=lambda e: e["name"]))

    op_type = draw(st.sampled_from(["MyOp", "Add", "If", "Min", "Tiling", "Opaque"]))
    ports = {
        "input_desc": named(port, draw(st.sampled_from([1, 1, 0]))),
        "output_desc": named(port, 1),
    }
    return {"op": op_type, **ports, "attr": named(attr, 0)}


@settings(max_examples=25)
@given(prototypes())
def test_the_project_of_any_prototype_passes_its_tests(tmp_path_factory, prototype):
    ops = parse_prototypes(json.dumps([prototype]).encode())
    _, test = write_project(ops, tmp_path_factory.mktemp("project"))
    try:
        run_generated_tests(test, [(3, 701)])
    finally:
        for op in filter(lambda op: op.is_custom, registry.all_ops()):
            del registry._BY_TYPE[op.type]


def test_op_list_and_show_give_the_prototypes_of_a_chip(command, tmp_path):
    config = 'socs={"310p3": SocConfig([Port("x", ["int8"])])}))'
    plugin = PLUGIN.replace("]))", f"], {config}").replace("OpDef, ", "OpDef, SocConfig, ")
    (tmp_path / "shift.py").write_text(plugin)
    listed = command("op list --plugin shift.py")
    assert "MatMul" in listed and "shift.py" in listed
    names = json.loads(command("op list --custom --json"))["operators"]
    assert [op["type"] for op in names] == ["Shift"]
    assert "float32 ND" in command("op show Shift") and "int8" not in command("op show Shift")
    assert "int8 ND" in command("op show Shift --soc 310p3")
    assert "transB" in command("op show Gemm") and json.loads(command("op list --json"))
    assert "Did you mean 'Gemm'" in command("op show Gemmm", 2)


def test_run_dumps_and_the_parser_writes_a_log_for_each_block(command, tmp_path):
    (tmp_path / "shift.py").write_text(PLUGIN + '    ctx.log.info("block %d", ctx.block_id)\n')
    onnx.save(model_of(FOUR, "[up] y = my.Shift(x)"), "shift.onnx")
    command("run shift.onnx --plugin shift.py --enable-dump --dump-path dumps")
    (dump,) = (tmp_path / "dumps").iterdir()
    for options, folder in (("-d", "."), ("-out a -d", "a"), ("--output b --dump_file", "b")):
        command(f"dump-parser save_log {options} {dump}")
        logs = [(tmp_path / folder / f"{dump.name}.{n}.log").read_text() for n in range(4)]
        assert logs == [f"[INFO] shift.py:7 block {n}\n" for n in range(4)]
    assert "--enable-dump" in command("run shift.onnx --dump-path dumps", 2)

    (tmp_path / "cut").write_bytes(dump.read_bytes()[:300])
    np.savez("newer.npz", tvm_ascend_dump=2)
    np.savez("quiet.npz", tvm_ascend_dump=1)
    causes = {"cut": "damaged", "newer.npz": "version 2", "quiet.npz": "no log", "no": "no file"}
    for name, cause in causes.items():
        assert cause in command(f"dump-parser save_log -d {name}", 2)
