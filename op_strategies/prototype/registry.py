"""The one table of operators, built-in and users' alike."""

import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Protocol

import tvm
from tvm import relax

from op_strategies.base import deferred, forks
from op_strategies.base.errors import AscendError, suggestion
from op_strategies.prototype.binding import Stock, relax_name
from op_strategies.prototype.declared import is_free, uninstall
from op_strategies.prototype.opdef import CUSTOM, Node, OpDef, Operands
from op_strategies.prototype.relax_ops import Legalize
from op_strategies.prototype.strategy import OpStrategy, Workload
from op_strategies.prototype.tensors import describe_all
from op_strategies.prototype.traits import Facts


class Catalogue(Protocol):
    """What the registry needs from above. Opening it registers the built-in operators."""

    def pointwise_strategy(self, workload: Workload, /) -> OpStrategy: ...

    def load_vendor_ops(self) -> object: ...


_BY_TYPE: dict[str, OpDef] = {}
_BY_RELAX_NAME: dict[str, OpDef] = {}
_STOCK: dict[str, Facts] = {}  # of operators with no prototype, by Relax name and by ONNX type
_SOURCES: dict[str, tuple[str, str]] = {}  # the file and module of each user's operator
_LOADING = forks.Lock()
_NO_FACTS = Facts()
# While a vendor's files load: whether an operator gives way to that of an earlier vendor.
GIVES_WAY: ContextVar[Callable[[OpDef], bool] | None] = ContextVar("gives way", default=None)


@functools.cache
def _catalogue() -> Catalogue:
    with _LOADING:
        return deferred.open_catalogue()


def register(op: OpDef) -> OpDef:
    """Make an operator known to all later builds in this process.

    A file may declare its operator again. One with the name of a built-in operator gets the type
    "custom.<name>", and stands for the nodes of that name outside ONNX's own domain.

    Args:
        op: The operator's record.

    Returns:
        The operator as it is to be called, and to be given kernels.

    Example:
        double = register(OpDef("Double", [Port("x")], [Port("y", follow="x")]))
    """
    return register_from(op, sys._getframe(1).f_globals)


def register_from(op: OpDef, origin: Mapping[str, Any]) -> OpDef:
    """On behalf of the `__file__` or the `__name__` in `origin`."""
    if not isinstance(op, OpDef):
        raise AscendError(f"register takes an OpDef, not a {type(op).__name__}.")
    if (gives_way := GIVES_WAY.get()) and gives_way(op):
        return op
    with _LOADING:
        if op.is_custom:
            op = _admitted(op, (origin.get("__file__") or "", origin.get("__name__", "")))
        elif op.type in _BY_TYPE:
            raise AscendError(f"An operator of type {op.type!r} is already registered.")
        _BY_RELAX_NAME.update(dict.fromkeys(op.binding.install(op), op))
        _BY_TYPE[op.type] = op
    return op


def unregister(op: OpDef | str) -> None:
    """Remove an operator and its kernels. Any file may then register another of its name.

    Args:
        op: What `register` returned, or its type.

    Example:
        unregister("Double")
    """
    op = get_op(CUSTOM * op.is_custom + op.name if isinstance(op, OpDef) else str(op))
    if not op.is_custom:
        raise AscendError(f"{op.type} is built in, and cannot be removed.")
    with _LOADING:
        uninstall(op)
        del _BY_TYPE[op.type], _BY_RELAX_NAME[relax_name(op)], _SOURCES[op.type]


def register_stock(*names: str, **facts: Any) -> None:
    """For operators that have no prototype. A name is one in Relax, or the type of their nodes."""
    _STOCK.update(dict.fromkeys(names, Facts(**facts)))


def _admitted(op: OpDef, source: tuple[str, str]) -> OpDef:
    catalogue = _catalogue()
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
        op = dataclasses.replace(op, strategy=catalogue.pointwise_strategy)
    _SOURCES[op.type] = source
    return op


def all_ops() -> list[OpDef]:
    _catalogue()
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
    _catalogue()
    if _lookup(op_type) is None:
        _catalogue().load_vendor_ops()
    return _lookup(op_type)


def get_op(op_type: str) -> OpDef:
    """The registered operator of a type, built-in or a user's.

    Args:
        op_type: As in ONNX. "custom.<name>" is the user's where a built-in one has the name too.

    Example:
        call = get_op("LeakyRelu")(x, alpha=0.2)  # for a Relax expression x
    """
    if (op := find_op(op_type)) is None:
        hint = suggestion(op_type, _BY_TYPE, cutoff=0.8)
        raise AscendError(f"No operator of type {op_type!r} is registered.{hint}")
    return op


def facts_of(name: str) -> Facts:
    """By the name of a Relax operator. Unlike `read_call`, this looks at no call, so is cheap."""
    _catalogue()
    return _BY_RELAX_NAME.get(name) or _STOCK.get(name, _NO_FACTS)


def facts_of_type(op_type: str) -> Facts:
    """By the type of a node."""
    _catalogue()
    return _STOCK.get(op_type) or _BY_TYPE.get(op_type, _NO_FACTS)


def cann_aliases() -> dict[str, str]:
    """The vendor's types, each with ours."""
    _catalogue()
    records = _STOCK | _BY_TYPE
    return {alias: ours for ours, facts in records.items() for alias in facts.cann.aliases}


@functools.cache
def cann_forms() -> dict[str, tuple[str, Any]]:
    """Each of the vendor's types that has a `CannForm`, with our type and that form."""
    _catalogue()
    records = (_STOCK | _BY_TYPE).items()
    return {form.type: (ours, form) for ours, facts in records for form in facts.cann.forms}


def legalizations() -> dict[str, Legalize]:
    """For `LegalizeOps`: the CPU code that takes the place of TVM's."""
    _catalogue()
    bindings = ((name, op.binding) for name, op in list(_BY_RELAX_NAME.items()))
    return {name: b.legalize for name, b in bindings if isinstance(b, Stock) and b.legalize}


def read_call(call: relax.Expr) -> tuple[Node, Operands] | None:
    """A typed call as a node and its operands; None if no prototype describes it."""
    if not (isinstance(call, relax.Call) and isinstance(call.op, tvm.ir.Op)):
        return None
    _catalogue()
    op = _BY_RELAX_NAME.get(call.op.name)
    if op is None or (parsed := op.binding.parse(op, call)) is None:
        return None
    operands, attrs = parsed
    inputs = op.binding.describe(op, operands, attrs)
    results, absent = describe_all(call.ty), sum(operand is None for operand in operands)
    if None in results or inputs.count(None) != absent:
        return None
    return Node(op, inputs, tuple(filter(None, results)), attrs), operands
