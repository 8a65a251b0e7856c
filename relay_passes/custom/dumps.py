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
from relay_passes.custom.stages import Stage, vendors_view
from relay_passes.ir.module import ModuleGraph
from relay_passes.onnx.export import picture_model

_KINDS = ("onnx", "proto", "readable")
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
    Stage.AFTER_ORIGIN_GRAPH_OPTIMIZE: (
        "PreRunAfterOptimizeOriginalGraph",
        "RunCustomPassAfterOriginGraphOptimize",
    ),
}


@contextlib.contextmanager
def dumping(
    graph: ModuleGraph, stage: Stage, *, is_last: bool, is_cann: bool = False
) -> Iterator[None]:
    """With `is_cann` the nodes are as the vendor's passes see them."""
    before, after = _POINTS[stage]
    _dump(graph, before, stage, is_cann, "4" * (stage is Stage.BEFORE_INFER_SHAPE))
    yield
    _dump(graph, after, stage, is_cann, "3" * is_last)


def _dump(graph: ModuleGraph, point: str, stage: Stage, is_cann: bool, own_level: str) -> None:
    if not (level := debug.level("DUMP_GE_GRAPH")) or not _is_chosen(point, own_level):
        return
    view = vendors_view(graph, stage) if is_cann else Graph._of(graph.copy())
    _write(picture_model(view, weights=level == 1, details=level < 3), point)


def _is_chosen(point: str, own_level: str) -> bool:
    """DUMP_GRAPH_LEVEL: 1 and 2 are all, 3 the last, 4 the first; else parts of names, as a|b."""
    given = os.environ.get("DUMP_GRAPH_LEVEL", "").strip() or "2"
    if not given.isdecimal():
        return any(part and part in point for part in given.split("|"))
    if given not in ("1", "2", "3", "4"):
        raise AscendError(f"DUMP_GRAPH_LEVEL is {given}. Set it to 1, 2, 3 or 4, or to names: a|b.")
    return given in ("1", "2", own_level)


def dump_to_file(graph: Graph, kind: int, suffix: str) -> None:
    """On a user's request. `kind` is the vendor's DumpFormat."""
    _write(_picture(graph), suffix or graph.name, _KINDS[kind])


def dump_text(graph: Graph, kind: int) -> str:
    model = _picture(graph)
    return str(model) if _KINDS[kind] == "onnx" else onnx.printer.to_text(model)


def _picture(graph: Graph) -> onnx.ModelProto:
    if None in graph.outputs:
        raise AscendError(f"An output of the graph {graph.name!r} is unconnected.")
    return picture_model(graph, weights=False, details=True)


def _write(model: onnx.ModelProto, point: str, kind: str = "onnx") -> None:
    """Numbered on from the dumps that are already there. Other kinds than ONNX are for reading."""
    given = os.environ.get("DUMP_GRAPH_PATH")
    folder = Path(given, f"pid_{os.getpid()}_deviceid_0") if given else Path()
    point = re.sub(r"[^\w.-]", "_", point)[:100]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".ge_onnx", dir=folder) as drafts:
            partial = Path(drafts, "graph")
            if kind == "onnx":
                onnx.save_model(model, partial, "textproto")
            else:
                partial.write_text(onnx.printer.to_text(model), "utf-8")
            found = (re.match(rf"ge_{kind}_(\d+)_", name) for name in os.listdir(folder))
            number = max((int(match[1]) + 1 for match in found if match), default=0)
            end = "pbtxt" if kind == "onnx" else "txt"
            partial.rename(folder / f"ge_{kind}_{number:05}_{point}.{end}")
    except OSError as error:
        place = repr(given) if given else "the current folder"
        raise AscendError(f"DUMP_GE_GRAPH cannot write to {place}: {error}") from error
