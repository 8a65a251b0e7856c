"""The commands on PyTorch's files."""

import dataclasses
import json
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils import _pytree as pytree

import tvm_ascend
from tests.tvm_ascend.cli.conftest import command  # noqa: F401
from tests.tvm_ascend.pytorch.networks import Calls, assert_close, assert_on_the_cube
from tvm_ascend.frontend import onnx_file

# ruff: noqa: F811


@pytest.fixture
def module(command):
    """As net.pt2, with a free batch."""
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 16)).eval()
    batch = torch.export.Dim("batch", max=8)
    torch.export.save(
        torch.export.export(module, (torch.ones(2, 32),), {}, dynamic_shapes=[{0: batch}]),
        "net.pt2",
    )
    np.savez("in.npz", input=np.load("x.npz")["x"])
    return module


def test_every_command_takes_a_pt2_file(command, module):
    for line in (
        "check net.pt2 --dim input_dim0=4",
        "run net.pt2 --inputs in.npz -o out.npz",
        "compile net.pt2 --shape input:1~8,32",
        "compile net.pt2 --input_shape input:4,32 --emit onnx",
        "compare net.pt2 --inputs in.npz --precision fp16",
        "tune net.pt2 --shape input:4,32 --precision fp16",
        "quantize net.pt2 --inputs in.npz",
        "profile net.pt2 --shape input:4,32 --precision fp16 --json",
    ):
        status, printed, errors = command(line)
        assert (status, errors) == (0, ""), line
    assert {"0", "1", "2"} <= {node for k in json.loads(printed)["kernels"] for node in k["nodes"]}
    inputs = dict(np.load("in.npz"))
    expected = module(torch.from_numpy(inputs["input"]))
    assert_close(np.load("out.npz")["output"], expected, 1e-5)
    for model in (
        tvm_ascend.load("net.so"),
        *map(tvm_ascend.compile, ("net.pt2", "net.emitted.onnx")),
    ):
        assert_close(model.run(inputs)["output"], expected, 1e-5)
        assert_on_the_cube(model.profile(), ["0", "2"])
    assert "at most 8" in command("run net.pt2 --input_shape input:9,32")[2]
    assert "would replace an input" in command("compile net.pt2 --inputs in.npz -o net.pt2")[2]


def test_weights_beyond_protobufs_limit_are_compared_too(command, module, monkeypatch):
    monkeypatch.setattr(onnx_file, "MAX_PROTOBUF_BYTES", 4096)
    status, printed, _ = command("compare net.pt2 --inputs in.npz")
    assert status == 0 and "within the tolerance" in printed


def test_a_file_needs_none_of_the_classes_that_it_was_saved_with(tmp_path):
    @dataclasses.dataclass
    class Output:
        loss: torch.Tensor | None
        logits: torch.Tensor

    torch.export.register_dataclass(Output, serialized_type_name="absent.Output")
    x, path = torch.randn(4), tmp_path / "net.pt2"
    torch.export.save(torch.export.export(Calls(lambda x: Output(None, -x)), (x,)), path)
    pytree._deregister_pytree_node(Output)
    assert_close(tvm_ascend.compile(path).run({"x": x})["logits"], -x, 0)


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_other_and_broken_files_are_explained(command, module, monkeypatch):
    torch.save(module.state_dict(), "weights.pth")
    torch.save(module.state_dict(), "old.pt", _use_new_zipfile_serialization=False)
    torch.jit.trace(module, torch.ones(2, 32)).save("traced.pt")
    Path("short.pt2").write_bytes(Path("net.pt2").read_bytes()[:999])
    with zipfile.ZipFile("net.pt2") as whole, zipfile.ZipFile("damaged.pt2", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, "{" if name.endswith("model.json") else whole.read(name))
    messages = {
        "weights.pth": "no graph.*torch.export.save",
        "old.pt": "no graph",
        "traced.pt": "TorchScript",
        "short.pt2": "truncated",
        "damaged.pt2": "cannot read 'damaged.pt2'",
        "absent.pt2": "does not exist",
    }
    for name, message in messages.items():
        status, printed, errors = command(f"run {name}")
        assert (status, printed) == (2, "") and re.match(f"Error: .*{message}", errors), errors
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "pip install 'tvm-ascend[torch]'" in command("check net.pt2")[2]
