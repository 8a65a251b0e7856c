"""Runs a project's verify and inference functions. `tvm_ascend/prototypes.h` is the other end."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from op_strategies.base.errors import AscendError
from op_strategies.plugin.library import Library, Session
from op_strategies.plugin.messages import UNKNOWN_RANK, UNKNOWN_SIZE, sizes_for_cpp, with_arrays
from op_strategies.prototype import Node, Port, spread
from op_strategies.prototype.inference import Settled

_SINGLE = -1  # the index, and the count, of a port that is not dynamic


class Function(NamedTuple):
    export: int
    name: str


class Inferred(NamedTuple):
    shapes: list[tuple[int | None, ...]]
    dtypes: list[str]
    attrs: Mapping[str, Any]  # those that the function has set, for the kernel


class _Output(NamedTuple):
    dtype: str
    dims: tuple[int, ...]
    greatest: tuple[int, ...]  # from its shape range


@dataclass(frozen=True)
class Inference:
    library: Library
    infer: Function
    verify: Function | None
    symbols: Mapping[tuple[str, str], str]

    def __call__(self, node: Node) -> Inferred:
        # As in CANN the verifier comes first, since inference may rely on it.
        if self.verify is not None:
            self._run(self.verify, node)
        session = self._run(self.infer, node)
        shapes, dtypes = [], []
        for port, index in _output_slots(node):
            output = session._outputs.get((port.name, index))
            try:
                shapes.append(_shape(node, port, output, session._lacks_value))
            except AscendError as error:
                raise AscendError(f"{self.infer.name} {error}{session._doubts()}") from None
            assert output is not None
            dtypes.append(output.dtype)
        return Inferred(shapes, dtypes, session._attrs)

    def _run(self, function: Function, node: Node) -> "_CallSession":
        session = _CallSession(node)
        if status := self.library.run(function.export, session, self._call(node)):
            ports = spread(node.op.inputs, len(node.inputs), node.attrs)
            given = (f"{p.name}: {d}" for p, d in zip(ports, node.inputs, strict=True) if d)
            said = "GRAPH_FAILED" if status == -1 else f"the status {status}"
            raise AscendError(
                f"{function.name} returned {said} for ({', '.join(given)}).{session._doubts()}"
            )
        return session

    def _call(self, node: Node) -> tuple[Any, ...]:
        """What `Operator::Bind` takes."""
        ports: list[tuple[Any, ...]] = []
        for port in node.op.inputs:
            descs = [(d.dtype, sizes_for_cpp(d.shape)) for d in node.inputs_named(port.name)]
            if port.is_dynamic:
                ports.append((True, port.name, len(descs), descs))
            else:
                ports.append((True, port.name, _SINGLE, descs or [("", [])]))
        named = self._dtypes_of_symbols(node)
        for port in node.op.outputs:
            only = port.dtype_list[0] if len(port.dtype_list) == 1 else "float32"
            start = named.get(self.symbols.get(("output", port.name), ""), only), ()
            count = _count(node, port)
            ports.append((False, port.name, count, [start] * abs(count)))
        attrs = [(name, value) for name, value in node.attrs.items() if value is not None]
        return node.op.name, attrs, ports

    def _dtypes_of_symbols(self, node: Node) -> dict[str, str]:
        kinds = {attr.name: attr.type for attr in node.op.attrs}
        named = {name: v for name, v in node.attrs.items() if v and kinds.get(name) == "type"}
        for (side, name), symbol in self.symbols.items():
            is_single = any(p.name == name and not p.is_dynamic for p in node.op.inputs)
            for desc in node.inputs_named(name) if side == "input" else ():
                if named.setdefault(symbol, desc.dtype) != desc.dtype and is_single:
                    raise AscendError(
                        f"{symbol} is {named[symbol]}, and the input {name!r} is {desc.dtype}."
                    )
        return named


def _count(node: Node, port: Port) -> int:
    if port.is_dynamic and node.attrs[port.count_name] is None:
        raise AscendError(f"it needs the attribute {port.count_name!r}.")
    return node.attrs[port.count_name] if port.is_dynamic else _SINGLE


def _output_slots(node: Node) -> list[tuple[Port, int]]:
    return [
        (port, index)
        for port in node.op.outputs
        for index in (range(_count(node, port)) if port.is_dynamic else [_SINGLE])
    ]


def _shape(
    node: Node, port: Port, output: _Output | None, lacks_value: bool
) -> tuple[int | None, ...]:
    """An output whose size the kernel sets has its greatest shape, if its range gives one."""
    if output is None or (lacks_value and not output.dims):
        raise AscendError(f"gave the output {port.name!r} no shape. Call UpdateOutputDesc for it.")
    if not output.dtype:
        raise AscendError(f"gave the output {port.name!r} no dtype.")
    if output.dims == (UNKNOWN_RANK,):
        raise AscendError(f"left the rank of {port.name!r} open. Give -1 for each open size.")
    if UNKNOWN_SIZE not in output.dims:
        return Settled(output.dims)
    if not port.shape_depends_on_compute and all(d.is_static for d in node.inputs if d):
        raise AscendError(
            f"left a size of {port.name!r} open: {list(output.dims)}. If the kernel sets it, "
            "the .ini file needs opInfo.subTypeOfInferShape=3 or 4."
        )
    opened = tuple(None if size == UNKNOWN_SIZE else size for size in output.dims)
    if not port.shape_depends_on_compute or len(output.greatest) != len(opened):
        return opened
    pairs = zip(opened, output.greatest, strict=True)
    greatest = tuple(most if size is None else size for size, most in pairs)
    return greatest if min(greatest) >= 0 else opened


class _CallSession(Session):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node = node
        self._outputs: dict[tuple[str, int], _Output] = {}
        self._attrs: dict[str, Any] = {}
        self._lacks_value = False
        self._notes: list[str] = []

    def _doubts(self) -> str:
        """What may explain a failure."""
        return "".join(f"\n{note}" for note in list(dict.fromkeys(self._notes))[:10])

    def output(
        self, port: str, index: int, desc: tuple[str, tuple[int, ...]], greatest: Sequence[int]
    ) -> None:
        self._outputs[port, index] = _Output(*desc, tuple(greatest))

    def input_value(self, port: str, index: int) -> Any:
        descs = self._node.inputs_named(port)[max(index, 0) :]
        if descs and descs[0].data is None:
            self._lacks_value = True
            self._notes.append(f"It asked for the value of {port!r}, which is no constant.")
        return descs[0].value if descs else None

    def no_port(self, is_input: bool, port: str, index: int) -> None:
        name = " ".join([repr(port)] * bool(port) + [str(index)] * (index != _SINGLE))
        side = "input" if is_input else "output"
        self._notes.append(f"It asked for the {side} {name}, which the call does not have.")

    def set_attr(self, name: str, value: Any) -> None:
        self._attrs[name] = with_arrays(value)

    def log(self, level: str, file: str, line: int, text: str) -> None:
        if level in ("WARNING", "ERROR"):
            self._notes.append(f"[{level}] {os.path.basename(file)}:{line} {text}")
