"""The graph file: JSON that a small C library can write too.

    file      {format, version, name, steps: [step], outputs: {name: result}}
    step      {input: name, shape, dtype} | {constant: name, value: array}
              | {op, name, inputs: {port: argument | [argument] | null}, attrs, defaults}
    argument  result | array | number
    result    {step, output}
    array     {dtype, shape, data: its little-endian bytes in base64}

`attrs` has the attributes that differ from their defaults, and `defaults` the others. A user's
operator is "custom.Type". Infinity and NaN are spelled as Python's json module spells them.
"""

import base64
import dataclasses
import json
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError, reworded
from op_strategies.base.reading import GIB, as_text, check_version
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype.spellings import dtype_named
from tvm_ascend.es.steps import Call, Constant, Input, Result, Statement

FORMAT, VERSION = "tvm-ascend graph", 1
MAX_BYTES = 8 * GIB


def is_graph_file(path: str | os.PathLike[str]) -> bool:
    """No ONNX file begins as a JSON object does."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return as_text(file.read(256)).lstrip().startswith("{")


def encode(name: str, steps: Sequence[Statement], outputs: Mapping[str, Result]) -> str:
    as_json = json.JSONEncoder(default=fields_of).encode
    lines = ",\n".join(map(as_json, steps))
    head = as_json({"format": FORMAT, "version": VERSION, "name": name})[:-1]
    return f'{head}, "steps": [\n{lines}\n], "outputs": {as_json(outputs)}}}\n'


def fields_of(value: Any) -> dict[str, Any]:
    if isinstance(value, np.ndarray):
        data = base64.b64encode(value.tobytes()).decode()
        return {"dtype": value.dtype.name, "shape": value.shape, "data": data}
    return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}


def decode(data: bytes) -> tuple[str, tuple[Statement, ...], dict[str, Result]]:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise AscendError(f"it is not a graph file, or is cut short: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise AscendError("it is neither a graph file nor a binary ONNX file.")
    check_version("it", document.get("version"), VERSION)
    steps = []
    for number, fields in enumerate(field(document, "steps", list)):
        try:
            steps.append(_decode_step(fields))
        except (AscendError, ValueError, RecursionError) as error:
            raise reworded(error, f"step {number}: {error}") from None
    outputs = {name: _result(item) for name, item in field(document, "outputs", dict).items()}
    return field(document, "name", str), tuple(steps), outputs


def field(fields: Any, name: str, kind: type) -> Any:
    if not (isinstance(fields, dict) and isinstance(fields.get(name), kind)):
        raise AscendError(f"{name!r} is missing, or is not a {kind.__name__}.")
    return fields[name]


def _decode_step(fields: Any) -> Statement:
    if isinstance(fields, dict) and "input" in fields:
        dtype = dtype_named(field(fields, "dtype", str))
        return Input(field(fields, "input", str), _shape(fields), dtype)
    if isinstance(fields, dict) and "constant" in fields:
        return Constant(field(fields, "constant", str), _array(fields.get("value")))
    inputs, attrs, defaults = (field(fields, key, dict) for key in ("inputs", "attrs", "defaults"))
    return Call(
        op=field(fields, "op", str),
        inputs={port: _argument(item) for port, item in inputs.items()},
        attrs={name: attribute(item) for name, item in attrs.items()},
        defaults={name: attribute(item) for name, item in defaults.items()},
        name=field(fields, "name", str),
    )


def _argument(item: Any, in_list: bool = False) -> Any:
    if isinstance(item, list) and not in_list:
        return [_argument(part, in_list=True) for part in item]
    if item is None or isinstance(item, int | float):
        return item
    return _array(item) if isinstance(item, dict) and "data" in item else _result(item)


def attribute(item: Any) -> Any:
    if isinstance(item, list):
        return tuple(map(attribute, item))
    return _array(item) if isinstance(item, dict) else item


def _result(fields: Any) -> Result:
    return Result(field(fields, "step", int), field(fields, "output", int))


def _shape(fields: Any) -> tuple[int, ...]:
    shape = tuple(field(fields, "shape", list))
    if not all(type(size) is int and 0 <= size < 2**63 for size in shape):
        raise AscendError(f"{list(shape)} is not a shape.")
    return shape


def _array(fields: Any) -> np.ndarray:
    dtype, shape = numpy_dtype(dtype_named(field(fields, "dtype", str))), _shape(fields)
    data = base64.b64decode(field(fields, "data", str), validate=True)
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise AscendError(f"{len(data)} bytes do not make an array {dtype.name}{list(shape)}.")
    return np.frombuffer(data, dtype).reshape(shape)
