"""A compiled `OpDef`, as ports, attributes and chips. `op_host/describe.h` is the other end."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from op_strategies.base.errors import AscendError
from op_strategies.plugin.project.ascendc.enumerators import dtype_numbered, enumerator
from op_strategies.plugin.project.prototypes import default_of
from op_strategies.prototype import Attr, Node, Port, SocConfig
from op_strategies.prototype.blame import at
from op_strategies.prototype.ports import chip_key

_OPTIONS = ("IGNORE", "optional", "required", "dynamic")  # ops::Option


class Param(NamedTuple):
    """An input or output, with the vendor's numbers."""

    name: str
    kind: int
    dtypes: Sequence[int]
    dtype_list: Sequence[int]
    formats: Sequence[int]
    format_list: Sequence[int]
    dtype_of: str  # the input that it follows in this, or nothing
    format_of: str
    shape_of: str
    value_depend: int
    shape_depends_on_compute: bool
    initial: Sequence[tuple[int, int | float]]  # each a ScalarType and a number


class Config(NamedTuple):
    soc: str
    inputs: Sequence[Param]
    outputs: Sequence[Param]
    needs_check: bool
    settings: Mapping[str, str]


class TilingClass(NamedTuple):
    name: str
    # Each has a name, a C++ type or a nested class, and a count if it is an array.
    fields: Sequence[tuple[str, Any, int]]


class Record(NamedTuple):
    type: str
    inputs: Sequence[Param]
    outputs: Sequence[Param]
    attrs: Sequence[Attr]
    configs: Sequence[Config]  # of the chips that AddConfig names, with the ports in full
    infers_shapes: bool
    infers_dtypes: bool
    has_tiling: bool
    has_check: bool
    selects_formats: bool
    tiling_classes: Sequence[tuple[str, TilingClass]]  # the whole project's, each with its owner

    def config_for(self, names: Sequence[str]) -> Config:
        """That of the first of these chips or families that has one."""
        found = (each for name in names for each in self.configs if chip_key(each.soc) == name)
        return next(found, Config("", self.inputs, self.outputs, False, {}))


def read_record(described: Sequence[Any]) -> Record:
    op_type, inputs, outputs, attrs, configs, value_inputs, *facts, classes = described
    inputs, outputs = ([Param(*port) for port in side] for side in (inputs, outputs))
    for number in value_inputs:
        if not 0 <= number < len(inputs):
            raise AscendError(f"InputsDataDependency names the input {number}, and there is none.")

    def needing_values(params: Sequence[Param]) -> list[Param]:
        required = _OPTIONS.index("required")
        return [
            param._replace(value_depend=param.value_depend or required * (number in value_inputs))
            for number, param in enumerate(params)
        ]

    by_chip = {}  # a later configuration of a chip replaces an earlier one
    for soc, own_inputs, own_outputs, needs_check, settings in configs:
        with at(f"AddConfig({soc!r})"):
            sides = (
                needing_values(_overridden(inputs, own_inputs)),
                _overridden(outputs, own_outputs),
            )
        by_chip[chip_key(soc) or soc] = Config(soc, *sides, needs_check, dict(settings))
    owned = [(owner, TilingClass(*each)) for owner, each in classes]
    inputs, attrs = needing_values(inputs), [_attr(*attr) for attr in attrs]
    return Record._make([op_type, inputs, outputs, attrs, list(by_chip.values()), *facts, owned])


def _attr(name: str, kind: str, is_required: bool, default: Any) -> Attr:
    if not kind:
        raise AscendError(f"the attribute {name!r} has no type. Call Int, Float or the like.")
    return Attr(name, kind, None if is_required else default_of(default, kind), is_required)


def _overridden(params: Sequence[Param], described: Sequence[Any]) -> list[Param]:
    """What a chip's port leaves unsaid is inherited, apart from its kind and its ValueDepend."""
    merged = {param.name: param for param in params}
    for own in (Param(*port) for port in described):
        if (base := merged.get(own.name)) is None:
            raise AscendError(f"the prototype has no {own.name!r} to replace.")
        changes: dict[str, Any] = {"kind": own.kind, "value_depend": own.value_depend}
        for group in (
            ("dtypes", "dtype_list", "dtype_of"),
            ("formats", "format_list", "format_of"),
            *((field,) for field in ("shape_of", "shape_depends_on_compute", "initial")),
        ):
            if any(getattr(own, field) for field in group):
                changes |= {field: getattr(own, field) for field in group}
        merged[own.name] = base._replace(**changes)
    return list(merged.values())


def ports_of(sides: Record | Config) -> tuple[list[Port], list[Port]]:
    inputs: list[Port] = []
    for param in sides.inputs:
        inputs.append(_port(param, inputs, None))  # the vendor's inputs never follow in shape
    return inputs, [_port(p, inputs, p.shape_of or p.dtype_of or None) for p in sides.outputs]


def socs_of(record: Record) -> dict[str, SocConfig | None]:
    usual = ports_of(record)
    socs: dict[str, SocConfig | None] = {}
    for config in record.configs:
        sides = zip(ports_of(config), usual, strict=True)
        own = [[port for port in ports if port not in others] for ports, others in sides]
        socs[config.soc] = SocConfig(*own) if any(own) else None
    return socs


def _port(param: Param, inputs: Sequence[Port], follow: str | None) -> Port:
    """`Port.follow` stands for all three of the vendor's kinds. Any other is copied."""

    def source(name: str) -> Port:
        if (found := next((port for port in inputs if port.name == name), None)) is None:
            raise AscendError(f"{param.name!r} follows {name!r}, which is no earlier input.")
        return found

    with at(f"port {param.name!r}"):
        port = Port(
            param.name,
            list(map(dtype_numbered, param.dtypes)),
            _OPTIONS[param.kind],
            follow,
            dtype_list=list(map(dtype_numbered, param.dtype_list)),
            formats=[enumerator("FORMAT_", number) for number in param.formats],
            format_list=[enumerator("FORMAT_", number) for number in param.format_list],
            value_depend=_OPTIONS[param.value_depend] if param.value_depend else None,
            shape_depends_on_compute=param.shape_depends_on_compute,
        )
    if param.dtype_of not in ("", follow):
        other = source(param.dtype_of)
        port = replace(port, dtypes=other.dtypes, dtype_list=other.dtype_list)
    if param.format_of not in ("", follow):
        other = source(param.format_of)
        port = replace(port, formats=other.formats, format_list=other.format_list)
    return port


def unequal_followers(record: Record, node: Node) -> str | None:
    """A copied `dtype_list` would let an input differ from the one that it follows."""
    for param in (each for each in record.inputs if each.dtype_of):
        descs = (*node.inputs_named(param.name), *node.inputs_named(param.dtype_of))
        if len({desc.dtype for desc in descs}) > 1:
            return f"its input {param.name!r} follows {param.dtype_of!r}, but has another dtype"
    return None
