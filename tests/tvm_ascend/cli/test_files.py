"""What a command does to the files around it, and what it makes of odd ones."""

import hashlib
import io
import json
import os
import stat
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import tvm_ascend
from tests.small_models import assert_matches, mixed, normal
from tests.tvm_ascend.cli.test_safety import files
from tvm_ascend import AscendError

OTHERS = {
    "mine.py": "",
    "chip.toml": 'version = 1\nlike = "910b2"\n',
    "keep.cfg": "relu\n",
    "tuned.jsonl": '{"format": "tvm-ascend tuning records", "version": 1}\n',
    "opp/vendors/v/custom_fusion_passes/theirs.py": "",
}
MODEL = "net.onnx --plugin mine.py --soc chip.toml --keep_dtype keep.cfg --precision fp16"


@pytest.fixture
def command(command, monkeypatch):
    """With external weights, each other kind of file that is read, and a folder of inputs."""
    onnx.save(mixed("batch"), "net.onnx", save_as_external_data=True, location="net.data")
    for name, text in OTHERS.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setenv("ASCEND_OPP_PATH", os.path.abspath("opp"))
    os.mkdir("in")
    np.save("in/a.npy", normal(4, 32))
    return command


def refused(command, line):
    before = files()
    status, _, errors = command(line)
    assert status == 2 and files() == before
    return errors


@pytest.mark.parametrize("read", ["net.onnx", "net.data", "x.npz", *OTHERS])
def test_no_file_that_is_read_is_written_over(command, read):
    line = f"run {MODEL} --records tuned.jsonl --inputs x.npz -o {read}"
    assert "would replace an input" in refused(command, line)


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    "writer",
    ["compile -o", "compile --emit onnx -o", "compare --fix -o", "profile --html", "tune -o"],
)
def test_each_command_refuses_the_weights_before_it_compiles(command, monkeypatch, writer, link):
    link("net.data", "alias")
    monkeypatch.setattr("tvm_ascend.frontend.OnnxModel.to_relax", None)
    errors = refused(command, f"{writer} alias net.onnx --shape x:4,32")
    assert "Writing 'alias' would replace an input, 'net.data'" in errors


def test_a_replaced_file_keeps_its_mode(command):
    pto = "compile net.onnx --shape x:4,32 --emit pto -o pto"
    assert command(pto)[0] == 0
    Path("out.npz").touch()
    modes = {"out.npz": 0o600, "pto": 0o700, "pto/weights.bin": 0o440}
    for name, mode in modes.items():
        os.chmod(name, mode)
    assert command("run net.onnx --inputs x.npz -o out.npz")[0] == command(pto)[0] == 0
    assert {name: stat.S_IMODE(os.stat(name).st_mode) for name in modes} == modes
    assert os.path.getsize("out.npz")


def test_a_job_is_refused_once_any_file_that_decides_it_has_changed(command):
    line = f"run {MODEL} --records tuned.jsonl --inputs in -o out"
    assert command(line)[0] == 0
    for path in map(Path, ("net.data", *OTHERS)):
        content = path.read_bytes()
        path.write_bytes(content[::-1] if path.suffix == ".data" else content + b"\n")
        assert f"differs in: {path.name}." in refused(command, line)
        path.write_bytes(content)
    assert "1 were done" in command(line)[1]


def test_an_input_that_is_moved_into_place_is_run_again(command):
    np.save("older.npy", x := normal(4, 32, seed=5))
    assert command("run net.onnx --inputs in -o out")[0] == 0
    os.utime("out/a.npz", ns=(0, os.stat("in/a.npy").st_ctime_ns))
    os.utime("older.npy", (0, 0))
    os.replace("older.npy", "in/a.npy")
    assert command("run net.onnx --inputs in -o out")[0] == 0
    assert_matches(dict(np.load("out/a.npz")), mixed(), {"x": x})


@pytest.mark.parametrize(("age", "ran"), [(-60, 0), (60, 1)])
def test_a_job_of_version_1_goes_on_but_for_results_older_than_the_weights(command, age, ran):
    os.mkdir("out")
    options = [("pass_summary", None), ("path", None), ("precision", "origin"), ("soc", "910b2")]
    model = hashlib.sha256(Path("net.onnx").read_bytes()).hexdigest()
    job = {"version": 1, "inputs": os.path.realpath("in"), "model": model, "options": repr(options)}
    Path("out/tvm-ascend-job.json").write_text(json.dumps(job))
    Path("out/a.npz").touch()
    made = os.stat("out/a.npz").st_mtime
    os.utime("net.data", (made, made + age))
    os.utime("out/a.npz", (made, made + 30))
    assert json.loads(command("run net.onnx --inputs in -o out --json")[1])["ran"] == ran
    assert "net.data" in dict(json.loads(Path("out/tvm-ascend-job.json").read_text())["files"])


def test_a_folder_takes_suffixes_in_any_case_and_says_what_it_skips(command):
    Path("in/B.NPY").write_bytes(Path("in/a.npy").read_bytes())
    Path("in/._a.npy").touch(), Path("in/cat.jpg").touch(), os.mkdir("in/more.npz")
    os.rename("mine.py", "MINE.PY")
    status, printed, errors = command("run net.onnx --plugin MINE.PY --inputs in -o out --json")
    assert status == 0 and "._a.npy, cat.jpg, more.npz" in errors
    assert json.loads(printed)["skipped"] == ["._a.npy", "cat.jpg", "more.npz"]
    assert_matches(dict(np.load("out/B.npz")), mixed(), {"x": np.load("in/a.npy")})


def npy(header):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + bytes(512)


def header_of(shape="(4, 32)", descr="'<f4'"):
    return f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"


@pytest.mark.parametrize("name", ["bad.npy", "bad.npz"])
@pytest.mark.parametrize(
    ("header", "message"),
    [
        (header_of()[:-3], "is damaged"),
        (header_of(descr="'<f4"), "is damaged"),
        (header_of(descr="()"), "is damaged"),
        (header_of(shape=f"({10**30},)"), "is damaged"),
        (header_of(shape="(True,)"), "is damaged"),
        ("{[]: 0}", "is damaged"),
        (header_of(shape=(1,) * 70), "has 70 dimensions"),
    ],
    ids=range(7),
)
def test_a_damaged_header_is_a_plain_error(command, name, header, message):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", npy(header))
    Path(name).write_bytes(npy(header) if name.endswith("y") else packed.getvalue())
    errors = refused(command, f"run net.onnx --inputs {name}")
    assert name in errors and message in errors


ONES = [1] * 70


def graph_of(node, shape, **weights):
    x, y = (helper.make_tensor_value_info(n, 1, s) for n, s in (("x", shape), ("y", None)))
    tensors = [helper.make_tensor(name, *tensor) for name, tensor in weights.items()]
    graph = helper.make_graph([helper.make_node(node, ["x", *weights], ["y"])], "g", [x], [y])
    graph.initializer.extend(tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


@pytest.mark.parametrize("word", ["run", "check", "compile"])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (graph_of("Relu", ONES), ""),
        (graph_of("Relu", None), f"--shape x:{','.join('1' * 70)}"),
        (graph_of("Relu", None), "--inputs deep.pb"),
        (graph_of("Add", [1], w=(TensorProto.FLOAT, ONES, [1])), ""),
        (graph_of("Reshape", [1], w=(TensorProto.INT64, [70], ONES)), ""),
        (graph_of("Expand", [1], w=(TensorProto.INT64, [70], ONES)), ""),
        (graph_of("Unsqueeze", [1], w=(TensorProto.INT64, [69], range(69))), ""),
    ],
    ids=["input", "shape", "file", "weight", "Reshape", "Expand", "Unsqueeze"],
)
def test_a_rank_of_70_is_a_plain_error(command, word, model, options):
    onnx.save(model, "deep.onnx")
    onnx.save_tensor(helper.make_tensor("x", TensorProto.FLOAT, ONES, [1]), "deep.pb")
    status, *printed = command(f"{word} deep.onnx {options}")
    assert status in (1, 2) and "has 70 dimensions" in " ".join("".join(printed).split())


@pytest.mark.parametrize("path", [None, 3, "a\0b"])
def test_a_saved_model_is_named_by_a_path(path):
    with pytest.raises(AscendError, match="named by its path"):
        tvm_ascend.load(path)
