"""What a model is compiled from: anything that gives a Relax module for given input shapes."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import tvm
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc
from relay_passes.custom import Graph
from relay_passes.ir.names import input_names
from tvm_ascend import es
from tvm_ascend.es import cann_file, cann_import
from tvm_ascend.es.graph_file import is_graph_file
from tvm_ascend.frontend import pytorch
from tvm_ascend.frontend.caches import Cache, caches_of
from tvm_ascend.frontend.deciding import switches
from tvm_ascend.frontend.exported import Exported
from tvm_ascend.frontend.model import MAX_TRIPS, OnnxModel
from tvm_ascend.prepare.entry import ENTRY, inputs_of, outputs_of, with_entry
from tvm_ascend.prepare.widening import Ranged
from tvm_ascend.runtime.dimensions import Dimensions
from tvm_ascend.runtime.signature import Input

Shapes = Mapping[str, tuple[int, ...]]
Values = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Source:
    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]
    # Takes the shapes of the inputs, and the values of those that decide a shape.
    specialise: Callable[[Shapes, Values], tvm.IRModule]
    switches: tuple[str, ...] = ()  # the inputs that choose a branch
    caches: tuple[Cache, ...] = ()
    key: object = None  # equal for the same part of one model

    def deciding(self, arrays: Values) -> dict[str, np.ndarray]:
        """Copies of those that decide a shape."""
        return {x.name: np.array(arrays[x.name]) for x in self.inputs if x.decides_shape}

    def cut(self, shapes: Shapes, values: Values) -> tuple[tvm.IRModule, "Source | None"]:
        """Its first stage, and what follows where the data decides a size."""
        return self.specialise(shapes, values), None

    def padded(
        self, shapes: Ranged, values: Values, narrows_caches: bool
    ) -> tuple[tvm.IRModule, Dimensions]:
        """For ranges of sizes. `values` has those of the switches too."""
        raise AscendError("Only a model that comes as ONNX can be padded.")


@dataclass(frozen=True, kw_only=True)
class _OnnxSource(Source):
    model: OnnxModel
    max_trips: int
    memory_bytes: int

    @classmethod
    def of(cls, model: OnnxModel, max_trips: int, memory_bytes: int) -> "_OnnxSource":
        inputs = tuple(
            Input(v.name, v.dtype, v.shape, v.name in model.shape_inputs) for v in model.inputs
        )
        return cls(
            inputs,
            tuple(value.name for value in model.outputs),
            lambda shapes, values: model.to_relax(shapes, values, max_trips, memory_bytes),
            switches(model.graph),
            tuple(caches_of(model.graph)),
            (inputs, tuple((node.name, node.inputs, node.outputs) for node in model.graph.nodes)),
            model=model,
            max_trips=max_trips,
            memory_bytes=memory_bytes,
        )

    def cut(self, shapes: Shapes, values: Values) -> tuple[tvm.IRModule, Source | None]:
        mod, rest = self.model.first_stage(shapes, values, self.max_trips, self.memory_bytes)
        return mod, self.of(rest, self.max_trips, self.memory_bytes) if rest else None

    def padded(
        self, shapes: Ranged, values: Values, narrows_caches: bool
    ) -> tuple[tvm.IRModule, Dimensions]:
        return self.model.padded(shapes, values, narrows_caches, self.max_trips, self.memory_bytes)


def open_source(model: Any, soc: Soc, max_trips: int | None = None) -> Source:
    if isinstance(model, Source):
        return model
    if isinstance(model, str | os.PathLike) and pytorch.is_file(model):
        model = pytorch.read_file(model)
    if isinstance(model, str | os.PathLike) and is_graph_file(model):
        if cann_file.is_one(model):
            return _cann_source(cann_file.load(model))
        model = es.load(model)
    if isinstance(model, es.Graph):
        model = model.editable()
    if isinstance(model, Graph):
        model = model.to_module()
    if isinstance(model, str | os.PathLike | onnx.ModelProto | Exported):
        model = OnnxModel(model)
    if isinstance(model, OnnxModel):
        trips = MAX_TRIPS if max_trips is None else max_trips
        return _OnnxSource.of(model, trips, soc.memory_bytes)
    if isinstance(model, tvm.IRModule | relax.Function):
        mod = with_entry(model)
        main = mod[ENTRY]
        return Source(inputs_of(main), outputs_of(main), lambda shapes, _: _sized(mod, shapes))
    raise AscendError(
        f"Cannot compile a {type(model).__name__}. Give the path of an ONNX or .pt2 file, an "
        "onnx.ModelProto, a PyTorch module or ExportedProgram, an IRModule or an Eager Style graph."
    )


def _cann_source(graph: Graph) -> Source:
    inputs = cann_import.inputs_of(graph)

    def specialise(shapes: Shapes, _values: Values) -> tvm.IRModule:
        return cann_import.to_relax(graph, [replace(x, shape=shapes[x.name]) for x in inputs])

    return Source(inputs, cann_import.output_names(graph), specialise)


def _sized(mod: tvm.IRModule, shapes: Shapes) -> tvm.IRModule:
    main = mod[ENTRY]
    sizes: dict[tirx.Var, int] = {}
    for name, param in zip(input_names(main), main.params, strict=True):
        if isinstance(param.ty.shape, relax.ShapeExpr):
            for symbol, size in zip(param.ty.shape.values, shapes[name], strict=True):
                if isinstance(symbol, tirx.Var) and sizes.setdefault(symbol, size) != size:
                    raise AscendError(
                        f"The dimension {symbol.name!r} is {size} in input {name!r}, "
                        f"and {sizes[symbol]} before it."
                    )
    mod = mod.clone()
    mod[ENTRY] = main.bind_symbolic_vars(sizes) if sizes else main
    return mod
