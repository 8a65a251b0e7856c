"""Loads the native library, whose faults arrive here as `AscendError` and `KernelError`."""

import contextlib
import ctypes
import dataclasses
import functools
import importlib.metadata
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tvm_ffi

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc

_FILE = "libtvm_ascend.so"


def library_path() -> Path:
    """Beside this file, or, for a checkout, wherever pip installed the build."""
    beside = Path(__file__).with_name(_FILE)
    if not beside.exists():
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            installed = importlib.metadata.distribution("tvm-ascend")
            return Path(str(installed.locate_file(f"tvm_ascend/runtime/{_FILE}")))
    return beside


@functools.cache
def load_library() -> ctypes.CDLL:
    """Loading registers the library's global functions and module loaders with TVM."""
    try:
        return ctypes.CDLL(str(library_path()))
    except OSError as error:
        raise AscendError(
            f"The simulator's native library does not load ({error}). "
            "Install tvm-ascend again with pip, which builds it."
        ) from None


@functools.cache
def native_function(name: str) -> Callable[..., Any]:
    """The function that the library registers as `ascend.<name>`."""
    load_library()
    function: Callable[..., Any] = tvm_ffi.get_global_func(f"ascend.{name}")
    return function


@functools.lru_cache(maxsize=16)
def soc_json(soc: Soc) -> str:
    """The chip as the native `load_soc` reads it."""
    fields = {field.name: getattr(soc, field.name) for field in dataclasses.fields(soc)}
    return json.dumps(fields, default=dict)
