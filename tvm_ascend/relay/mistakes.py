"""What is wrong with a call that could not be lowered. If nothing is, the fault is ours.

An attribute's name means the same in every operator of Relay, so one table serves them all.
"""

import re
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype

# With how many of their first inputs are tuples.
_TAKE_A_TUPLE = dict.fromkeys(("adv_index", "concatenate", "einsum", "meshgrid", "stack"), 1)
_TAKE_A_TUPLE["qnn.concatenate"] = 3
_TEXTS = (
    "dtype",
    "equation",
    "indexing",
    "layout",
    "method",
    "mode",
    "reduction",
    "ret_type",
    "format",
)
_COUNTS = (
    *("block_size", "channels", "depth", "dilation", "groups", "kernel_size", "num_groups"),
    *("output_size", "pool_size", "repeats", "size", "units"),
    *("block_shape", "crop_size", "deformable_groups", "dilations", "n_fft", "pooled_size"),
    *("stride", "stride1", "stride2"),
)
_LISTS = (
    *("axes", "begin", "block_shape", "crop_size", "crops", "end", "offsets", "pad_width"),
    *("paddings", "ratios", "sizes", "steps", "strides", "target_shape", "variances"),
    "window_shape",
)
_MAY_BE_LISTS = (
    *("axis", "dilation", "indices_or_sections", "kernel_size", "newshape", "output_padding"),
    *("output_size", "padding", "pool_size", "reps", "roi", "shape", "size"),
    *("dilations", "output_shape", "pooled_size"),
)
_DIVISORS = ("indices_or_sections", "step", "strides")


def cause_of(
    error: Exception, name: str, operands: Sequence[relax.Expr], attrs: Mapping[str, Any]
) -> str | None:
    """Why the operator `name` does not take these; None if `error` is a fault of ours."""
    gist = (str(error).strip().splitlines() or [type(error).__name__])[0]
    gist = re.sub(r"^In ir\.Op\(.*support_level=\d+\), ", "", gist)  # TVM's whole record of it
    if isinstance(error, AscendError):
        return gist
    found = next(_mistakes(name, operands, attrs), None)
    return found or (gist if isinstance(error, ValueError) or _is_from_inference(error) else None)


def _is_from_inference(error: Exception) -> bool:
    """TVM refuses an operand's type with a TypeError. One in our own code is a bug."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_ours = frame.f_globals.get("__name__", "").startswith(("tvm_ascend.", "op_strategies."))
    return isinstance(error, TypeError) and not is_ours


def _mistakes(name: str, operands: Sequence[relax.Expr], attrs: Mapping[str, Any]) -> Iterator[str]:
    if tuples := _TAKE_A_TUPLE.get(name):
        types = [ty for each in operands[:tuples] for ty in getattr(each.ty, "fields", [None])]
    else:
        types = [operand.ty for operand in operands]
    if not all(isinstance(ty, relax.TensorType) for ty in types):
        yield f"it takes {'a tuple of tensors' if name in _TAKE_A_TUPLE else 'tensors'}"
        return
    for attr, value in attrs.items():
        for expected, holds in _demands(name, attr, types[0].ndim if types else 0):
            if value is not None and not holds(value):
                yield f"{attr} must be {expected}, not {value!r}"


def _demands(name: str, attr: str, rank: int) -> Iterator[tuple[str, Callable[[Any], bool]]]:
    if attr.endswith(_TEXTS) or attr == "rounding":
        yield "a string", lambda value: isinstance(value, str)
        if attr.endswith("dtype"):
            yield "the name of a dtype", lambda value: value == "" or _is_dtype(value)
        if attr in ("layout", "data_layout"):
            yield f"of {rank} axes, as the data is", lambda v: sum(map(str.isalpha, v)) == rank
        return
    yield "numeric", _each(lambda item: not isinstance(item, str))
    if attr in _LISTS:
        yield "a list", lambda value: isinstance(value, list)
        if attr in ("pad_width", "paddings", "crops"):
            yield "pairs", lambda value: all(isinstance(p, list) and len(p) == 2 for p in value)
    elif attr not in _MAY_BE_LISTS or (name, attr) == ("nn.lrn", "size"):
        yield "one number", lambda value: not isinstance(value, list)
    if attr in _COUNTS:
        yield "positive", _each(lambda item: not isinstance(item, int) or item > 0)
    if attr in _DIVISORS:
        yield "other than zero", _each(lambda item: not isinstance(item, int | float) or item != 0)
    if attr.endswith(("axis", "axes")) and attr != "num_newaxis":
        yield f"among {rank} dimensions", _each(lambda item: item in range(-rank, rank))


def _is_dtype(name: str) -> bool:
    try:
        numpy_dtype(name)
    except TypeError:
        return False
    return True


def _each(holds: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: all(map(_each(holds), value)) if isinstance(value, list) else holds(value)
