"""Calls a project's inference and tiling functions. `op_host/main.h` is the other end."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from op_strategies.base.errors import AscendError
from op_strategies.platform.units import FRACTAL_ROWS
from op_strategies.plugin.messages import UNKNOWN_SIZE, decode, encode, sizes_for_cpp
from op_strategies.plugin.project.ascendc.chips import platform_figures
from op_strategies.plugin.project.ascendc.enumerators import (
    dtype_enumerator,
    dtype_numbered,
    numbers,
)
from op_strategies.plugin.project.ascendc.processes import ask
from op_strategies.plugin.project.ascendc.records import Record
from op_strategies.prototype import Node, Port, TensorDesc, Workload, spread
from op_strategies.prototype.inference import signatures_of
from op_strategies.prototype.ports import Signature
from op_strategies.prototype.spellings import PLAIN_FORMATS

_MAX_BLOCKS = 65535


class Tiled(NamedTuple):
    """All that a tiling function leaves."""

    blocks: int
    key: int
    workspace_bytes: int  # with the system's part
    data: bytes
    template: Any  # the declaration of the kernel's template parameters, or None


class Slot(NamedTuple):
    """A port in one call."""

    port: Port
    tensors: Sequence[TensorDesc]
    format: str  # as the prototype names it
    dtype: str  # its first tensor's, or what one would have; empty if that is open


def describe_operators(program: Path) -> Sequence[Sequence[Any]]:
    failure, operators, _ = ask(program, ["operators"], "The constructor of an OpDef")
    if failure:
        raise AscendError(f"The constructor of an OpDef {failure.rstrip(',')}.")
    return list(operators)


def slots_of(workload: Workload) -> tuple[list[Slot], list[Slot]]:
    """Its inputs and outputs, under the first combination that they fit."""
    signature = workload.op.signature_on(workload.soc)
    assert signature is not None
    return _slots(workload, signature)


def _slots(node: Node, signature: Signature) -> tuple[list[Slot], list[Slot]]:
    def named(formats: Sequence[str], descs: Sequence[TensorDesc]) -> str:
        stored = descs[0].format.name if descs else formats[0]
        plain = (name for name in PLAIN_FORMATS if stored == "ND" and name in formats)
        return next(plain, stored)

    def side(ports: Sequence[Port], descs: Sequence[Any], combination: Any) -> list[Slot]:
        pairs = list(zip(spread(ports, len(descs), node.attrs), descs, strict=True))
        slots = []
        for port in ports:
            own = [desc for other, desc in pairs if other is port and desc is not None]
            dtype = own[0].dtype if own else "".join(combination[port].dtypes[:1])
            slots.append(Slot(port, own, named(combination[port].formats, own), dtype))
        return slots

    def mismatches(combination: Any) -> int:
        return sum(
            named(combination[p].formats, [d]) not in combination[p].formats for p, d in given
        )

    given = signature.given(node.inputs, node.outputs, node.attrs)
    best = min(signature.fitting(given), key=mismatches)
    return side(signature.inputs, node.inputs, best), side(signature.outputs, node.outputs, best)


@dataclass(frozen=True)
class Host:
    """One operator's functions, in the program that was built from `op_host/`."""

    program: Path
    record: Record

    def infer_shape(self, node: Node) -> list[tuple[int | None, ...]]:
        shapes = self._infer("shapes", node)
        if all(desc.is_static for desc in node.inputs if desc):
            return [tuple(None if size == UNKNOWN_SIZE else size for size in s) for s in shapes]
        # Arithmetic on the -1 of an open size could give any number, so only the rank counts.
        return [(None,) * len(shape) for shape in shapes]

    def infer_dtype(self, node: Node) -> list[str]:
        """An output that the function leaves out has the one dtype that the prototype allows."""
        ports = [port for port in node.op.outputs for _ in range(_count(node, port))]
        signature = _signature(node)
        fitting = signature.fitting(signature.given(node.inputs, (), node.attrs))
        dtypes = []
        for port, number in zip(ports, self._infer("dtypes", node), strict=True):
            own = signature.outputs[node.op.outputs.index(port)]
            possible = {dtype for combination in fitting for dtype in combination[own].dtypes}
            if number != numbers()["DT_UNDEFINED"]:
                inferred = dtype_numbered(number)
                if len(possible) == 1 and inferred not in possible:
                    # The function that msOpGen writes is often left so, as aclnn never calls it.
                    warnings.warn(
                        f"InferDataType of {self.record.type} makes {port.name!r} {inferred}. "
                        f"It is taken as {min(possible)}, which alone the prototype allows.",
                        stacklevel=1,
                    )
                else:
                    possible = {inferred}
            if len(possible) != 1:
                raise AscendError(f"it gave {port.name!r} no dtype. Call SetOutputDataType for it.")
            dtypes.append(possible.pop())
        return dtypes

    def tile(self, workload: Workload) -> Tiled:
        what = f"The tiling function of {self.record.type}"
        sides = (list(map(_for_cpp, side)) for side in slots_of(workload))
        request = "tiling", self.record.type, *sides, self._attrs(workload)
        tiled = Tiled(
            *_answer(self.program, (*request, platform_figures(workload.soc)), what, workload)
        )
        if not 1 <= tiled.blocks <= _MAX_BLOCKS:
            raise AscendError(
                f"{what} asks for {tiled.blocks} blocks for ({_given(workload)}). "
                f"Call SetBlockDim with a number from 1 to {_MAX_BLOCKS}."
            )
        return tiled._replace(key=tiled.key % 2**64, workspace_bytes=tiled.workspace_bytes % 2**64)

    def _infer(self, question: str, node: Node) -> Any:
        inputs = list(map(_for_cpp, _slots(node, _signature(node))[0]))
        unknown = (), (), *[numbers()["FORMAT_ND"]] * 2, numbers()["DT_UNDEFINED"], None
        outputs = [(port.name, [unknown] * _count(node, port)) for port in node.op.outputs]
        request = question, self.record.type, inputs, outputs, self._attrs(node)
        return _answer(self.program, request, "it", node)

    def _attrs(self, node: Node) -> list[tuple[str, str, Any]]:
        return [(attr.name, attr.type, node.attrs[attr.name]) for attr in self.record.attrs]


def _signature(node: Node) -> Signature:
    """A call is typed before its chip is known."""
    return next(
        s for s in signatures_of(node.op) if s.fitting(s.given(node.inputs, (), node.attrs))
    )


def _count(node: Node, port: Port) -> int:
    if not port.is_dynamic:
        return 1
    if (count := node.attrs[port.count_name]) is None and not port.follow:
        raise AscendError(f"it needs the attribute {port.count_name!r}.")
    return len(node.inputs_named(port.follow or "")) if count is None else int(count)


def _for_cpp(slot: Slot) -> tuple[str, list[tuple[Any, ...]]]:
    origin = {"NC1HWC0": "NCHW"}.get(slot.format, "ND")
    names = (slot.format if slot.format in PLAIN_FORMATS else origin), slot.format
    formats = [numbers()[f"FORMAT_{name}"] for name in names]

    def tensor(desc: TensorDesc) -> tuple[Any, ...]:
        stored = sizes_for_cpp(desc.storage_shape)
        if slot.format == "FRACTAL_NZ":  # the vendor counts the rows in fractals
            stored = (*stored[:-2], stored[-2] // FRACTAL_ROWS, FRACTAL_ROWS, stored[-1])
        dtype = numbers()[dtype_enumerator(desc.dtype)]
        return sizes_for_cpp(desc.shape), stored, *formats, dtype, desc.data

    return slot.port.name, list(map(tensor, slot.tensors))


def _answer(program: Path, request: Any, what: str, node: Node) -> Any:
    failure, result, doubts = _reply(program, encode(request), what)
    if failure:
        raise AscendError(f"{what} {failure} for ({_given(node)}).\n{doubts}".strip())
    return result


@functools.lru_cache(maxsize=1024)
def _reply(program: Path, request: bytes, what: str) -> Any:
    """A call is inferred many times. The program's name stands for its contents."""
    return ask(program, decode(request), what)


def _given(node: Node) -> str:
    ports = spread(node.op.inputs, len(node.inputs), node.attrs)
    return ", ".join(f"{p.name}: {d}" for p, d in zip(ports, node.inputs, strict=True) if d)
