"""The template arguments that a tiling key stands for. `op_host/templates.h` makes the key."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from op_strategies.base.errors import AscendError
from op_strategies.plugin.project.ascendc.enumerators import dtype_numbered, element_type

# The kernel's task type, by the numbers of ASCENDC_TPL_AIV_ONLY and its kin.
_TASK_TYPES = {
    0: "AIV_ONLY",
    1: "AIC_ONLY",
    4: "MIX_AIV_1_0",
    5: "MIX_AIC_1_0",
    6: "MIX_AIC_1_1",
    7: "MIX_AIC_1_2",
}


class _Parameter(NamedTuple):
    name: str
    kind: str
    bits: int
    values: Sequence[int]


class Instance(NamedTuple):
    arguments: Sequence[str] = ()  # as C++
    task_type: str = ""


def instance_for(template: Any, key: int) -> Instance:
    """The vendor builds only the combinations of ASCENDC_TPL_SEL, so any other is refused."""
    if template is None:
        return Instance()
    parameters = [_Parameter(*each) for each in template[0]]
    chosen, rest = {}, key
    for name, kind, bits, values in parameters:
        rest, code = divmod(rest, 2**bits)
        chosen[name] = dict(enumerate(values)).get(code, -1) if kind == "listed" else code
    for described in template[1] * (rest == 0):
        selection = [_Parameter(*each) for each in described]
        allowed = {each.name: each.values for each in selection}
        if all(value in allowed.get(name, ()) for name, value in chosen.items()):
            cores = (chosen.get(p.name, p.values[0]) for p in selection if p.kind == "cores")
            arguments = [_spelled(each, chosen[each.name]) for each in parameters]
            return Instance(arguments, _TASK_TYPES.get(next(cores, -1), ""))
    listed = ", ".join(f"{name}={value}" for name, value in chosen.items())
    raise AscendError(f"ASCENDC_TPL_SEL has no combination for the tiling key {key} ({listed}).")


def _spelled(parameter: _Parameter, value: int) -> str:
    return element_type(dtype_numbered(value)) if parameter.kind == "type" else str(value)
