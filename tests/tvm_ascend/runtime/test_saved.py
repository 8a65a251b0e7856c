import os
import struct

import numpy as np
import pytest
import tvm
from tvm.contrib import graph_executor

import tvm_ascend
from tests.small_models import assert_matches, dense, in_new_process, mixed, normal
from tvm_ascend import AscendError

X = {"x": normal(4, 32)}


@pytest.fixture(scope="module")
def original():
    return tvm_ascend.compile(mixed())


@pytest.fixture(scope="module")
def path(original, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "net.so"
    original.save(path)
    return path


def test_a_new_process_gives_the_same_bits_through_tvm_alone_and_through_load(original, path):
    np.save(path.with_name("x.npy"), X["x"])
    printed = in_new_process(
        "import numpy, tvm\n"
        f"x = numpy.load({str(path.with_name('x.npy'))!r})\n"
        f"executor = tvm.runtime.load_module({str(path)!r})['default'](tvm.cpu())\n"
        "executor['set_input']('x', tvm.runtime.tensor(x))\n"
        "executor['run']()\n"
        "print(executor['get_output'](0).numpy().tobytes().hex())\n"
        "import tvm_ascend\n"
        f"model = tvm_ascend.load({str(path)!r})\n"
        "print(model.run({'x': x})['y'].tobytes().hex(), model.profile().latency_us)"
    )
    bits = original.run(X)["y"].tobytes().hex()
    assert printed.split() == [bits, bits, str(original.profile().latency_us)]


def test_a_path_that_is_written_again_loads_the_new_model(path, tmp_path):
    first = tvm_ascend.load(path)
    first.save(tmp_path / "net.so")
    again = tvm_ascend.load(tmp_path / "net.so")
    tvm_ascend.compile(dense()).save(tmp_path / "net.so")
    inputs = {"input.1": X["x"]}
    assert_matches(tvm_ascend.load(tmp_path / "net.so").run(inputs), dense(), inputs)
    assert_matches(again.run(X), mixed(), X)
    assert os.listdir(tmp_path) == ["net.so"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:1000] + data[2000:], "truncated or damaged"),
        (lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:], "checksum"),
        (lambda data: data[:-20] + struct.pack("<I", 3) + data[-16:], "format version 3"),
        (lambda data: dense().SerializeToString(), "not a saved model"),
    ],
)
def test_a_spoilt_file_is_refused_with_the_cause(path, tmp_path, spoil, message):
    (tmp_path / "bad.so").write_bytes(spoil(path.read_bytes()))
    with pytest.raises(AscendError, match=rf"bad\.so.*{message}"):
        tvm_ascend.load(tmp_path / "bad.so")


def test_tvms_own_loader_refuses_a_newer_version_too(path, tmp_path):
    data = bytearray(path.read_bytes())
    version = data.index(b"ascend.model") + len("ascend.model") + 8  # after the module's length
    data[version : version + 8] = struct.pack("<Q", 7)
    (tmp_path / "newer.so").write_bytes(data)
    with pytest.raises(AscendError, match="format version 7"):
        tvm.runtime.load_module(str(tmp_path / "newer.so"))


def test_bad_paths_are_refused_with_the_cause(original, tmp_path):
    with pytest.raises(AscendError, match=r"absent\.so.*No such file"):
        tvm_ascend.load(tmp_path / "absent.so")
    with pytest.raises(AscendError, match="not a file"):
        tvm_ascend.load(tmp_path)
    with pytest.raises(AscendError, match="there is no folder"):
        original.save(tmp_path / "absent" / "net.so")


def test_a_failed_save_leaves_the_earlier_file(original, tmp_path, monkeypatch):
    (tmp_path / "net.so").write_text("earlier")
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(AscendError, match=r"Cannot write .*net\.so"):
        original.save(tmp_path / "net.so")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_saved_variants_run_and_other_shapes_are_refused(tmp_path):
    source = mixed("batch")
    model = tvm_ascend.compile(source)
    with pytest.raises(AscendError, match=r"Nothing is compiled yet\. Input 'x' has a free"):
        model.save(tmp_path / "net.so")
    samples = [{"x": normal(rows, 32)} for rows in (2, 5, 3)]
    for inputs in samples:
        model.compile_for(inputs)
    model.save(tmp_path / "net.so")
    loaded = tvm_ascend.load(tmp_path / "net.so")
    library = tvm.runtime.load_module(str(tmp_path / "net.so"))
    executor = graph_executor.GraphModule(library["default"](tvm.cpu()))
    for inputs in samples:
        assert_matches(loaded.run(inputs), source, inputs)
        executor.run(**inputs)
        assert_matches(
            {n: executor.get_output(n).numpy() for n in ("y", "cosines")}, source, inputs
        )
    with pytest.raises(AscendError, match=r"(?s)not compiled for 'x' \(4, 32\).*'x' \(5, 32\)"):
        loaded.run(X)
    with pytest.raises(AscendError, match=r"'x'.*float32\[4, 32\].*float32\[5, 32\]"):
        executor.run(**X)


def test_variants_share_their_weights(tmp_path):
    model, weight_bytes = tvm_ascend.compile(dense("batch", width=4096)), 32 * 4096 * 4
    for rows in (32, 48, 64):
        model.compile_for({"input.1": normal(rows, 32)})
    model.save(tmp_path / "net.so")
    assert weight_bytes < (tmp_path / "net.so").stat().st_size < 2 * weight_bytes
