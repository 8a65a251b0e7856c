"""`op new --language cpp` writes a project that passes its own tests."""

import json
import runpy

import pytest

from op_strategies import read_prototypes
from tests.custom_ops import own_registry  # noqa: F401
from tests.op_strategies.ascendc.projects import shared_cache  # noqa: F401
from tvm_ascend.cli import main


def port(name, dtypes, kind="required"):
    return {"name": name, "param_type": kind, "type": dtypes, "format": ["ND"] * len(dtypes)}


def attr(name, kind, default):
    return {"name": name, "type": kind, "param_type": "optional", "default_value": default}


# Its names are keywords of C++, and its last output's dtype needs a function.
AWKWARD = {
    "op": "If",
    "input_desc": [
        port("class", ["fp16", "fp16"]),
        port("tiling", ["int8", "int8"], "optional"),
        port("rest", ["fp16", "fp16"], "dynamic"),
    ],
    "output_desc": [
        port("class", ["fp16", "fp16"], "dynamic"),
        port("copied", ["int8", "int8"]),
        port("zeros", ["float", "int32"]),
    ],
    "attr": [
        attr("text", "string", '"\\\n*/ é'),
        attr("rate", "float", 0.1),
        attr("pads", "list_list_int", [[1], [2, 3]]),
    ],
}


def new(tmp_path, prototype, *options):
    (tmp_path / "op.json").write_text(json.dumps([prototype]))
    with pytest.raises(SystemExit) as end:
        main(["op", "new", str(tmp_path / "op.json"), "-o", str(tmp_path / "a project"), *options])
    return end.value.code


def test_the_project_declares_the_prototype_and_passes_its_tests(tmp_path):
    assert new(tmp_path, AWKWARD, "--language", "cpp") == 0
    tests = runpy.run_path(str(tmp_path / "a project/tests/test_if.py"))
    op, (twin,) = tests["op"], read_prototypes(tmp_path / "op.json")
    assert op.signature == twin.signature
    assert [a.convert(a.default) for a in op.attrs] == [a.convert(a.default) for a in twin.attrs]
    for shape in [(5,), (13, 33_001)]:  # the second gives each block more than one tile
        tests["test_the_values_are_right"](*tests["CASES"][0], shape)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, ["--language", "c"], "--language is python or cpp"),
        ({}, ["--language", "cpp", "--ai-cpu"], "Leave out --ai-cpu"),
        ({"attr": [attr("table", "tensor", [1])]}, ["--language", "cpp"], "'table' is of type"),
    ],
)
def test_what_cpp_cannot_have_is_refused(tmp_path, capsys, changes, options, message):
    assert new(tmp_path, AWKWARD | changes, *options) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "a project").exists()
