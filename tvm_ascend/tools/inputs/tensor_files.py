"""Named arrays in files: NumPy's, ONNX's, and raw bytes."""

import math
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from op_strategies.base import forks
from op_strategies.base.atomic import replacing
from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_input
from op_strategies.base.reading import GIB, read_bytes
from op_strategies.platform.dtypes import numpy_dtype
from tvm_ascend.runtime.signature import Input, arrays_for, check_rank, show_shape

SUFFIXES = (".npz", ".npy", ".pb", ".bin")
_RAW = np.dtype([("byte", "u1")])  # of a ".bin" file, until its input says what the bytes mean
# NumPy parses a header with `ast`, which in Python 3.11.7 can fail if two threads are in it.
_PARSING = forks.Lock()

# By name, or by the position of its file if it has none.
Arrays = dict[Any, np.ndarray]


def _listed(files: str | os.PathLike[str]) -> list[tuple[str | None, Path]]:
    """One file, or "a.bin,b.bin", or "ids=a.npy,mask=b.npy": each with the name it was given."""

    def named(item: str) -> tuple[str | None, Path]:
        name, equals, path = item.partition("=")
        return (name, Path(path)) if equals and not os.path.exists(item) else (None, Path(item))

    text = os.fspath(files)
    return [named(item) for item in ([text] if os.path.exists(text) else text.split(","))]


def read_arrays(files: str | os.PathLike[str]) -> Arrays:
    """All the arrays of one file or of a list of files, to be passed to `as_inputs`."""
    arrays: Arrays = {}
    for position, (name, path) in enumerate(_listed(files)):
        held = _read(path)
        if name is not None and len(held) != 1:
            raise AscendError(f"{str(path)!r} holds {len(held)} arrays, so cannot be {name!r}.")
        for own_name, array in held.items():
            if (key := name or own_name or position) in arrays:
                raise AscendError(f"Input {key!r} is given twice.")
            arrays[key] = array
    return arrays


def _read(path: Path) -> dict[str, np.ndarray]:
    if not os.path.isfile(path):
        raise AscendError(f"Cannot read inputs from {str(path)!r}: there is no such file.")
    note_input(path)
    try:
        match path.suffix.lower():
            case ".bin":
                return {"": np.fromfile(path, _RAW)}
            case ".pb":
                return _read_onnx(path)
        with _PARSING:
            return _read_numpy(path)
    except (OSError, MemoryError) as error:
        raise AscendError(f"Cannot read inputs from {str(path)!r}: {error}.") from None


def _read_onnx(path: Path) -> dict[str, np.ndarray]:
    try:
        tensor = onnx.TensorProto.FromString(read_bytes(path, "the tensor", 2 * GIB))
        if tensor.data_location == tensor.EXTERNAL:
            raise ValueError
        check_rank(f"The tensor in {str(path)!r}", len(tensor.dims))
        return {tensor.name: onnx.numpy_helper.to_array(tensor)}
    except (DecodeError, ValueError, TypeError, KeyError):
        raise AscendError(
            f"{str(path)!r} is damaged, or is not an ONNX TensorProto that holds its data."
        ) from None


def _read_numpy(path: Path) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            return {key: np.asarray(loaded[key]) for key in loaded.files}
    except (PermissionError, MemoryError, SystemError):
        raise
    except Exception as error:  # only NumPy and zipfile run here, and they raise many kinds
        if rank := re.search(r"maximum supported dimension.* found (\d+)", str(error)):
            check_rank(f"An array of {str(path)!r}", int(rank[1]))
        raise AscendError(
            f"{str(path)!r} is damaged, or is not an .npz or .npy file of numeric arrays. "
            "Write it with numpy.savez(file, name=array, ...). The name of an ONNX tensor's file "
            "ends in .pb, and that of raw bytes in .bin."
        ) from None


def as_inputs(arrays: Arrays, inputs: Sequence[Input]) -> dict[str, np.ndarray]:
    """The inputs, checked and in order, with what files cannot hold: names, shapes, rare dtypes."""
    restored = {key: array for key, array in arrays.items() if isinstance(key, str)}
    nameless = [array for key, array in arrays.items() if not isinstance(key, str)]
    waiting = [spec.name for spec in inputs if spec.name not in restored]
    if nameless and len(nameless) != len(waiting):
        raise AscendError(
            f"{len(nameless)} file(s) hold an array with no name, for the inputs {waiting}. Give "
            "an .npz file, or a file for each input: a.npy,b.npy in order, or NAME=a.npy,NAME=b.npy"
        )
    restored |= zip(waiting, nameless, strict=False)
    for spec in (spec for spec in inputs if spec.name in restored):
        array, dtype = restored[spec.name], numpy_dtype(spec.dtype)
        if array.dtype == _RAW:
            restored[spec.name] = _from_bytes(array, spec)
        elif array.dtype == np.dtype(f"V{dtype.itemsize}") and dtype.isbuiltin != 1:
            restored[spec.name] = array.view(dtype)
    return dict(zip((spec.name for spec in inputs), arrays_for(inputs, restored), strict=True))


def _from_bytes(raw: np.ndarray, spec: Input) -> np.ndarray:
    """The file's length settles one free dimension."""
    sizes = [size if isinstance(size, int) else -1 for size in spec.shape or ()]
    if spec.shape is None or sizes.count(-1) > 1:
        raise AscendError(
            f"A .bin file does not say the shape of input {spec.name!r}. "
            f"Add --shape {spec.name}:SIZES"
        )
    dtype = numpy_dtype(spec.dtype)
    try:
        return raw.view(dtype).reshape(sizes)
    except ValueError:
        needed = abs(math.prod(sizes)) * dtype.itemsize
        raise AscendError(
            f"The .bin file for input {spec.name!r} has {raw.size:,} bytes, and {spec.dtype} "
            f"{show_shape(spec.shape)} takes {'a multiple of ' * (-1 in sizes)}{needed:,}."
        ) from None


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, np.ndarray]) -> None:
    """An ".npz" file. Unlike `numpy.savez` this takes any name, and leaves no half-written file."""
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
