"""The files that `--emit onnx` writes, and whose fault it is when it writes none."""

from pathlib import Path

import onnx

from op_strategies.prototype.onnx_form import renamed
from op_strategies.prototype.traits import Facts
from tests.small_models import dense, normal, parse
from tests.tvm_ascend.emit.onnx.models import (
    assert_same,
    emit,
    status_of,
)
from tvm_ascend.emit.onnx import output as onnx_output


def test_large_weights_go_to_a_file_beside_the_model(monkeypatch, capsys):
    monkeypatch.setattr(onnx_output, "MAX_FILE_BYTES", 4000)
    emitted = emit(model := dense(width=300))
    assert Path("out.onnx").stat().st_size < 4000 < Path("out.onnx.data").stat().st_size
    assert "out.onnx.data" in capsys.readouterr().err
    onnx.checker.check_model("out.onnx", full_check=True)
    assert_same(emitted, model, {"input.1": normal(4, 32)})


def test_external_data_never_replaces_the_models_own(monkeypatch, capsys):
    monkeypatch.setattr(onnx_output, "MAX_FILE_BYTES", 4000)
    onnx.save(dense(width=300), "net.onnx", save_as_external_data=True, location="out.onnx.data")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert status_of(None) == 2 and "would replace an input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_invalid_file_of_our_making_is_our_fault(monkeypatch, capsys):
    def wrong(op_type):
        return Facts(onnx_form=renamed("Transpose") if op_type == "Relu" else None)

    monkeypatch.setattr("relay_passes.onnx.export.facts_of_type", wrong)
    assert status_of(dense()) == 70
    errors = capsys.readouterr().err
    assert "ShapeInferenceError" in errors and "opset" not in errors
    assert not Path("out.onnx").exists()


def test_an_invalid_model_is_the_users(capsys):
    model = parse("g (float[2, 4] x) => (float[2, 4] y) { y = Add (x, w) }", w=normal(3))
    assert status_of(model) == 2 and "not valid ONNX" in capsys.readouterr().err
