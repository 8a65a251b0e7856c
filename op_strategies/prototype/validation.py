"""The rules that a prototype obeys. Each fault names its field."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.prototype.attributes import Attr
from op_strategies.prototype.binding import ABSENT, NODE_NAME
from op_strategies.prototype.blame import at
from op_strategies.prototype.declaration import Prototype
from op_strategies.prototype.ports import ParamType, Port, Signature, SocConfig, chip_key
from op_strategies.prototype.spellings import identifier
from op_strategies.prototype.traits import BUILT_IN_TRAITS, Cann, Trait

MAX_FIELDS = 256  # each of inputs, outputs and attributes


def count_attrs(op: Prototype) -> list[Attr]:
    """The attributes that dynamic ports bring. The last input needs none: it takes the rest."""
    declared = {attr.name for attr in op.attrs}
    names = (port.count_name for port in (*op.inputs[:-1], *op.outputs) if port.is_dynamic)
    return [Attr(name, "int") for name in dict.fromkeys(names) if name not in declared]


def check_prototype(op: Prototype) -> None:
    with at("The type of an operator"):
        identifier(op.name if isinstance(op.type, str) else op.type)
    with at(op.name):
        if not hasattr(op.binding, "is_custom"):
            raise AscendError("give the attributes by keyword, as attrs=[...].")
        for field, kind in (("inputs", Port), ("outputs", Port), ("attrs", Attr)):
            _require_list(field, getattr(op, field), kind)
        _check_lists(op.signature)
        if op.is_custom:
            _check_ports(op.signature)
            _check_attrs(op)
            _check_functions(op)
            _check_configs(op)
            _check_facts(op)


def _require_list(field: str, items: Any, kind: type) -> None:
    if not (isinstance(items, list | tuple) and all(isinstance(item, kind) for item in items)):
        raise AscendError(f"{field} must be a list of {kind.__name__}.")
    if len(items) > MAX_FIELDS:
        raise AscendError(f"{field} has {len(items)} entries, and the limit is {MAX_FIELDS}.")


def _require_distinct(field: str, names: Iterable[Any]) -> None:
    seen = set()
    for name in names:
        with at(field):
            if identifier(name) in seen:
                raise AscendError(f"{name!r} is declared twice.")
        seen.add(name)


def _check_lists(signature: Signature) -> None:
    paired = [
        (f"{field} of {port.name!r}", len(entries))
        for port in signature.ports
        for field, entries in (("dtypes", port.dtypes), ("formats", port.formats))
        if entries
    ]
    for place, length in paired:
        if length != paired[0][1]:
            raise AscendError(
                f"the paired lists differ in length: {length} in the {place}, and {paired[0][1]} "
                f"in the {paired[0][0]}. The n-th entries of all form one combination."
            )
    for position, port in enumerate(signature.ports):
        earlier = [other.name for other in signature.inputs[:position]]
        if port.follow is not None and port.follow not in earlier:
            raise AscendError(f"follow of {port.name!r}: {port.follow!r} is no earlier input.")


def _check_ports(signature: Signature) -> None:
    if not signature.outputs:
        raise AscendError("outputs is empty.")
    # As in the vendor's prototypes, an output may have the name of an input.
    _require_distinct("inputs", (port.name for port in signature.inputs))
    _require_distinct("outputs", (port.name for port in signature.outputs))
    for position, port in enumerate(signature.ports):
        is_input = position < len(signature.inputs)
        faults = {
            "dtypes and dtype_list exclude each other": port.dtypes and port.dtype_list,
            "formats and format_list exclude each other": port.formats and port.format_list,
            "value_depend is for inputs": port.value_depend and not is_input,
            "shape_depends_on_compute is for outputs": port.shape_depends_on_compute and is_input,
        }
        for fault in filter(faults.get, faults):
            raise AscendError(f"port {port.name!r}: {fault}.")


def _check_attrs(op: Prototype) -> None:
    _require_distinct("attrs", (attr.name for attr in op.attrs))
    counts = [port.count_name for port in op.signature.ports if port.is_dynamic]
    for attr in op.attrs:
        with at(f"attribute {attr.name!r}"):
            if attr.name in (ABSENT, NODE_NAME):
                raise AscendError("the name is reserved.")
            if attr.name in counts and attr.type != "int":
                raise AscendError("it counts the tensors of a dynamic port, so its type is int.")
            if attr.required and attr.default is not None:
                raise AscendError("a required attribute has no default.")
        with at(f"default of attribute {attr.name!r}"):
            attr.convert(attr.default)


def _check_functions(op: Prototype) -> None:
    for field in ("infer_shape", "infer_dtype", "verify", "formula", "flops", "evaluate"):
        if (function := getattr(op, field)) is not None and not callable(function):
            raise AscendError(f"{field} must be a function, not {function!r}.")
    all_required = all(port.param_type is ParamType.REQUIRED for port in op.signature.ports)
    if op.formula and not (op.inputs and len(op.outputs) == 1 and all_required):
        raise AscendError("formula needs required inputs, and one required output.")
    if op.formula and (op.infer_shape or op.socs or op.outputs[0].shape_depends_on_compute):
        raise AscendError("formula broadcasts the inputs on any chip: no infer_shape, and no socs.")


def _check_facts(op: Prototype) -> None:
    if not isinstance(op.traits, Trait):
        raise AscendError(f"traits must be members of Trait joined with |, not {op.traits!r}.")
    if not isinstance(op.needs_fp32, str):
        raise AscendError(f"needs_fp32 must be the reason in words, not {op.needs_fp32!r}.")
    if reserved := op.traits & BUILT_IN_TRAITS:
        raise AscendError(f"traits: {reserved.name} is for built-in operators.")
    if (op.coordinates, op.cann, op.onnx_form) != (None, Cann(), None):
        raise AscendError("coordinates, cann and onnx_form are for built-in operators.")
    if op.traits and not (op.inputs and op.inputs[0].param_type is ParamType.REQUIRED):
        raise AscendError("traits need a first input that is required.")
    is_typed = any(port.dtypes or port.dtype_list for port in op.inputs)
    is_widened = op.traits & (Trait.ACCUMULATES | Trait.GROWS)
    if is_widened and is_typed and not op.signature.takes("float32"):
        raise AscendError("traits: with ACCUMULATES or GROWS it has to take float32.")


def _check_configs(op: Prototype) -> None:
    if not isinstance(op.socs, Mapping | list | tuple):
        raise AscendError("socs must be a list of chips, or a dict from chips to SocConfig.")
    with at("socs"):
        keys = list(filter(None, map(chip_key, op.socs)))
        if len(set(keys)) < len(keys):
            raise AscendError("a chip or family is named twice.")
    for name, config in op.socs.items() if isinstance(op.socs, Mapping) else ():
        with at(f"socs[{name!r}]"):
            if not isinstance(config, SocConfig | None):
                raise AscendError(f"give a SocConfig or None, not {config!r}.")
            if config is not None:
                _check_overrides("inputs", config.inputs, op.inputs)
                _check_overrides("outputs", config.outputs, op.outputs)
                _check_lists(op.signature.overridden(config))
                _check_ports(op.signature.overridden(config))


def _check_overrides(field: str, ports: Sequence[Port], base: Sequence[Port]) -> None:
    _require_list(field, ports, Port)
    _require_distinct(field, (port.name for port in ports))
    originals = {port.name: port for port in base}
    for port in ports:
        if (original := originals.get(port.name)) is None:
            raise AscendError(f"{field}: the prototype has no {port.name!r} to replace.")
        for trait in ("is_dynamic", "shape_depends_on_compute"):
            if getattr(port, trait) != getattr(original, trait):
                raise AscendError(f"{field}: {trait} of {port.name!r} cannot depend on the chip.")
