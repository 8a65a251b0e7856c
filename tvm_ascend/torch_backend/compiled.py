"""Runs one of Dynamo's graphs, compiled for each set of weights and numbers that it meets."""

import copy
import weakref
import zlib
from collections import deque
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import tvm_ascend.model
from op_strategies.base import forks
from op_strategies.base.errors import AscendError, InternalError, suggestion, warn
from tvm_ascend.frontend.exported import Limits, as_bytes, check_limits
from tvm_ascend.frontend.pytorch.programs import Translation
from tvm_ascend.frontend.pytorch.tensors import without_torch
from tvm_ascend.model import Model
from tvm_ascend.runtime.dispatch import MAX_VARIANTS
from tvm_ascend.torch_backend.capture import (
    Captured,
    example_of,
    is_number,
    name_modules,
    sets_grad_mode,
)
from tvm_ascend.torch_backend.results import Results, refuse_overlaps

RUNS: ContextVar[list[Model] | None] = ContextVar("each model as it was after a run", default=None)
_OPTIONS = ("soc", "precision", "keep_fp32", "records", "opt_level")


@dataclass(frozen=True)
class _Variant:
    model: Model
    numbers: str  # as text, in which NaN equals itself and -0.0 is not 0.0
    inputs: Mapping[str, int]  # the position of each among the arguments
    limits: Limits

    def accepts(self, args: Sequence[Any], numbers: str) -> bool:
        shapes = {name: tuple(args[at].shape) for name, at in self.inputs.items()}
        try:
            check_limits(self.limits, shapes)
        except AscendError:
            return False
        return numbers == self.numbers and all(x.fits(shapes[x.name]) for x in self.model.inputs)


@dataclass(frozen=True)
class _Frozen:
    """All that has been compiled with one set of weights as constants."""

    checksums: Mapping[int, int]
    variants: deque[_Variant]
    watchers: Sequence[object]  # drop it when a weight is gone


class CompiledGraph:
    """Dynamo gives the same graph other weights too: those of each module of the same class."""

    def __init__(self, graph: torch.fx.GraphModule, options: Mapping[str, Any]) -> None:
        name_modules(graph.graph)
        self._graph, self._options, self._lock = graph, dict(options), forks.Lock()
        nodes = graph.graph.find_nodes(op="placeholder")
        examples = list(map(example_of, nodes))
        self._results = Results(examples, list(map(example_of, graph.graph.output_node().args[0])))
        self._grad_mode = [n.args[0] for n in graph.graph.nodes if sets_grad_mode(n)][-1:]
        self._numbers = [
            at
            for at, node in enumerate(nodes)
            if is_number(node) or not torch.is_tensor(examples[at])
        ]
        self._tensors = [at for at in range(len(nodes)) if at not in self._numbers]
        self._weights = {at for at in self._tensors if _is_weight(nodes[at])}
        self._changed: list[int] = []  # the arguments that the graph changes in place
        self._frozen: dict[tuple[int, ...], _Frozen] = {}
        self._free: dict[int, list[int]] = {}
        axes = {}
        for at in sorted(set(self._tensors) - self._weights):
            for axis, size in enumerate(examples[at].shape):
                if isinstance(size, torch.SymInt):
                    self._free.setdefault(at, []).append(axis)
                    axes[size.node.expr] = at, axis
        # Those numbers that are sizes of tensors. With any other, each shape is exported anew.
        symbols = {
            at: example.node.expr
            for at, example in enumerate(examples)
            if isinstance(example, torch.SymInt) and nodes[at].users
        }
        self._sizes = {at: axes[symbol] for at, symbol in symbols.items() if symbol in axes}
        self._unread = {at for at in self._numbers if not nodes[at].users}
        if any(symbols[at].free_symbols for at in symbols.keys() - self._sizes.keys()):
            self._free, self._sizes = {}, {}

    def run(self, *args: Any) -> list[Any]:
        if unknown := next((name for name in self._options if name not in _OPTIONS), None):
            raise AscendError(
                f"The backend has no option {unknown!r}.{suggestion(str(unknown), _OPTIONS)} "
                f"It takes {', '.join(_OPTIONS)}."
            )
        if devices := {str(args[at].device) for at in self._tensors} - {"cpu"}:
            raise AscendError(
                f"The simulated chip takes tensors on the CPU, not on {min(devices)}."
            )
        arrays = {at: without_torch(args[at]) for at in self._tensors}
        with self._lock:
            variant = self._variant(args, arrays)
        outputs: Mapping[str, np.ndarray] = {}
        if variant is not None:
            refuse_overlaps(arrays, self._changed)
            model = copy.copy(variant.model)  # keeps this run's profile
            outputs = model.run({name: arrays[at] for name, at in variant.inputs.items()})
            if (runs := RUNS.get()) is not None:
                runs.append(model)
        results = self._results.of(args, list(outputs.values()), self._changed)
        for mode in self._grad_mode:
            torch.set_grad_enabled(mode)
        return results

    def _variant(self, args: Sequence[Any], arrays: Mapping[int, np.ndarray]) -> _Variant | None:
        """None if the graph computes nothing, as when it only takes views."""
        while True:
            variants = self._frozen_for(args, arrays).variants
            fixed = {at: _number(args[at]) for at in self._numbers if at not in self._sizes}
            numbers = repr([fixed[at] for at in fixed if at not in self._unread])
            if found := next((v for v in variants if v.accepts(args, numbers)), None):
                return found
            fixed |= {at: args[at] for at in self._weights}
            captured = Captured(
                self._graph, fixed, self._sizes, self._results.computed, self._changed
            )
            try:
                translation = Translation(captured.export(args, self._free))
                if changed := _changed_by(translation, captured):
                    self._changed = [*self._changed, *changed]
                    self._weights -= set(changed)
                    self._frozen.clear()
                    continue
                if not self._results.computed and not self._changed:
                    return None
                variants.appendleft(self._compiled(translation, captured.inputs, numbers))
                return variants[0]
            except AscendError as error:
                if not self._free or isinstance(error, InternalError):
                    raise
                self._free, self._sizes = {}, {}  # the exporter can do more with fixed sizes

    def _frozen_for(self, args: Sequence[Any], arrays: Mapping[int, np.ndarray]) -> _Frozen:
        """It reads all the weights, since a change through `.data` or NumPy leaves no mark."""
        key = tuple(id(args[at]) for at in sorted(self._weights))
        checksums = {at: zlib.crc32(as_bytes(arrays[at])) for at in self._weights}
        if known := self._frozen.get(key):
            if not (new := {at for at in checksums if checksums[at] != known.checksums[at]}):
                return known
            if not any(isinstance(args[at], torch.nn.Parameter) for at in new):
                self._weights -= new  # a buffer that changes by itself is state, so an input
                self._frozen.clear()
                return self._frozen_for(args, arrays)
        frozen = self._frozen
        watchers = [weakref.ref(args[at], lambda _: frozen.pop(key, None)) for at in self._weights]
        frozen[key] = _Frozen(checksums, deque(maxlen=MAX_VARIANTS), watchers)
        return frozen[key]

    def _compiled(self, translation: Translation, inputs: Sequence[int], numbers: str) -> _Variant:
        exported, options = translation.exported(), dict(self._options)
        if kept := options.get("keep_fp32"):
            kept = {kept} if isinstance(kept, str) else set(kept)
            options["keep_fp32"] = kept & {node.name for node in exported.proto.graph.node}
            if absent := sorted(kept - options["keep_fp32"]):
                warn(f"keep_fp32 names {absent}, which one of the model's graphs does not have.")
        model = tvm_ascend.model.compile(exported, **options)
        places = {spec.name: at for spec, at in zip(model.inputs, inputs, strict=True)}
        return _Variant(model, numbers, places, exported.limits)


def _is_weight(node: torch.fx.Node) -> bool:
    """Dynamo marks the tensors that belong to a module."""
    is_marked = node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    return bool(is_marked) or isinstance(example_of(node), torch.nn.Parameter)


def _number(value: Any) -> Any:
    return value.item() if torch.is_tensor(value) else value


def _changed_by(translation: Translation, captured: Captured) -> list[int]:
    inputs = dict(zip(translation.inputs, captured.inputs, strict=True))
    return [
        *map(int, translation.changed_weights),
        *(inputs[x] for x in translation.changed_inputs),
    ]
