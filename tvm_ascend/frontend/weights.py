"""ONNX's element types, and its tensors as Relax constants."""

import math
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_input
from op_strategies.platform.dtypes import itemsize, numpy_dtype
from op_strategies.prototype import constant
from op_strategies.prototype.placeholders import SAMPLE_SIZE, is_without_weights, placeholder
from tvm_ascend.prepare.sizes import UNHELD, UNHELD_BYTES
from tvm_ascend.runtime.host import host_bytes
from tvm_ascend.runtime.signature import check_rank

_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
DTYPES = frozenset({"bool", "float16", "bfloat16", "float32", "float64", *_INTEGERS})
_PACKED = ("int2", "uint2", "int4", "uint4")
_PACKED_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4e2m1": 4}
_RENAMED = {"float": "float32", "double": "float64"}


class Unsupported(AscendError):
    """The model is valid ONNX, and asks for something that is not implemented."""


@dataclass(frozen=True)
class Unreadable:
    """Stands for a tensor or attribute that cannot be used; an error only if a node needs it."""

    cause: str
    as_bytes: relax.Expr | None = None  # integers of 2 or 4 bits, which DequantizeLinear takes so


def dtype_name(code: int) -> str:
    known = code in TensorProto.DataType.values()
    name = TensorProto.DataType.Name(code).lower() if known else f"number {code}"
    return _RENAMED.get(name, name)


def supported_dtype(code: int) -> str:
    if (dtype := dtype_name(code)) not in DTYPES:
        raise Unsupported(f"The element type {dtype} is not supported.")
    return dtype


def check_size(what: str, shape: tuple[int, ...], dtype: str, device_bytes: int | None) -> None:
    check_rank(what, len(shape))
    nbytes = math.prod(shape) * itemsize(dtype)
    limits = {"the SoC": device_bytes, "this machine": host_bytes()}
    for owner, limit in ({UNHELD: UNHELD_BYTES} if is_without_weights() else limits).items():
        if limit is not None and nbytes > limit:
            raise AscendError(
                f"{what}, {dtype}{list(shape)}, needs {nbytes / 2**30:,.1f} GiB, and {owner} has "
                f"{limit / 2**30:,.1f} GiB of memory."
            )


def is_absent(proto: TensorProto) -> bool:
    """Whether `read_tensor` makes its values up."""
    return is_without_weights() and proto.data_location == TensorProto.EXTERNAL


def read_tensor(
    proto: TensorProto | onnx.SparseTensorProto,
    model_file: Path | None,
    raw: memoryview | None = None,
) -> relax.Expr | Unreadable:
    """External data lies beside `model_file`. `raw` stands in for the tensor's `raw_data`."""
    stored = proto.values if isinstance(proto, onnx.SparseTensorProto) else proto
    if model_file is not None:  # also for a tensor that is not read, as its file is the model's
        for entry in stored.external_data:
            if entry.key == "location":
                note_input(model_file.parent / os.fsdecode(entry.value))
    if (dtype := dtype_name(stored.data_type)) not in DTYPES:
        cause = f"The element type {dtype} is not supported."
        if dtype not in _PACKED or proto is not stored:
            return Unreadable(cause)
    try:
        if dtype in _PACKED:
            return Unreadable(cause, constant(_unpacked(stored, dtype, model_file)))
        if isinstance(proto, TensorProto):
            return constant(_array(proto, model_file, raw))
        check_size(f"Tensor {stored.name!r}", tuple(proto.dims), dtype, None)
        dense = np.zeros(tuple(proto.dims), numpy_dtype(dtype))
        places = _array(proto.indices, model_file)
        flat = places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), dense.shape)
        dense.flat[flat] = _array(stored, model_file)
        return constant(dense)
    except (ValueError, TypeError, IndexError, OSError) as error:
        raise AscendError(f"The data of tensor {stored.name!r} is damaged: {error}") from error


def _unpacked(proto: TensorProto, dtype: str, model_file: Path | None) -> np.ndarray:
    check_size(f"Tensor {proto.name!r}", tuple(proto.dims), "int8", None)
    if is_absent(proto):
        return _made_up(proto, dtype)
    if proto.data_location == TensorProto.EXTERNAL:
        data = external_bytes(proto, model_file).tobytes()
        proto = TensorProto(dims=proto.dims, data_type=proto.data_type, raw_data=data)
    return numpy_helper.to_array(proto).astype(f"{dtype[:-1]}8")


def _array(
    proto: TensorProto, model_file: Path | None, raw: memoryview | None = None
) -> np.ndarray:
    shape, dtype = tuple(proto.dims), supported_dtype(proto.data_type)
    if min(shape, default=0) < 0:
        raise AscendError(f"Tensor {proto.name!r} has a negative size: {list(shape)}.")
    check_size(f"Tensor {proto.name!r}", shape, dtype, None)
    if is_absent(proto):
        return _made_up(proto, dtype)
    if proto.data_location == TensorProto.EXTERNAL:
        data = external_bytes(proto, model_file)
    elif raw is not None:
        data = np.frombuffer(raw, "uint8")
    else:
        return numpy_helper.to_array(proto)
    return data.view(numpy_dtype(dtype)).reshape(shape)


def _made_up(proto: TensorProto, dtype: str) -> np.ndarray:
    """Values that no rule takes for a special case, or for those of another tensor."""
    place = sorted((entry.key, entry.value) for entry in proto.external_data)
    generator = np.random.default_rng(zlib.crc32(repr((proto.name, place)).encode()))
    shape, stored = tuple(proto.dims), f"{dtype[:-1]}8" if dtype in _PACKED else dtype
    if "float" in dtype:  # as a variance or a scale may be
        sample = generator.uniform(0.5, 1.5, SAMPLE_SIZE)
    elif dtype == "int64" or (dtype == "int8" and len(shape) < 2):
        sample = np.zeros(SAMPLE_SIZE)  # indices within any table; symmetric zero points
    else:
        bits = _PACKED_BITS.get(dtype, 8 if dtype.endswith("int8") else 1)
        lowest = -(2 ** (bits - 1)) if dtype.startswith("int") else 0
        sample = generator.permutation(SAMPLE_SIZE) % 2**bits + lowest
    return placeholder(shape, sample.astype(numpy_dtype(stored)))


def external_bytes(proto: TensorProto, model_file: Path | None) -> np.ndarray:
    if proto.data_type not in helper.get_all_tensor_dtypes():
        raise AscendError(f"Tensor {proto.name!r} has an element type that ONNX does not know.")
    whole = helper.tensor_dtype_to_np_dtype(proto.data_type).itemsize * 8
    nbytes = -(-math.prod(proto.dims) * _PACKED_BITS.get(dtype_name(proto.data_type), whole) // 8)
    entries = {entry.key: entry.value for entry in proto.external_data}
    path = _external_file(proto.name, entries.get("location", ""), model_file)
    offset = int(entries.get("offset", 0))
    if int(entries.get("length", nbytes)) < nbytes or offset + nbytes > path.stat().st_size:
        raise AscendError(
            f"The external data file {str(path)!r} is too short for tensor {proto.name!r}. It may "
            "be a truncated download or a Git LFS pointer."
        )
    return np.memmap(path, "uint8", "r", offset, nbytes) if nbytes else np.empty(0, "uint8")


def _external_file(tensor: str, location: str, model_file: Path | None) -> Path:
    if model_file is None:
        raise AscendError(
            f"Tensor {tensor!r} is stored in {location!r}, beside the model. Pass the model's "
            "path, or load it with its external data."
        )
    path = (model_file.parent / location).resolve()
    # Download caches link both the model and its data into one store.
    folders = (model_file.parent.resolve(), model_file.resolve().parent)
    if not any(map(path.is_relative_to, folders)):
        raise AscendError(
            f"The external data of tensor {tensor!r}, {location!r}, lies outside the model's "
            "folder. Copy the file into it."
        )
    if not path.is_file():
        raise AscendError(
            f"The external data file {str(path)!r} of tensor {tensor!r} is missing. "
            "`tvm-ascend profile --no-weights` estimates the latency without it."
        )
    note_input(path)
    return path
