"""The first promise: a program written against a release keeps working."""

import importlib
import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from tvm import tirx

import op_strategies
import tvm_ascend
from op_strategies.platform.soc import get_soc
from tests.kernel_harness import run_builder
from tests.promises.surface import PACKAGES, broken_calls, command_lines, members, parameters
from tests.small_models import dense, in_new_process, normal

NAMES = json.loads(Path(__file__).with_name("0.1.0").joinpath("names.json").read_text())
MODULES = sorted({key.partition(":")[0] for key in NAMES["python"]})
ROOT = Path(tvm_ascend.__file__).parents[1]


def faults(module, path, promised):
    name, _, member = path.partition(".")
    if not hasattr(module, name):
        return ["it is gone"]
    thing = getattr(module, name)
    if member and member not in members(thing) and not hasattr(thing, member):
        return ["it is gone"]
    if promised is None:
        return []
    return list(broken_calls(promised, parameters(getattr(thing, member) if member else thing)))


@pytest.mark.parametrize("path", MODULES)
def test_a_module_has_its_names_and_they_take_their_arguments(path):
    module = importlib.import_module(path)
    broken = [
        f"{key}: {fault}"
        for key, promised in NAMES["python"].items()
        if key.startswith(f"{path}:")
        for fault in faults(module, key.partition(":")[2], promised)
    ]
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize(
    ("new", "breaks"),
    [
        ("x axis=1 * name=None", False),
        ("x axis=1 more=0 name=None * other=2", False),
        ("axis x * name=None", True),
        ("data axis=1 * name=None", True),
        ("x axis=0 * name=None", True),
        ("x * axis=1 name=None", True),
        ("x axis=1", True),
        ("x axis=1 * name", True),
        ("x axis=1 * name=None more", True),
    ],
)
def test_the_comparison_of_signatures_tells_what_breaks_a_call(new, breaks):
    assert any(broken_calls(["x", "axis=1", "*", "name=None"], new.split())) == breaks


def test_the_commands_take_their_options():
    assert not set(NAMES["commands"]) - set(command_lines())


def test_atc_s_options_are_still_taken(tmp_path, capsys):
    onnx.save(dense(), path := tmp_path / "net.onnx")
    ours = ["--framework=5", "--soc_version=Ascend310P3", "--input_format=ND", "--log=error"]
    ours += ["--mode=0", "--precision_mode=force_fp16", f"--model={path}", "--is_weight_clip=1"]
    with pytest.raises(SystemExit) as end:
        tvm_ascend.cli.main(["check", *ours, *(f"--{name}=0" for name in NAMES["atc"])])
    assert not end.value.code, capsys.readouterr().err


def test_the_environment_variables_are_still_read():
    files = (f for p in PACKAGES for end in ("py", "cc") for f in ROOT.glob(f"{p}/**/*.{end}"))
    sources = "".join(file.read_text() for file in files)
    assert [name for name in NAMES["environment"] if f'"{name}"' not in sources] == []


def test_the_chips_the_operators_and_the_instructions_have_their_names():
    assert [get_soc(name).name for name in NAMES["chips"]] == NAMES["chips"]
    assert [op_strategies.get_op(name).type for name in NAMES["operators"]] == NAMES["operators"]
    k = op_strategies.KernelBuilder(get_soc("910b2"), [], [])
    assert [name for name in NAMES["instructions"] if not hasattr(k, name)] == []


def test_each_pass_can_be_disabled_by_its_name(tmp_path, capsys):
    onnx.save(dense(), path := tmp_path / "net.onnx")
    disabled = [f"--disable-pass={name}" for name in NAMES["passes"]]
    with pytest.raises(SystemExit) as end:
        tvm_ascend.cli.main(["profile", str(path), "--pass-summary", *disabled])
    printed = capsys.readouterr().err
    assert not end.value.code and "FuseGemm" not in printed, printed


def test_the_headers_are_on_the_include_path(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(SystemExit):
        tvm_ascend.cli.main(["--cflags"])
    folders = [Path(w[2:]) for w in shlex.split(capsys.readouterr().out) if w.startswith("-I")]
    assert [h for h in NAMES["headers"] if not any((f / h).is_file() for f in folders)] == []


def test_what_calls_return_has_its_members():
    relu = op_strategies.get_op("Relu")
    result = tvm_ascend.run_op(relu, np.ones(4, "float32"))
    desc = op_strategies.TensorDesc((16, 16), "float16")
    k = op_strategies.KernelBuilder(get_soc("910b2"), [desc], [desc])
    promised = [
        (result, "outputs profile"),
        (result.profile, "soc calibrated warm kernels folded latency_us kept_fp32 timeline"),
        (result.profile.kernels[0], "name nodes unit time_us bytes flops bound pipe_use reason"),
        (result.profile.kernels[0], "roofline_share implementation tiling launch_us memory_bytes"),
        (tvm_ascend.compile(dense()).inputs[0], "name dtype shape"),
        (k.soc, "name capacity vector_cores cube_cores subcores"),
        (k.inputs[0], "matrix view"),
        (k.tile(op_strategies.Memory.UB, "float16", (16, 16)), "sized window alias transposed"),
    ]
    assert [n for thing, names in promised for n in names.split() if not hasattr(thing, n)] == []


def test_the_earlier_paths_import_first_in_a_new_process():
    moved = "op_strategies.schedule, op_strategies.cube, op_strategies.vector.formula"
    assert in_new_process(f"import {moved}, tvm_ascend.codegen.pto; print('ok')") == "ok\n"


def test_a_formula_from_the_earlier_path_computes():
    from op_strategies.vector.formula import Formula, Span

    x, desc = tirx.Var("x", "float32"), op_strategies.TensorDesc((2, 64), "float32")
    k = op_strategies.KernelBuilder(get_soc("310p3"), [desc], [desc])
    source, result = (k.tile(op_strategies.Memory.UB, "float32", (2, 64)) for _ in range(2))
    k.tload(source, k.inputs[0].matrix(0, 2, 64, 64))
    Formula(x * x, {x: Span.TILE}).emit(k, result, [source])
    k.tstore(k.outputs[0].matrix(0, 2, 64, 64), result)
    np.testing.assert_array_equal(run_builder(k, array := normal(2, 64)), array * array)
