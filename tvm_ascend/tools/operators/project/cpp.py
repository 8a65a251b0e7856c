"""What the templates of an Ascend C project need: the prototype as C++ spells it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from op_strategies.base.errors import AscendError
from op_strategies.plugin.project.ascendc.enumerators import dtype_enumerator
from op_strategies.prototype import Attr, OpDef, ParamType, Port
from tvm_ascend.cann import spelling

_ATTR_SETTERS = {
    **{kind: kind.title() for kind in ("int", "float", "bool", "string")},
    **{f"list_{kind}": f"List{kind.title()}" for kind in ("int", "float", "bool")},
    "list_list_int": "ListListInt",
}


def facts(op: OpDef, cases: Iterable[tuple[Sequence[str], Sequence[str]]]) -> Mapping[str, Any]:
    """Each case has the dtypes of the inputs, and of the outputs."""
    names = {port.name for port in op.inputs}
    macros = [f"DTYPE_{port.name.upper()}" for port in op.inputs]
    macros += [f"DTYPE_{port.name.upper()}{'_REF' * (port.name in names)}" for port in op.outputs]
    if len(set(macros)) < len(macros):
        raise AscendError(f"{op.name}: two ports would have one DTYPE_ macro. Rename one.")
    if spelling.Names()(op.name) != op.name:
        raise AscendError(f"{op.name} cannot be the name of a class in C++. Rename it.")
    getters = {
        n: f"GetDynamicInputDataType({n}, 0)"
        if port.is_dynamic
        else f"GetRequiredInputDataType({n})"
        for n, port in enumerate(op.inputs)
        if port.param_type is not ParamType.OPTIONAL
    }
    rules: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for inputs, outputs in cases:
        given = tuple((getter, dtype_enumerator(inputs[n])) for n, getter in getters.items())
        rules.setdefault(given, list(map(dtype_enumerator, outputs)))
    return {
        "function": spelling.Names()(op.kernel_name),
        "input_types": macros[: len(op.inputs)],
        "output_types": macros[len(op.inputs) :],
        "dtype_rules": rules,
        "has_lists": any(port.is_dynamic for port in op.signature.ports),
    }


def port_calls(port: Port) -> list[str]:
    calls = [f"ParamType({port.param_type.name})"]
    for method, names in (
        ("DataType", list(map(dtype_enumerator, port.dtypes))),
        ("DataTypeList", list(map(dtype_enumerator, port.dtype_list))),
        ("Format", [f"FORMAT_{name}" for name in port.formats]),
        ("FormatList", [f"FORMAT_{name}" for name in port.format_list]),
    ):
        calls += [f"{method}({{{', '.join(f'ge::{name}' for name in names)}}})"] * bool(names)
    return calls


def attr_calls(attr: Attr) -> str:
    if attr.type not in _ATTR_SETTERS:
        raise AscendError(
            f"The attribute {attr.name!r} is of type {attr.type}, which an OpDef in C++ cannot "
            f"declare. Choose from {', '.join(_ATTR_SETTERS)}."
        )
    default = attr.convert(attr.default)
    value = "" if default is None else _literal(attr.type, default)
    need = "REQUIRED" if attr.required else "OPTIONAL"
    return f"AttrType({need}).{_ATTR_SETTERS[attr.type]}({value})"


def _literal(kind: str, value: Any) -> str:
    if kind.startswith("list_"):
        return f"{{{', '.join(_literal(kind.removeprefix('list_'), item) for item in value)}}}"
    return spelling.scalar(kind, value, "ge::")
