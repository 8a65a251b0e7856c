"""Parses an ONNX model but for its large weights, which protobuf would copy twice."""

from typing import Any

import onnx

from tvm_ascend.frontend.weights import DTYPES, dtype_name

_VARINT, _LENGTH_DELIMITED = 0, 2
_MIN_FIELD_BYTES = 1024  # on average; protobuf is the quicker way through smaller fields


def parse_without_weights(data: memoryview) -> tuple[onnx.ModelProto, dict[int, memoryview]]:
    """The model, and the `raw_data` that its initializers are left without, by their position."""
    rest, graphs = _split(data, onnx.ModelProto.GRAPH_FIELD_NUMBER)
    model, weights = onnx.ModelProto.FromString(rest), {}
    for graph in graphs:
        rest, tensors = _split(graph, onnx.GraphProto.INITIALIZER_FIELD_NUMBER)
        model.graph.MergeFromString(rest)
        for whole in tensors:
            rest, raw = _split(whole, onnx.TensorProto.RAW_DATA_FIELD_NUMBER)
            (tensor := model.graph.initializer.add()).MergeFromString(rest)
            if raw and dtype_name(tensor.data_type) in DTYPES:
                weights[len(model.graph.initializer) - 1] = raw[-1]
            elif raw:
                tensor.raw_data = bytes(raw[-1])
    return model, weights


def _split(message: memoryview, number: int) -> tuple[Any, list[memoryview]]:
    """The message without its field `number`, and that field's values.

    One that is damaged, or consists of small fields, stays whole for protobuf to judge.
    """
    rest, values, start = [], [], 0
    for _ in range(len(message) // _MIN_FIELD_BYTES):
        tag, after_tag = _varint(message, start)
        length, payload = _varint(message, after_tag)
        end = payload + length if tag & 7 == _LENGTH_DELIMITED else payload
        if tag & 7 not in (_VARINT, _LENGTH_DELIMITED) or end > len(message):
            break
        if tag == number << 3 | _LENGTH_DELIMITED:
            values.append(message[payload:end])
        else:
            rest.append(message[start:end])
        if (start := end) == len(message):
            return b"".join(rest), values
    return message, []


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    """The number and its end, which lies past the message's if it has none."""
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    return 0, len(message) + 1
