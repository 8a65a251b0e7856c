"""Where a call in Relay's text differs from the same call in Python.

The text has the inputs, attributes and defaults of TVM's C++ operators.
"""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.expr import Call, Leaf, RelayExpr
from tvm_ascend.relay.strategies.new_operators import adopt
from tvm_ascend.relay.table import OPERATORS, Operator, make
from tvm_ascend.relay.text import literals
from tvm_ascend.relay.views import node_of, view_of

TYPE_KEY = "attrs_type_key"
_TYPES = "ty_args"
# Relax's operands that are no tensors are written as calls of these.
SHAPE, PRIM_VALUE = "relax.shape", "relax.prim_value"

_DEFAULTS: dict[str, dict[str, Any]] = {
    "concatenate": {"axis": 0},
    "stack": {"axis": 0},
    "one_hot": {"depth": 1, "axis": -1},
    "nn.batch_matmul": {"transpose_b": False},
    "nn.leaky_relu": {"alpha": 0.25},
    "nn.lrn": {"alpha": 1e-4},
    "nn.depth_to_space": {"block_size": 1},
    "nn.space_to_depth": {"block_size": 1},
    "nn.dilate": {"strides": [1, 1]},
    "nn.space_to_batch_nd": {"block_shape": [1, 1]},
    "nn.batch_to_space_nd": {"block_shape": [1, 1]},
    "nn.contrib_conv2d_NCHWc": {"data_layout": "NCHW"},
    "nn.correlation": {
        **dict.fromkeys(("kernel_size", "max_displacement", "stride1", "stride2"), 1),
        "padding": [0, 0],
        "is_multiply": True,
        "layout": "NCHW",
    },
    "image.crop_and_resize": {"layout": "NCHW"},
    **{f"image.resize{rank}d": {"rounding_method": "round"} for rank in (1, 2, 3)},
    "dyn.image.resize2d": {"rounding_method": "round"},
    "dyn.one_hot": {"axis": -1},
    "vision.yolo_reorg": {"stride": 1},
    "qnn.concatenate": {"axis": 0},
    "qnn.leaky_relu": {"alpha": 0.25},
    "qnn.avg_pool2d": {
        "strides": [1, 1],
        "dilation": [1, 1],
        "padding": [0, 0],
        "layout": "NCHW",
        "count_include_pad": False,
    },
}
_RENAMED = {"contrib_reverse_reshape": "reverse_reshape"}
# Attributes that have only one value, as the operator shares their class with another.
_FIXED: dict[str, dict[str, Any]] = {
    "nn.space_to_depth": {"mode": "DCR"},
    "qnn.batch_matmul": {"transpose_a": False, "transpose_b": True},
    "qnn.simulated_dequantize": {"out_dtype": "float32"},
}
# Operators of Relax that do not declare the class of their attributes.
_RELAX_ATTRS = {
    "matmul": "relax.attrs.MatmulAttrs",
    "ccl.allgather": "relax.attrs.AllGatherAttrs",
    **dict.fromkeys(("argmax", "argmin"), "relax.attrs.ArgmaxArgminAttrs"),
    **dict.fromkeys(
        ("max", "mean", "median", "min", "prod", "std", "sum", "variance"),
        "relax.attrs.StatisticalAttrs",
    ),
}
_PLACEMENTS = ("on_device", "device_copy")  # there is one device


@functools.cache
def defaults(operator: Operator) -> dict[str, Any]:
    """The value of each attribute that the text may leave out."""
    parameters = operator.signature.parameters.values()
    own = {p.name: p.default for p in parameters if p.default is not p.empty}
    return own | _DEFAULTS.get(operator.name, {})


def _operator(name: str) -> Operator | None:
    adopt(name)
    return OPERATORS.get(_RENAMED.get(name, name))


def operator_named(name: str) -> tvm.ir.Op:
    if operator := _operator(name):
        return operator.op
    try:
        return tvm.ir.Op.get(name)
    except (AttributeError, RuntimeError, ValueError):
        raise AscendError(
            f"tvm-ascend offers no Relay operator {name!r}. docs/relay.md lists those that it does."
        ) from None


def operator_call(name: str, args: Sequence[Any], attrs: Mapping[str, Callable[[], Any]]) -> Any:
    """An attribute is read only if it is needed: the metadata that it names may be left out."""
    if name in _PLACEMENTS and len(args) == 1:
        return args[0]
    if operator := _operator(name):
        return _relay_call(operator, args, attrs)
    if _TYPES in attrs:
        raise AscendError(
            f"A call of {name} cannot be read back: it stands for a step that is converted only "
            "when the model is built. Import the model again, or save what relay.build makes of it."
        )
    values = {key: read() for key, read in attrs.items()}
    if name == SHAPE:
        return view_of(Leaf, relax.ShapeExpr(**values))
    if name == PRIM_VALUE:
        return view_of(Leaf, relax.prim_value(**values))
    return _relax_call(operator_named(name), args, values)


def _relax_call(op: tvm.ir.Op, args: Sequence[Any], values: dict[str, Any]) -> Call:
    """Relax trusts a call to have the right inputs and attributes, and crashes if it has not."""
    if len(args) < op.num_inputs:
        raise AscendError(f"{op.name} takes {op.num_inputs} inputs, not {len(args)}.")
    key = str(op.attrs_type_key) or _RELAX_ATTRS.get(op.name.removeprefix("relax."))
    if key is None or "DictAttrs" in key:
        return Call(op, args, tvm.ir.DictAttrs(values) if values else None)
    return Call(op, args, tvm.ir.make_node(key, **values))


def _relay_call(
    operator: Operator, args: Sequence[Any], attrs: Mapping[str, Callable[[], Any]]
) -> Any:
    name, parameters = operator.name, operator.signature.parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return operator.call(*args, **{key: read() for key, read in attrs.items()})  # a user's own
    # What is an input in C++ and an attribute here follows the other inputs in both.
    places = [*operator.inputs, *(each for each in parameters if each not in operator.inputs)]
    mean = None
    if name == "variance" and len(args) == len(operator.inputs) + 1:
        *args, mean = args
    if len(args) > len(places):
        raise AscendError(f"{name} takes {len(operator.inputs)} inputs, not {len(args)}.")
    given = dict(zip(places, args, strict=False))
    for key, read in attrs.items():
        if key in given or key == TYPE_KEY:
            continue
        if (value := read()) == "void":  # how some releases printed a dtype that is not set
            value = ""
        if key.endswith("dtype") and value and not re.fullmatch(literals.DTYPE, str(value)):
            raise AscendError(f"{name}: {key} is a dtype, such as float32, not {value!r}.")
        if key in parameters:
            given[key] = value
        elif value not in (None, "", [], _FIXED.get(name, {}).get(key)):
            known = ", ".join(places[len(operator.inputs) :]) or "none"
            raise AscendError(f"{name} has no attribute {key!r}. It has {known}.")
    given = defaults(operator) | given
    if missing := [place for place in places if place not in given]:
        raise AscendError(f"{name} needs {', '.join(missing)}.")
    call = operator.call(**given)
    return call if mean is None else _variance_about(call, mean)


def _variance_about(variance: Call, mean: Any) -> Call:
    """The C++ operator is given the mean, which is nearly always that of its data."""
    (data,), attrs = variance.args, variance.attrs
    reduction = {name: attrs[name] for name in ("axis", "keepdims", "exclude")}
    usual = make("mean", data, **reduction | {"keepdims": True})
    is_mean = isinstance(mean, Call) and mean.op.same_as(usual.op) and mean.args[0].same_as(data)
    if is_mean and dict(mean.attrs) == dict(usual.attrs):
        return variance
    if attrs["unbiased"]:
        raise AscendError("An unbiased variance must be given the mean of its own data.")
    deviation = make("subtract", data, mean)
    return make("mean", make("multiply", deviation, deviation), **reduction)


def attributes_of(call: Call) -> dict[str, Any]:
    attrs = call.attrs
    if attrs is None:
        values = {}
    elif isinstance(attrs, Mapping | tvm.ir.DictAttrs):
        values = dict(attrs.items())
    else:
        info = type(attrs).__tvm_ffi_type_info__
        values = {field.name: getattr(attrs, field.name) for field in info.fields}
    return values | ({_TYPES: list(call.ty_args)} if len(call.ty_args) else {})


def leaf_as_call(leaf: RelayExpr) -> tuple[str, dict[str, Any]] | None:
    node: tvm_ffi.Object = node_of(leaf)
    if isinstance(node, relax.ShapeExpr):
        return SHAPE, {"values": list(node.values)}
    if isinstance(node, tirx.IntImm | tirx.FloatImm):
        return PRIM_VALUE, {"value": node.value, "dtype": str(node.ty)}
    return (PRIM_VALUE, {"value": node}) if tvm.ir.is_prim_expr(node) else None
