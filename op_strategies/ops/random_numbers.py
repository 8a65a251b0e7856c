"""Operators that draw random numbers, on the AI CPU.

The virtual machine calls the runtime, which gives `draw` a generator for the call's `stream`.
Values are drawn in float64 and then rounded, so the dtype changes nothing but the rounding.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Attrs, Defined, Node, TensorDesc, Trait
from op_strategies.prototype.onnx_form import OnnxWriter
from op_strategies.prototype.schema import builtin, schema

# The function that the virtual machine calls, with a request and the inputs.
DRAW, DRAW_VERSION = "ascend.draw", 1
UNIFORM = ("RandomUniform", "RandomUniformLike")
_FLOPS_PER_NUMBER = 20  # a guess: Philox's ten rounds, shared by four words, and a conversion

_Settings = Mapping[str, Any]
_Infer = Callable[[Sequence[TensorDesc], Attrs], TensorDesc]
_Sample = Callable[[np.random.Generator, _Settings, Sequence[tvm.runtime.Tensor]], np.ndarray]
_SAMPLERS: dict[str, _Sample] = {}


def draw(
    request: _Settings, generator: np.random.Generator, inputs: Sequence[tvm.runtime.Tensor]
) -> np.ndarray:
    """The result of the call that `request` describes."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = _SAMPLERS[request["type"]](generator, request, inputs)
        return np.asarray(values).astype(numpy_dtype(request["dtype"]), copy=False)


def uniform_bounds(low: float, high: float, dtype: str) -> tuple[float, float] | None:
    """The least and the greatest number of `dtype` in [low, high), if it has any."""
    with np.errstate(over="ignore"):
        least, most, down, up = np.array([low, high, -np.inf, np.inf]).astype(numpy_dtype(dtype))
    first = float(np.nextafter(least, up) if float(least) < low else least)
    last = float(np.nextafter(most, down) if float(most) >= high else most)
    return (first, last) if first <= last else None


def _shape(attrs: _Settings, inputs: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(inputs[0].shape if inputs else attrs["shape"])


def _normal(generator: np.random.Generator, attrs: _Settings, inputs: Sequence[Any]) -> np.ndarray:
    return attrs["mean"] + attrs["scale"] * generator.standard_normal(_shape(attrs, inputs))


def _uniform(generator: np.random.Generator, attrs: _Settings, inputs: Sequence[Any]) -> np.ndarray:
    low, high = attrs["low"], attrs["high"]
    values = low + (high - low) * generator.random(_shape(attrs, inputs))
    bounds = uniform_bounds(low, high, attrs["dtype"])
    return values if bounds is None else np.clip(values, *bounds)


def _bernoulli(generator: np.random.Generator, _: _Settings, inputs: Sequence[Any]) -> np.ndarray:
    chances = inputs[0].numpy().astype("float64")
    return generator.random(chances.shape) < chances


def _mask(generator: np.random.Generator, attrs: _Settings, inputs: Sequence[Any]) -> np.ndarray:
    return generator.random(_shape(attrs, inputs)) >= float(inputs[1].numpy())


def _classes(generator: np.random.Generator, attrs: _Settings, inputs: Sequence[Any]) -> np.ndarray:
    logits = inputs[0].numpy().astype("float64")
    peaks = logits.max(axis=1, keepdims=True, initial=-np.inf)
    if (invalid := np.flatnonzero(~(peaks > -np.inf))).size:
        fault = "a NaN" if np.isnan(peaks[invalid[0], 0]) else "no class above -inf"
        raise AscendError(f"Row {invalid[0]} of its log-probabilities has {fault}.")
    # The comparison lets classes at +inf share all the probability.
    totals = np.where(logits == peaks, 1, np.exp(logits - peaks)).cumsum(axis=1)
    points = generator.random((len(logits), attrs["sample_size"]))
    found = [np.searchsorted(t, p * t[-1], "right") for t, p in zip(totals, points, strict=True)]
    return np.array(found).reshape(points.shape)


def _infer_floats(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    shape = _shape(attrs, inputs)
    if not inputs and min(shape, default=0) < 0:
        raise AscendError(f"Its shape {list(shape)} has a negative size.")
    if "float" not in (dtype := attrs["dtype"] or inputs[0].dtype):
        raise AscendError(f"It draws floats, not {dtype}. Its attribute 'dtype' has to name one.")
    return TensorDesc(shape, dtype)


def _infer_trials(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    return TensorDesc(inputs[0].shape, attrs["dtype"] or inputs[0].dtype)


def _infer_classes(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    if len(inputs[0].shape) != 2:
        raise AscendError(f"Its input must have the shape [batch, classes], not {inputs[0]}.")
    if (dtype := attrs["dtype"]) not in ("int32", "int64"):
        raise AscendError(f"Its attribute 'dtype' has to be int32 or int64, not {dtype}.")
    if attrs["sample_size"] < 0:
        raise AscendError(f"Its sample_size, {attrs['sample_size']}, is negative.")
    return TensorDesc((inputs[0].shape[0], attrs["sample_size"]), dtype)


def _infer_mask(inputs: Sequence[TensorDesc], _attrs: Attrs) -> TensorDesc:
    return TensorDesc(inputs[0].shape, "bool")


def _standard_form(out: OnnxWriter, *inputs: str) -> str:
    return out.op(out.op_type, *inputs, **{k: v for k, v in out.attrs.items() if k != "stream"})


def _mask_form(out: OnnxWriter, data: str, ratio: str) -> str:
    uniform = out.op("RandomUniformLike", data, dtype=out.desc(1).dtype, seed=out.attrs["seed"])
    return out.op("Not", out.op("Less", uniform, ratio))


def _flops(node: Node) -> int:
    weighed = node.input(0).size if node.op.type == "Multinomial" else 0
    return _FLOPS_PER_NUMBER * (node.output.size + weighed)


def _register(
    signature: str,
    sample: _Sample,
    infer: _Infer = _infer_floats,
    onnx_form: Callable[..., str] = _standard_form,
    **attrs: Any,
) -> None:
    # `stream` names the sequence of numbers that the call draws from.
    declared = schema(signature, **attrs, seed=float | None, stream="")
    _SAMPLERS[declared.type] = sample

    def legalize(_builder: relax.BlockBuilder, inputs: Sequence[Any], given: Attrs) -> relax.Expr:
        ty = relax.BlockBuilder().normalize(op(*inputs, **given)).ty
        request = {**given, "version": DRAW_VERSION, "type": op.type, "dtype": str(ty.dtype)}
        arguments = [relax.ExternFunc(DRAW), tvm.ir.StringImm(json.dumps(request)), *inputs]
        return relax.Call("relax.call_pure_packed", arguments, None, [ty])

    op = builtin(
        declared,
        Defined(infer, legalize),
        traits=Trait.RANDOM,
        needs_fp32="it draws the same numbers in every precision",
        flops=_flops,
        onnx_form=onnx_form,
    )


_SHAPED: dict[str, Any] = {"shape": list[int], "dtype": "float32"}
_register("RandomNormal() -> output", _normal, **_SHAPED, mean=0.0, scale=1.0)
_register("RandomNormalLike(input) -> output", _normal, dtype=str | None, mean=0.0, scale=1.0)
_register("RandomUniform() -> output", _uniform, **_SHAPED, low=0.0, high=1.0)
_register("RandomUniformLike(input) -> output", _uniform, dtype=str | None, low=0.0, high=1.0)
_register("Bernoulli(input) -> output", _bernoulli, _infer_trials, dtype=str | None)
_register("Multinomial(input) -> output", _classes, _infer_classes, sample_size=1, dtype="int32")
# True for each element of `data` that a Dropout in training mode keeps.
_register("DropoutMask(data, ratio) -> mask", _mask, _infer_mask, _mask_form)
