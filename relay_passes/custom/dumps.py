"""DUMP_GE_GRAPH: the graph before and after each stage of custom passes, as ONNX text."""

import os
import re
import tempfile
from pathlib import Path

import onnx
import tvm
from tvm.ir.instrument import pass_instrument
from tvm.ir.transform import PassInfo

from op_strategies.base.errors import AscendError
from relay_passes.custom.from_relax import entry_of, read_module
from relay_passes.custom.stages import Stage
from relay_passes.onnx.export import picture_model

# The vendor's names for the points before and after each stage.
_POINTS = {
    Stage.BEFORE_INFER_SHAPE.value: ("PreRunBegin", "RunCustomPassBeforeInfershape"),
    Stage.AFTER_INFER_SHAPE.value: (
        "PrepareAfterInferFormatAndShape",
        "RunCustomPass_AfterInferShape",
    ),
    Stage.AFTER_BUILTIN_FUSION.value: (
        "OptimizeOriginalGraph_FeGraphFusionAfter",
        "RunCustomPassAfterBuiltinFusionPass",
    ),
}


def dump_level() -> int:
    """1: everything; 2: no weights; 3: nodes and edges only; 0: no dumps."""
    level = os.environ.get("DUMP_GE_GRAPH", "").strip() or "0"
    if level not in ("0", "1", "2", "3"):
        raise AscendError(f"DUMP_GE_GRAPH is {level!r}. Set it to 1, 2 or 3, or leave it unset.")
    return int(level)


@pass_instrument
class GraphDumps:
    """Writes into the current folder, and numbers on from the dumps that are already there."""

    def __init__(self, level: int) -> None:
        self._level = level

    def run_before_pass(self, mod: tvm.IRModule, info: PassInfo) -> None:
        if info.name in _POINTS:
            _dump(mod, _POINTS[info.name][0], self._level)

    def run_after_pass(self, mod: tvm.IRModule, info: PassInfo) -> None:
        if info.name in _POINTS:
            _dump(mod, _POINTS[info.name][1], self._level)


def _dump(mod: tvm.IRModule, point: str, level: int) -> None:
    model = picture_model(read_module(mod, entry_of(mod)), weights=level == 1, details=level < 3)
    try:
        with tempfile.TemporaryDirectory(prefix=".ge_onnx", dir=".") as folder:
            partial = Path(folder, "graph")
            onnx.save_model(model, partial, "textproto")
            found = (re.match(r"ge_onnx_(\d+)_", name) for name in os.listdir())
            number = max((int(match[1]) + 1 for match in found if match), default=0)
            partial.rename(f"ge_onnx_{number:05}_{point}.pbtxt")
    except OSError as error:
        raise AscendError(f"DUMP_GE_GRAPH cannot write to the current folder: {error}") from error
