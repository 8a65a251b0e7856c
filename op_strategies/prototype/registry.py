"""The one table of operators, built-in and users' alike."""

import dataclasses
import importlib
import os
import pkgutil
import sys
from collections import defaultdict

import tvm
from tvm import relax

import op_strategies.ops
from op_strategies.base import forks
from op_strategies.base.errors import AscendError, suggestion
from op_strategies.prototype.binding import relax_name
from op_strategies.prototype.declared import is_free
from op_strategies.prototype.opdef import CUSTOM, Node, OpDef, Operands
from op_strategies.prototype.tensors import describe_type

# The global function, of a layer above, that loads the operators of the vendor folders.
LOAD_VENDORS = "ascend.load_vendor_operators"

_BY_TYPE: dict[str, OpDef] = {}
_BY_RELAX_NAME: dict[str, list[OpDef]] = defaultdict(list)
_SOURCES: dict[str, tuple[str, str]] = {}  # the file and module of each user's operator
_LOADING = forks.Lock()
_loaded = False


def register(op: OpDef) -> OpDef:
    """Make an operator known, and return it as it is to be called.

    A file may declare its operator again. One with the name of a built-in operator gets the type
    "custom.<name>", and stands for the nodes of that name outside ONNX's own domain.
    """
    if not isinstance(op, OpDef):
        raise AscendError(f"register takes an OpDef, not a {type(op).__name__}.")
    with _LOADING:
        if op.is_custom:
            caller = sys._getframe(1).f_globals
            op = _admitted(op, (caller.get("__file__") or "", caller.get("__name__", "")))
        elif op.type in _BY_TYPE:
            raise AscendError(f"An operator of type {op.type!r} is already registered.")
        for name in op.binding.install(op):
            _BY_RELAX_NAME[name] = [op] if op.is_custom else [*_BY_RELAX_NAME[name], op]
        _BY_TYPE[op.type] = op
    return op


def _admitted(op: OpDef, source: tuple[str, str]) -> OpDef:
    load_builtin_ops()
    source = (source[0] and os.path.realpath(source[0]), source[1])
    for other in _BY_TYPE.values():
        if other.is_custom and other.kernel_name == op.kernel_name:
            file, module = _SOURCES[other.type]
            if other.name != op.name or (file != source[0] if file else module != source[1]):
                raise AscendError(
                    f"{op.name}: type: {other.name}, from {file or module}, is already "
                    f"registered with the kernel name {op.kernel_name}."
                )
    if not op.inputs and op.infer_shape is None:
        raise AscendError(f"{op.name}: infer_shape is needed, as there are no inputs.")
    built_in = op.type in _BY_TYPE and not _BY_TYPE[op.type].is_custom
    if built_in or not is_free(relax_name(op)):
        op = dataclasses.replace(op, type=CUSTOM + op.name)
    if op.formula and op.strategy is None:
        pointwise = importlib.import_module("op_strategies.kernels.vector.pointwise")
        op = dataclasses.replace(op, strategy=pointwise.pointwise_strategy)
    _SOURCES[op.type] = source
    return op


def load_builtin_ops() -> None:
    global _loaded
    if _loaded:
        return
    with _LOADING:
        for module in pkgutil.iter_modules(op_strategies.ops.__path__):
            importlib.import_module(f"op_strategies.ops.{module.name}")
        _loaded = True


def load_vendor_ops() -> None:
    """Those of `$ASCEND_OPP_PATH/vendors`, as the folders now are."""
    if os.environ.get("ASCEND_OPP_PATH") and (load := tvm.get_global_func(LOAD_VENDORS, True)):
        load()


def all_ops() -> list[OpDef]:
    load_builtin_ops()
    return sorted(_BY_TYPE.values(), key=lambda op: op.type)


def source_of(op: OpDef) -> str:
    """Where a user's operator was registered; empty for a built-in one."""
    return next(filter(None, _SOURCES[op.type])) if op.is_custom else ""


def _lookup(op_type: str) -> OpDef | None:
    if op_type.startswith(CUSTOM) and op_type not in _BY_TYPE:
        op = _BY_TYPE.get(op_type.removeprefix(CUSTOM))
        return op if op is not None and op.is_custom else None
    return _BY_TYPE.get(op_type)


def find_op(op_type: str) -> OpDef | None:
    """A type that begins with "custom." finds only a user's operator."""
    load_builtin_ops()
    if _lookup(op_type) is None:
        load_vendor_ops()
    return _lookup(op_type)


def get_op(op_type: str) -> OpDef:
    if (op := find_op(op_type)) is None:
        hint = suggestion(op_type, _BY_TYPE, cutoff=0.8)
        raise AscendError(f"No operator of type {op_type!r} is registered.{hint}")
    return op


def read_call(call: relax.Expr) -> tuple[Node, Operands] | None:
    """A typed call as a node and its operands; None if no prototype describes it."""
    if not (isinstance(call, relax.Call) and isinstance(call.op, tvm.ir.Op)):
        return None
    load_builtin_ops()
    for op in _BY_RELAX_NAME.get(call.op.name, ()):
        if (parsed := op.binding.parse(op, call)) is None:
            continue
        operands, attrs = parsed
        inputs = op.binding.describe(op, operands, attrs)
        types = call.ty.fields if isinstance(call.ty, tvm.ir.TupleType) else [call.ty]
        outputs = tuple(desc for ty in types if (desc := describe_type(ty)) is not None)
        absent = sum(operand is None for operand in operands)
        if len(outputs) == len(types) and sum(desc is None for desc in inputs) == absent:
            return Node(op, inputs, outputs, attrs), operands
    return None
