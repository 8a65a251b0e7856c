"""An operator of the vendor's as a way to spell ours: its ports and attributes, both ways."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.prototype.declaration import Operands, Prototype
from op_strategies.prototype.opdef import Attr, ParamType, Port, spread
from op_strategies.prototype.registry import cann_forms, facts_of_type, find_op
from op_strategies.prototype.schema import schema
from op_strategies.prototype.tensors import TensorDesc, describe
from op_strategies.prototype.traits import Trait

# Before the type of one of our operators that the vendor's of the same name cannot spell.
ONNX_PREFIX = "ai.onnx::"
# Attributes that count what is there to be seen, or that choose among equal ways to compute.
_HINTS = frozenset(
    {"N", "validate_indices", "negative_index_support", "is_preprocessed", "sorted", "opImplMode"}
    | {"enable_hf32"}
)
_NUMERIC = Trait.ARITHMETIC | Trait.BOUNDED | Trait.FLOAT_TEST | Trait.GROWS | Trait.LAYER
_CHOOSING = ("Cast", "Where")  # which are arithmetic in any dtype


class Declaration(Protocol):
    """What an `OpDef` and a `CannForm` have in common."""

    @property
    def type(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def is_custom(self) -> bool: ...
    @property
    def inputs(self) -> Sequence[Port]: ...
    @property
    def outputs(self) -> Sequence[Port]: ...
    @property
    def attrs(self) -> Sequence[Attr]: ...


class CannForm:
    """One of the vendor's operators, in the record of the operator of ours that computes it.

    Args:
        signature: As for `schema`. An input that ends in "!" has to be a constant.
        build: Gives the Relax. It takes by name the inputs and attributes that it needs, as the
            record's `Cann` renames them; a constant input comes as a number or a list. What
            it does not take has to be absent or at its default. Without it, the record's operator
            is called.
        read: read(attrs, *descs) gives the attributes and constant inputs with which this form
            spells a call of the record's operator, or None. Of a record's forms, the first that
            can is the one that passes see. It is `by_name` unless there is a `build`.
        attrs: As for `schema`, or each an `Attr`.
    """

    is_custom = False

    def __init__(
        self,
        signature: str,
        build: Callable[..., relax.Expr] | None = None,
        read: Callable[..., Mapping[str, Any] | None] | None = None,
        /,
        **attrs: Any,
    ) -> None:
        self.type = self.name = signature.partition("(")[0]
        self._signature, self._attrs = signature, attrs
        self.build, self.read = build, read

    @functools.cached_property
    def _ports(self) -> tuple[Sequence[Port], Sequence[Port]]:
        return schema(self._signature.replace("!", ""))[1:3]

    @property
    def inputs(self) -> Sequence[Port]:
        return self._ports[0]

    @property
    def outputs(self) -> Sequence[Port]:
        return self._ports[1]

    @functools.cached_property
    def attrs(self) -> Sequence[Attr]:
        return [
            given if isinstance(given, Attr) else schema("X() -> y", **{name: given}).attrs[0]
            for name, given in self._attrs.items()
        ]

    def is_constant(self, port: Port) -> bool:
        return any(f"{start}{port.name}!" in self._signature for start in "( ")


def by_name(attrs: Mapping[str, Any], *_descs: Any) -> Mapping[str, Any]:
    """A `read` that leaves it to the names: see `Spelling.read`."""
    return attrs


@dataclass(frozen=True)
class Spelling:
    """A type of node as the vendor's interfaces show it: a form, or else our own prototype."""

    declared: Declaration
    ours: str  # the type of the record

    @property
    def type(self) -> str:
        """It tells a user's operator from a built-in one."""
        is_shadowed = not isinstance(self.declared, CannForm) and self.ours in cann_forms()
        prefix = "custom." if self.declared.is_custom else ONNX_PREFIX
        return prefix + self.declared.name if is_shadowed else self.declared.type

    def ports(self, count: int, attrs: Mapping[str, Any]) -> list[Port]:
        """The port of each of `count` inputs."""
        return spread(self.declared.inputs, count, attrs)

    def completed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        defaults = {a.name: a.default for a in self.declared.attrs if a.default is not None}
        return defaults | dict(given)

    def read(
        self, attrs: Mapping[str, Any], descs: Sequence[TensorDesc | None]
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        """The attributes and constant inputs that spell a call of our operator, if any do."""
        form = self.declared
        if not isinstance(form, CannForm):
            return {name: value for name, value in attrs.items() if value is not None}, {}
        reader = form.read or (None if form.build else by_name)
        if reader is None or (found := reader(attrs, *descs)) is None:
            return None
        names = [port.name for port in form.inputs] + [attr.name for attr in form.attrs]
        theirs = {self._renamed(name): name for name in names}
        kinds, op = {attr.name: attr for attr in form.attrs}, find_op(self.ours)
        usual = {attr.name: attr.default for attr in op.attrs} if op else {}
        shown, constants = {"N": len(descs)} if "N" in kinds else {}, {}
        for key, value in found.items():
            name = theirs.get(key, key)
            if key not in theirs and key in usual:
                if value != usual[key]:
                    return None
            elif value is not None and any(port.name == name for port in form.inputs):
                dtype = None if isinstance(value, np.ndarray) else f"int{32 << np.ndim(value)}"
                constants[name] = np.asarray(value, dtype)
            elif value is not None:
                shown[name] = _fitted(kinds[name], value) if name in kinds else value
        return self.completed(shown), constants

    def lower(
        self,
        operands: Operands,
        attrs: Mapping[str, Any],
        value_of: Callable[[relax.Expr], np.ndarray | None],
    ) -> relax.Expr:
        """The Relax, which may nest calls. The operands' types have to be known."""
        form, op = self.declared, find_op(self.ours)
        attrs, operands = self.completed(attrs), list(operands)
        for attr in form.attrs:
            if attr.required and attr.name not in attrs:
                raise AscendError(f"it needs the attribute {attr.name!r}")
        operands += [None] * (len(form.inputs) - len(operands))
        ports = self.ports(len(operands), attrs)
        if any(operand is not None for operand in operands[len(ports) :]):
            raise AscendError(f"it has {len(operands)} inputs, more than its prototype")
        for index, (port, operand) in enumerate(zip(ports, operands, strict=False)):
            if operand is None and port.param_type is not ParamType.OPTIONAL:
                raise AscendError(f"its input {index} ({port.name}) is unconnected")
        if not isinstance(form, CannForm):
            assert op is not None
            own = {attr.name: attrs[attr.name] for attr in op.attrs if attr.name in attrs}
            return op(*operands[: len(ports)], **own)
        dtypes = {getattr(describe(x), "dtype", "") for x in operands if x is not None}
        is_numeric = facts_of_type(self.ours).traits & _NUMERIC and self.ours not in _CHOOSING
        if is_numeric and dtypes == {"bool"}:
            raise AscendError("it takes numbers, not bool")
        given = dict(attrs)
        for port in form.inputs:
            mine = [x for at, x in zip(ports, operands, strict=False) if at is port]
            given[port.name] = mine if port.is_dynamic else mine[0]
            if form.is_constant(port) and mine[0] is not None:
                if (array := value_of(mine[0])) is None:
                    raise AscendError(f"its input {port.name!r} has to be a constant")
                given[port.name] = array.tolist()
        if form.build is None:
            assert op is not None
            return self._called(form, op, given)
        taken = self._taken(form, given, inspect.signature(form.build).parameters)
        return form.build(**taken)

    def _called(self, form: CannForm, op: Prototype, given: dict[str, Any]) -> relax.Expr:
        tensors: list[Any] = []
        for port in form.inputs:
            if not form.is_constant(port):
                tensors += given.pop(port.name) if port.is_dynamic else [given.pop(port.name)]
        kinds = {attr.name: attr for attr in op.attrs}
        taken = self._taken(form, given, kinds)
        return op(*tensors, **{name: _fitted(kinds[name], x) for name, x in taken.items()})

    def _taken(
        self, form: CannForm, given: Mapping[str, Any], wanted: Mapping[str, Any]
    ) -> dict[str, Any]:
        usual = dict.fromkeys(port.name for port in form.inputs)
        usual |= {attr.name: attr.default for attr in form.attrs}
        taken = {}
        for name, value in given.items():
            # As in CANN, an attribute that the prototype lacks is no alias of one that it has.
            key = self._renamed(name) if name in usual else name
            if key in wanted and (name in usual or key not in map(self._renamed, usual)):
                taken[key] = value
            elif name in usual and name not in _HINTS and not _is_usual(value, usual[name]):
                what = f"input {name!r}" if isinstance(value, relax.Expr) else f"{name}={value!r}"
                raise AscendError(f"tvm-ascend has no {form.type} with {what}")
        return taken

    def _renamed(self, name: str) -> str:
        cann = facts_of_type(self.ours).cann
        return cann.renamed.get(name) or cann.attrs.get(name, name)


def spelling_of(op_type: str) -> Spelling | None:
    """By the vendor's type, or by ours where the vendor has none of that name."""
    if (found := cann_forms().get(op_type)) is not None:
        return Spelling(found[1], found[0])
    op = find_op(op_type.removeprefix(ONNX_PREFIX))
    return None if op is None else Spelling(op, op.type)


def _is_usual(value: Any, default: Any) -> bool:
    return value is None if default is None else bool(value == default)


def _fitted(attr: Attr, value: Any) -> Any:
    """One side often has a list of one number where the other has the number."""
    if value is None:
        return None
    if attr.type == "list_int":
        return tuple(np.reshape(value, -1).tolist())
    if attr.type == "int" and np.size(value) != 1:
        raise AscendError(f"tvm-ascend takes one value for its {attr.name}, not {list(value)}")
    return attr.convert(int(np.reshape(value, ())) if attr.type == "int" else value)
