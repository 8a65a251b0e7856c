"""From the shared options to a model."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm.ir.transform import PassContext

import tvm_ascend
from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import DEFAULT_SOC, get_soc
from relay_passes.custom import load_plugin
from relay_passes.pipeline import check_pass_names
from relay_passes.report import recording, summary
from tvm_ascend import sources
from tvm_ascend.cann.atc import values as atc_values
from tvm_ascend.cann.atc.keep_dtype import read_keep_dtype
from tvm_ascend.cli.options import AtcOptions, ModelOptions
from tvm_ascend.cli.terminal import Bar, progress_bar, remark
from tvm_ascend.codegen.records import read_records
from tvm_ascend.es.graph_file import is_graph_file
from tvm_ascend.frontend import OnnxModel
from tvm_ascend.frontend.onnx_file import OnnxFile
from tvm_ascend.model import Model, with_shapes
from tvm_ascend.options import Options
from tvm_ascend.pipeline import OPTIONAL_PASSES
from tvm_ascend.runtime import saved
from tvm_ascend.runtime.signature import Input, arrays_for, require_sizes
from tvm_ascend.sources import Source
from tvm_ascend.tools.inputs.seeded import seeded_inputs
from tvm_ascend.tools.inputs.tensor_files import Arrays, as_inputs
from tvm_ascend.tools.value_check import ValueCheck

_PICKING = ("path", "shape", "input_shape", "plugin", "pass_summary")  # any saved model takes them


@tvm.instrument.pass_instrument
class _ShowPasses:
    def __init__(self, bar: Bar) -> None:
        self.bar = bar

    def run_before_pass(self, _mod: tvm.IRModule, info: Any) -> None:
        self.bar.show(f"Compiling: {info.name}")


@contextlib.contextmanager
def compiling(options: ModelOptions) -> Iterator[Bar]:
    """Applies the options about passes to all that is compiled inside, under a progress bar."""
    _edited_file.cache_clear()  # the file is read once for all that is done inside
    for path in options.plugin or ():
        load_plugin(path)
    check_pass_names(name for name in options.disable_pass or () if name not in OPTIONAL_PASSES)
    checks = [ValueCheck()] if options.check_passes else []
    level = 2 if options.opt_level is None else options.opt_level
    with (
        recording() as reports,
        progress_bar() as bar,
        PassContext(
            level, disabled_pass=options.disable_pass, instruments=[_ShowPasses(bar), *checks]
        ),
    ):
        bar.show(f"Reading {options.path.name}")
        yield bar
    if options.pass_summary:
        remark(summary(reports))


def is_saved_model(path: Path) -> bool:
    return path.suffix.lower() == ".so" or saved.is_library(path)


def onnx_file(options: ModelOptions) -> OnnxFile:
    """The file, with the changes that the options ask for. Call it inside `compiling`."""
    if is_saved_model(options.path):
        raise AscendError(f"{str(options.path)!r} is already compiled. Give the ONNX file.")
    if is_graph_file(options.path):
        raise AscendError(f"{str(options.path)!r} is a graph file, and this needs an ONNX file.")
    return _edited_file(options.path, options.input_shape, options.out_nodes, options.output_type)


def _model(options: ModelOptions) -> Path | OnnxModel:
    is_whole = is_graph_file(options.path) and not _is_edited(options)
    return options.path if is_whole else onnx_file(options).model


def _is_edited(options: ModelOptions) -> bool:
    return bool(options.input_shape or options.out_nodes or options.output_type)


@functools.lru_cache(maxsize=1)
def _edited_file(
    path: Path, shapes: str | None, outputs: str | None, types: str | None
) -> OnnxFile:
    file = OnnxFile(path)
    if shapes is not None:
        file.set_shapes(atc_values.input_shapes(shapes))
    if outputs is not None:
        file.set_outputs(atc_values.items(outputs))
    if types is not None:
        dtypes = atc_values.output_dtypes(types)
        every = {v.name: dtypes[None] for v in file.proto.graph.output if None in dtypes}
        file.set_output_dtypes(every | {file.tensor_at(k): v for k, v in dtypes.items() if k})
    return file


def node_types(options: ModelOptions) -> dict[str, str]:
    return {node.name: node.type for node in onnx_file(options).model.graph.all_nodes()}


def chosen_options(options: ModelOptions) -> Options:
    kept = frozenset(options.keep_fp32 or ())
    if options.keep_dtype is not None:
        kept |= read_keep_dtype(options.keep_dtype, node_types(options))
    return Options(
        get_soc(DEFAULT_SOC if options.soc is None else options.soc),
        "origin" if options.precision is None else options.precision,
        kept,
        {} if options.records is None else read_records(options.records),
    )


def open_model(options: ModelOptions, *, every_shape: bool = False) -> Model:
    """Load a saved model, or compile an ONNX file. Call it inside `compiling`.

    The shapes that a --dynamic option lists are compiled on first use, or under `every_shape` now.
    """
    if is_saved_model(options.path):
        return _load(options)
    chosen, listed = chosen_options(options), options.listed_shapes
    model = onnx_file(options).model if _is_edited(options) else options.path
    _edited_file.cache_clear()  # lets go of the file's own copy of the weights
    return tvm_ascend.compile(
        model,
        [options.shapes | each for each in listed] if every_shape and listed else options.shapes,
        chosen.soc,
        chosen.precision,
        keep_fp32=chosen.keep_fp32,
        records=options.records,
        max_trips=options.max_trips,
    )


def open_source(options: ModelOptions) -> Source:
    soc = get_soc(DEFAULT_SOC if options.soc is None else options.soc)
    return sources.open_source(_model(options), soc, options.max_trips)


def open_module(options: ModelOptions, given: Arrays | None = None) -> tvm.IRModule:
    """An ONNX file as it is imported, with every size fixed by the options or by `given`."""
    source = open_source(options)
    if given is None:
        require_sizes(inputs := sized_inputs(source, options))
        shapes: dict[str, Any] = {spec.name: spec.shape for spec in inputs}
        return source.specialise(shapes, {})
    arrays = example_inputs(source, options, given)
    values = {spec.name: arrays[spec.name] for spec in source.inputs if spec.decides_shape}
    return source.specialise({name: array.shape for name, array in arrays.items()}, values)


def open_module_by_shapes(options: ModelOptions) -> tvm.IRModule:
    """As `open_module`, but an input whose value decides a shape is left to run time."""
    source = open_source(options)
    inputs = [dataclasses.replace(x, decides_shape=False) for x in sized_inputs(source, options)]
    require_sizes(inputs)
    shapes: dict[str, Any] = {spec.name: spec.shape for spec in inputs}
    return source.specialise(shapes, {})


def sized_inputs(model: Model | Source, options: ModelOptions) -> tuple[Input, ...]:
    """The inputs under `--shape`, or else under the first choice of a --dynamic option."""
    return with_shapes(model.inputs, next(iter(options.listed_shapes), {}) | options.shapes)


def example_inputs(
    model: Model | Source, options: ModelOptions, given: Arrays | None
) -> dict[str, np.ndarray]:
    """The checked arrays of `--inputs`, or seeded ones."""
    if given is None:
        return seeded_inputs(sized_inputs(model, options))
    specs = with_shapes(model.inputs, options.shapes)
    arrays = arrays_for(specs, as_inputs(given, specs))
    return {spec.name: array for spec, array in zip(specs, arrays, strict=True)}


def _load(options: ModelOptions) -> Model:
    model = tvm_ascend.load(options.path)
    agreed = {"soc": model.soc, "precision": model.precision}
    asked = dataclasses.replace(options, soc=options.soc and get_soc(options.soc).name)
    for name, value in vars(asked).items():
        is_harmless = name.startswith("dynamic_") or name in _PICKING
        if not is_harmless and value not in (None, [], agreed.get(name)):
            flag = name if name in vars(AtcOptions()) else name.replace("_", "-")
            raise AscendError(
                f"{str(options.path)!r} is already compiled, for {model.soc} with precision "
                f"{model.precision}. To change --{flag}, give the ONNX file."
            )
    return model
