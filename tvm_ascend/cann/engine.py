"""What the vendor's Graph Engine does with a built graph: its sessions, which run it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError, suggestion
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.platform.soc import DEFAULT_SOC, get_soc
from relay_passes.custom import Graph
from relay_passes.custom.cann.support import with_options
from tvm_ascend.es import cann_import
from tvm_ascend.model import Model, compile
from tvm_ascend.runtime.signature import Input

# The values of ge.exec.precision_mode and ge.exec.precision_mode_v2 that ask for float16.
_NARROWING = (
    *("force_fp16", "allow_fp32_to_fp16", "allow_mix_precision", "allow_mix_precision_fp16"),
    *("fp16", "mixed_float16"),
)
# Those under which the dtypes stay.
_KEEPING = (
    *("", "must_keep_origin_dtype", "force_fp32", "cube_fp16in_fp32out", "allow_fp32_to_bf16"),
    *("allow_mix_precision_bf16", "origin", "mixed_bfloat16", "mixed_hif8", "cube_hif8"),
)
_global_options: dict[str, str] = {}


def initialize(options: Mapping[str, str]) -> None:
    """These are the defaults of later sessions."""
    _settings(options)
    _global_options.update(options)


def finalize() -> None:
    _global_options.clear()


def _settings(options: Mapping[str, str]) -> dict[str, Any]:
    """Of the other options none changes a value."""
    mode = options.get("ge.exec.precision_mode_v2") or options.get("ge.exec.precision_mode", "")
    if mode not in (*_NARROWING, *_KEEPING):
        hint = suggestion(mode, _NARROWING + _KEEPING)
        raise AscendError(f"There is no precision mode {mode!r}.{hint}")
    soc = get_soc(options.get("ge.socVersion") or DEFAULT_SOC)
    return {"soc": soc, "precision": "fp16" if mode in _NARROWING else "origin"}


@dataclass
class _Added:
    graph: Graph
    options: Mapping[str, str]
    models: dict[tuple[Input, ...], Model] = field(default_factory=dict)


class Session:
    """It compiles a graph once for each set of input types, and keeps its graphs' variables."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self._options = {**_global_options, **options}
        self._graphs: dict[int, _Added] = {}
        self.variables: dict[str, np.ndarray] = {}

    def add(self, number: int, graph: Graph, options: Mapping[str, str]) -> None:
        if number in self._graphs:
            raise AscendError(f"The session already has a graph {number}.")
        _settings(options := {**self._options, **options})
        self._graphs[number] = _Added(graph, options)

    def remove(self, number: int) -> None:
        self._added(number)
        del self._graphs[number]

    def compile(self, number: int, like: Sequence[np.ndarray] = ()) -> None:
        """For inputs like these. With none, a graph waits for its run unless all have sizes."""
        added = self._added(number)
        inputs = tuple(self._feeds(number, like)) if like else cann_import.inputs_of(added.graph)
        if all(x.shape is not None and None not in x.shape for x in inputs):
            self._model(added, inputs)

    def run(self, number: int, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        added, feeds = self._added(number), self._feeds(number, arrays)
        given = {spec.name: array for spec, array in feeds.items()}
        results = list(self._model(added, tuple(feeds)).run(given).values())
        outputs = len(added.graph.outputs)
        self.variables |= zip(list(given)[len(arrays) :], results[outputs:], strict=True)
        return results[:outputs]

    def _feeds(self, number: int, arrays: Sequence[np.ndarray]) -> dict[Input, np.ndarray]:
        """The graph's inputs, and then its variables."""
        graph = self._added(number).graph
        declared, count = cann_import.inputs_of(graph), len(graph.inputs)
        if len(arrays) != count:
            raise AscendError(f"Graph {number} has {count} inputs, and was given {len(arrays)}.")
        arrays = [*arrays, *map(self._variable, declared[count:])]
        return {_fitted(spec, x): x for spec, x in zip(declared, arrays, strict=True)}

    def _added(self, number: int) -> _Added:
        if number not in self._graphs:
            raise AscendError(f"The session has no graph {number}.")
        return self._graphs[number]

    def _variable(self, spec: Input) -> np.ndarray:
        if spec.shape is None or None in spec.shape:
            raise AscendError(f"The variable {spec.name!r} needs fixed sizes.")
        shape: Any = spec.shape
        return self.variables.get(spec.name, np.zeros(shape, numpy_dtype(spec.dtype)))

    def _model(self, added: _Added, inputs: tuple[Input, ...]) -> Model:
        if inputs not in added.models:
            module = cann_import.to_relax(added.graph, inputs)
            with with_options(added.options):
                added.models[inputs] = compile(module, **_settings(added.options))
        return added.models[inputs]


def _fitted(spec: Input, array: np.ndarray) -> Input:
    found = replace(spec, dtype=array.dtype.name, shape=array.shape)
    if spec.shape is None:
        return found
    sizes = zip(spec.shape, array.shape, strict=False)
    fits = len(spec.shape) == array.ndim and all(own in (None, size) for own, size in sizes)
    if not fits or spec.dtype != found.dtype:
        wanted = [-1 if size is None else size for size in spec.shape]
        raise AscendError(
            f"Input {spec.name!r} is {spec.dtype}{wanted}, "
            f"and was given {found.dtype}{list(array.shape)}."
        )
    return found
