"""PyTorch's models, through its own ONNX exporter. Only the submodules import torch."""

import importlib.util
import os
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import map_bytes
from tvm_ascend.frontend.exported import Exported
from tvm_ascend.frontend.reading import refuse_lfs_pointer

_SUFFIXES = (".pt2", ".pt", ".pth", ".ckpt")
_ZIP = b"PK\x03\x04"
_SAVE = 'torch.export.save(torch.export.export(model.eval(), (x,)), "model.pt2")'


def require_pytorch(purpose: str) -> None:
    if missing := [name for name in ("torch", "onnxscript") if not importlib.util.find_spec(name)]:
        raise AscendError(
            f"{purpose} needs {' and '.join(missing)}. "
            "Install the extra with: pip install 'tvm-ascend[torch]'"
        )


def is_model(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(
        model, torch.nn.Module | torch.jit.ScriptFunction | torch.export.ExportedProgram
    )


def holds_tensors(value: Any) -> bool:
    """Whether it is an example of a module's inputs, and not their sizes."""
    torch = sys.modules["torch"]
    leaves = torch.utils._pytree.tree_leaves(value)
    return any(torch.is_tensor(leaf) or isinstance(leaf, np.ndarray) for leaf in leaves)


def export(
    model: Any, inputs: Any = None, kwargs: Any = None, dynamic_shapes: Any = None
) -> Exported:
    """Of an `ExportedProgram`, or of a module with examples of its inputs."""
    require_pytorch("Compiling a PyTorch model")
    from tvm_ascend.frontend.pytorch import modules

    return modules.export(model, inputs, kwargs, dynamic_shapes)


def is_file(path: str | os.PathLike[str]) -> bool:
    """All that PyTorch saves is a zip archive, and no ONNX file begins as one does."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    if Path(path).suffix.lower() in _SUFFIXES:
        return True
    with open(path, "rb") as file:
        return file.read(len(_ZIP)) == _ZIP and _members(path) != []


def _members(path: str | os.PathLike[str]) -> list[str]:
    """The names of those that tell PyTorch's archives from others, and from one another."""
    telling = ("archive_format", "constants.pkl", "data.pkl")
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return []
    return [name for name in telling if name in names]


def read_file(path: str | os.PathLike[str]) -> Exported:
    """Of what `torch.export.save` wrote. As `torch.export.load` does, it may run pickled code."""
    name, members = repr(os.fspath(path)), _members(path)
    refuse_lfs_pointer(map_bytes(path, "the model", sys.maxsize), name)
    if members[:1] == ["constants.pkl"]:
        raise AscendError(
            f"{name} is a TorchScript module, which does not say what its inputs are. In Python, "
            "tvm_ascend.compile(torch.jit.load(path), example_inputs=(x,)) takes it. For a .pt2 "
            f"file, export the original module: {_SAVE}"
        )
    if members[:1] == ["data.pkl"] or not (members or Path(path).suffix.lower() == ".pt2"):
        raise AscendError(
            f"{name} is not an exported program. What torch.save writes holds weights or Python "
            f"objects, and no graph. Load the model in Python, and write a .pt2 file: {_SAVE}"
        )
    if not members:
        raise AscendError(f"{name} is not a file of torch.export.save, or is truncated.")
    require_pytorch(f"Reading {name}")
    from tvm_ascend.frontend.pytorch import programs

    return programs.to_onnx(programs.load(path))
