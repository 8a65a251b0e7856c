"""Reads an ONNX file, and refuses one that is damaged, too old, too new or too large."""

import functools
from collections.abc import Mapping
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import GIB, map_bytes
from relay_passes.onnx.schemas import schema_of
from tvm_ascend.frontend.graph import MAX_DEPTH, Function, FunctionKey, Graph
from tvm_ascend.frontend.walk import NEWEST_OPSET, OLDEST_OPSET
from tvm_ascend.frontend.wire import parse_without_weights

MAX_NODES = 1_000_000  # with every call of a local function written out
MAX_PROTOBUF_BYTES = 2 * GIB
_LFS_POINTER = b"version https://git-lfs"


def refuse_lfs_pointer(data: memoryview, name: str) -> None:
    if data[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise AscendError(f"{name} is a Git LFS pointer, not the model. Run `git lfs pull`.")


def parse_model(path: Path) -> tuple[onnx.ModelProto, dict[int, memoryview]]:
    """The model, and apart from it the `raw_data` of its large initializers, by position."""
    name = repr(str(path))
    if not path.is_file():
        raise AscendError(f"{name} is not a file." if path.exists() else f"{name} does not exist.")
    data = map_bytes(path, "the model", MAX_PROTOBUF_BYTES)
    refuse_lfs_pointer(data, name)
    try:
        proto, weights = parse_without_weights(data)
    except DecodeError as error:
        raise AscendError(
            f"{name} is not an ONNX model, or is truncated, or nests subgraphs far more than "
            f"{MAX_DEPTH} deep."
        ) from error
    if not proto.HasField("graph"):
        raise AscendError(f"{name} is not an ONNX model: it has no graph.")
    return proto, weights


def check_header(proto: onnx.ModelProto, opsets: Mapping[str, int]) -> None:
    if not proto.graph.output:
        raise AscendError("The model has no outputs.")
    if not opsets:
        raise AscendError("The model names no opset. Its file may be truncated.")
    if (opset := opsets.get("", NEWEST_OPSET)) > NEWEST_OPSET:
        raise AscendError(
            f"The model uses opset {opset}, and the installed onnx package knows opsets up to "
            f"{NEWEST_OPSET}. Upgrade it, or export for an older opset."
        )
    stale = (
        node.op_type
        for node in proto.graph.node
        if not node.domain and _changed_by_oldest(node.op_type, opset)
    )
    if opset < OLDEST_OPSET and (op_type := next(stale, None)):
        raise AscendError(
            f"The model uses {op_type} of opset {opset}, and the oldest supported is "
            f"{OLDEST_OPSET}. Convert it with onnx.version_converter."
        )


def _changed_by_oldest(op_type: str, opset: int) -> bool:
    oldest = schema_of(op_type, OLDEST_OPSET)
    return oldest is not None and oldest.since_version > opset


def check_extent(graph: Graph, functions: Mapping[FunctionKey, Function]) -> None:
    """Refuse a model that is too deep or too large once its functions are written out."""

    @functools.cache
    def count_nodes(graph: Graph, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise AscendError(
                f"The model nests functions and subgraphs more than {MAX_DEPTH} deep, or a "
                "function calls itself."
            )
        count = len(graph.nodes)
        for node in graph.nodes:
            called = [functions[node.key].body] if node.key in functions else []
            count += sum(count_nodes(body, depth + 1) for body in (*node.subgraphs, *called))
        if count > MAX_NODES:
            raise AscendError(f"The model has more than {MAX_NODES:,} nodes.")
        return count

    count_nodes(graph, 0)
    count_nodes.cache_clear()  # it is in a cycle, and would hold the weights until a collection
