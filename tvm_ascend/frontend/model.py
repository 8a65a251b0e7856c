"""An ONNX model, read once and imported for any shapes."""

import contextlib
import copy
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tvm
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype.placeholders import is_without_weights
from relay_passes.ir.names import with_folded, with_names
from tvm_ascend.frontend.absent import refuse_deciding_tensors
from tvm_ascend.frontend.builder import Builder
from tvm_ascend.frontend.cutting import Cutting
from tvm_ascend.frontend.deciding import shape_inputs
from tvm_ascend.frontend.exported import Exported, Limits, check_limits, within_limits
from tvm_ascend.frontend.graph import GraphReader, ValueSpec, read_opsets
from tvm_ascend.frontend.padded.program import pad_steps
from tvm_ascend.frontend.padded.tensors import Padding
from tvm_ascend.frontend.ranges import Ranges
from tvm_ascend.frontend.reading import check_extent, check_header, parse_model
from tvm_ascend.frontend.symbolic import Shape, is_static
from tvm_ascend.frontend.tensor import Tensor, Untyped, tensor
from tvm_ascend.frontend.walk import Frame, Value, Walk, new_walk
from tvm_ascend.frontend.weights import DTYPES, Unreadable, check_size
from tvm_ascend.runtime.dimensions import Dim, Dimensions
from tvm_ascend.runtime.launches import NEVER_RUNS
from tvm_ascend.runtime.signature import Input, free_dimension, refuse_unknown_names, show_shape

MAX_TRIPS = 1_000_000

Source = onnx.ModelProto | str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]


class OnnxModel:
    """A checked model. All of its imports share its weights."""

    def __init__(self, source: Source | Exported, model_file: Path | None = None) -> None:
        """`model_file` is where a `ModelProto` was read from, beside its external data."""
        weights: Mapping[int, memoryview] = {}
        self._limits: Limits = {}
        if isinstance(source, onnx.ModelProto):
            proto = source
        elif isinstance(source, Exported):
            proto, weights, self._limits = source.proto, source.weights, source.limits
        else:
            proto, weights = parse_model(model_file := Path(source))
        self._opsets = read_opsets(proto.opset_import)
        check_header(proto, self._opsets)
        self.graph = GraphReader(model_file).graph(proto.graph, weights)
        self.functions = {
            (f.domain, f.name, f.overload): GraphReader(model_file).function(f)
            for f in proto.functions
        }
        if self.graph.captures:
            raise AscendError(f"The graph reads {self.graph.captures[0]!r}, which nothing defines.")
        check_extent(self.graph, self.functions)
        if is_without_weights():
            refuse_deciding_tensors(self.graph, self.functions)
        self.inputs: tuple[ValueSpec, ...] = self.graph.inputs
        self.outputs: tuple[ValueSpec, ...] = self.graph.outputs
        for role, specs, allowed in (("Input", self.inputs, ()), ("Output", self.outputs, ("",))):
            for spec in specs:
                if spec.dtype not in (*DTYPES, *allowed):
                    raise AscendError(
                        f"{role} {spec.name!r} has the type {spec.dtype or 'undefined'}, which is "
                        f"not supported. Tensors of {', '.join(sorted(DTYPES))} are."
                    )
        # The inputs whose values decide a shape.
        self.shape_inputs: tuple[str, ...] = shape_inputs(self.graph, self.functions)

    def to_relax(
        self,
        shapes: Shapes | None = None,
        values: Mapping[str, Any] | None = None,
        max_trips: int = MAX_TRIPS,
        memory_bytes: int | None = None,
    ) -> tvm.IRModule:
        """A module whose `main` has one parameter for each input.

        An input in `values` keeps its parameter, which is not read. A `Loop` fails after
        `max_trips` trips, and a tensor of more than `memory_bytes` is refused.
        """
        with self._importing(shapes, values, max_trips, memory_bytes) as (walk, params, inputs):
            results = walk.graph(self.graph, inputs, Frame(self._opsets))
            return self._module(walk, params, self.outputs, results)

    def first_stage(
        self,
        shapes: Shapes,
        values: Mapping[str, Any],
        max_trips: int = MAX_TRIPS,
        memory_bytes: int | None = None,
    ) -> tuple[tvm.IRModule, "OnnxModel | None"]:
        """As `to_relax`, but up to where the data decides a size; and the model from there on."""
        with self._importing(shapes, values, max_trips, memory_bytes) as (walk, params, inputs):
            cutting = Cutting(walk, self.graph, inputs, Frame(self._opsets))
            outputs, rest = cutting.finish()
            results = [cutting.values[spec.name] if spec.name else None for spec in outputs]
            mod = self._module(walk, params, outputs, results)
        if rest is None:
            return mod, None
        later = copy.copy(self)
        later.graph, later.shape_inputs = rest.graph, rest.deciding
        later.inputs, later.outputs = rest.graph.inputs, rest.graph.outputs
        return mod, later

    def padded(
        self,
        shapes: Mapping[str, Sequence[int | Dim]],
        values: Mapping[str, Any],
        narrows_caches: bool = False,
        max_trips: int = MAX_TRIPS,
        memory_bytes: int | None = None,
    ) -> tuple[tvm.IRModule, Dimensions]:
        """A module of fixed shapes that serves ranges of sizes, and what its host has to know.

        Raises `Unsupported`, with the node in the way, if there is none.
        """
        shapes = within_limits(self._limits, shapes)
        dims = list({d: None for shape in shapes.values() for d in shape if isinstance(d, Dim)})
        with Ranges(dims).active() as ranges:
            named = {
                name: tuple(size.name if isinstance(size, Dim) else size for size in shape)
                for name, shape in shapes.items()
            }
            bound = [
                [ranges.variables[n] if isinstance(n, str) else n for n in named[x.name]]
                for x in self.inputs
            ]
            with self._walking(bound, values, max_trips, memory_bytes) as (walk, params, inputs):
                results = walk.graph(self.graph, inputs, Frame(self._opsets))
                outputs = list(map(_output, self.outputs, results))
            padding, source = Padding(ranges), walk.builder
            with Builder(memory_bytes).active() as walk.builder:
                for kept in ("notes", "wide", "enclosing"):
                    setattr(walk.builder, kept, getattr(source, kept))
                program = pad_steps(source, padding, params, outputs, narrows_caches)
                tables = list(padding.tables.values())
                params = [*program.params, *(table.expr for _, table in tables)]
                specs = [dataclasses.replace(spec, dtype="") for spec in self.outputs]
                mod = self._module(walk, params, specs, [y.tensor for y in program.outputs])
            # A branch that is not taken may be given anything, such as an empty cache.
            idle = {name for name in named.keys() - walk.read if str in map(type, named[name])}
            return mod, Dimensions(
                dims,
                [
                    Input(x.name, x.dtype, None if x.name in idle else named[x.name])
                    for x in self.inputs
                ],
                ranges.conditions,
                padding.sizes,
                [table for table, _ in tables],
                [[ranges.formula(axis.size) for axis in y.axes] for y in program.outputs],
                program.caches,
            )

    def _importing(
        self,
        shapes: Shapes | None,
        values: Mapping[str, Any] | None,
        max_trips: int,
        memory_bytes: int | None,
    ) -> contextlib.AbstractContextManager[tuple[Walk, list[relax.Var], list[Tensor]]]:
        shapes, arrays = dict(shapes or {}), self._arrays(values or {})
        refuse_unknown_names(shapes, [spec.name for spec in self.inputs])
        shapes.update({name: array.shape for name, array in arrays.items()})
        bound = [_bound_shape(spec, shapes.get(spec.name)) for spec in self.inputs]
        for spec, shape in zip(self.inputs, bound, strict=True):
            shapes[spec.name] = shape
            if is_static(shape):
                check_size(f"Input {spec.name!r}", shape, spec.dtype, memory_bytes)
        check_limits(self._limits, shapes)
        return self._walking(bound, arrays, max_trips, memory_bytes)

    @contextlib.contextmanager
    def _walking(
        self,
        shapes: Sequence[Sequence[Any]],
        arrays: Mapping[str, np.ndarray],
        max_trips: int,
        memory_bytes: int | None,
    ) -> Iterator[tuple[Walk, list[relax.Var], list[Tensor]]]:
        """With a parameter for each input, and the tensor that the graph reads as that input."""
        params, free_sizes = [], {}
        for spec, shape in zip(self.inputs, shapes, strict=True):
            params.append(relax.Var(spec.name, relax.TensorType(shape, spec.dtype)))
            named = zip(spec.shape or (), shape, strict=False)
            free_sizes.update({name: size for name, size in named if isinstance(name, str)})
        with Builder(memory_bytes).active() as builder:
            inputs = [tensor(arrays[p.name]) if p.name in arrays else Tensor(p) for p in params]
            yield new_walk(builder, max_trips, self.functions, free_sizes), params, inputs

    def _module(
        self,
        walk: Walk,
        params: Sequence[relax.Var],
        specs: Sequence[ValueSpec],
        results: Sequence[Value],
    ) -> tvm.IRModule:
        builder, outputs = walk.builder, list(map(_output, specs, results))
        body = builder.close(outputs[0] if len(outputs) == 1 else relax.Tuple(outputs))
        main = with_names(
            relax.Function(params, body).with_attr("global_symbol", "main"),
            [param.name for param in params],
            [spec.name for spec in specs],
        )
        reasons = {node.name: NEVER_RUNS for node in self.graph.all_nodes()} | walk.reasons
        reasons |= builder.notes
        folded = {name: why for name, why in reasons.items() if name not in builder.computed}
        builder.module.add_func(with_folded(main, folded), "main")
        return builder.finished()

    def _arrays(self, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
        refuse_unknown_names(values, [spec.name for spec in self.inputs])
        arrays = {}
        for spec in (spec for spec in self.inputs if spec.name in values):
            given, dtype = np.asarray(values[spec.name]), numpy_dtype(spec.dtype)
            if given.size and not np.can_cast(given.dtype, dtype, "same_kind"):
                raise AscendError(f"Input {spec.name!r} is {spec.dtype}, not {given.dtype}.")
            arrays[spec.name] = given.astype(dtype, copy=False)
        return arrays


def from_onnx(
    model: Source, shapes: Shapes | None = None, values: Mapping[str, Any] | None = None
) -> tvm.IRModule:
    """Import a model as Relax.

    Args:
        model: An `onnx.ModelProto`, or the path of a file.
        shapes: Sizes by name, for the inputs that have free dimensions.
        values: Arrays by name, for the inputs whose values decide a shape.

    Example:
        >>> mod = tvm_ascend.frontend.from_onnx("net.onnx", {"x": (4, 32)})
    """
    return OnnxModel(model).to_relax(shapes, values)


def _bound_shape(spec: ValueSpec, given: Sequence[int] | None) -> Shape:
    """A size may be a variable, unless the file fixes it."""
    if given is None and spec.is_static:
        return tuple(size for size in spec.shape or () if isinstance(size, int))
    if given is None:
        raise AscendError(
            f"{free_dimension(spec.name, spec.shape)}, or in Python shape={{{spec.name!r}: [...]}}"
        )
    if not isinstance(given, Iterable) or not all(
        isinstance(size, tirx.Var) or (isinstance(size, int | np.integer) and size >= 0)
        for size in given
    ):
        raise AscendError(f"The shape of input {spec.name!r} must be a list of sizes, not {given}.")
    shape = tuple(size if isinstance(size, tirx.Var) else int(size) for size in given)
    if spec.shape is not None and not Input(spec.name, spec.dtype, spec.shape).fits(shape):
        raise AscendError(
            f"Input {spec.name!r} has the shape {show_shape(spec.shape)}, not {shape}."
        )
    return shape


def _output(spec: ValueSpec, value: Value) -> relax.Expr:
    if not isinstance(value, Tensor | Untyped):
        cause = value.cause if isinstance(value, Unreadable) else "It is not a tensor."
        raise AscendError(f"Output {spec.name!r} cannot be returned. {cause}")
    if isinstance(value, Tensor) and spec.dtype not in ("", value.dtype):
        raise AscendError(f"Output {spec.name!r} is declared {spec.dtype}, and is {value.dtype}.")
    return value.expr
