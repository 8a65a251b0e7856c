"""DUMP_GE_GRAPH: the graph before and after each stage of custom passes, as ONNX text."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx

from op_strategies.base import debug
from op_strategies.base.errors import AscendError
from relay_passes.custom.graph import Graph
from relay_passes.custom.stages import Stage
from relay_passes.ir.module import ModuleGraph
from relay_passes.onnx.export import picture_model

# The vendor's names for the points before and after each stage.
_POINTS = {
    Stage.BEFORE_INFER_SHAPE: ("PreRunBegin", "RunCustomPassBeforeInfershape"),
    Stage.AFTER_INFER_SHAPE: (
        "PrepareAfterInferFormatAndShape",
        "RunCustomPass_AfterInferShape",
    ),
    Stage.AFTER_BUILTIN_FUSION: (
        "OptimizeOriginalGraph_FeGraphFusionAfter",
        "RunCustomPassAfterBuiltinFusionPass",
    ),
}


@contextlib.contextmanager
def dumping(graph: ModuleGraph, stage: Stage) -> Iterator[None]:
    """Into the current folder, numbered on from the dumps that are already there."""
    _dump(graph, _POINTS[stage][0])
    yield
    _dump(graph, _POINTS[stage][1])


def _dump(graph: ModuleGraph, point: str) -> None:
    if not (level := debug.level("DUMP_GE_GRAPH")):
        return
    model = picture_model(Graph._of(graph.copy()), weights=level == 1, details=level < 3)
    try:
        with tempfile.TemporaryDirectory(prefix=".ge_onnx", dir=".") as folder:
            partial = Path(folder, "graph")
            onnx.save_model(model, partial, "textproto")
            found = (re.match(r"ge_onnx_(\d+)_", name) for name in os.listdir())
            number = max((int(match[1]) + 1 for match in found if match), default=0)
            partial.rename(f"ge_onnx_{number:05}_{point}.pbtxt")
    except OSError as error:
        raise AscendError(f"DUMP_GE_GRAPH cannot write to the current folder: {error}") from error
