"""From the shared options to a model."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import tvm
from tvm.ir.transform import PassContext

import tvm_ascend
from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_input
from op_strategies.platform.soc import DEFAULT_SOC, get_soc
from op_strategies.prototype.placeholders import is_without_weights
from relay_passes.custom import load_plugin
from relay_passes.ir.passes import PROGRESS
from relay_passes.pipeline import check_pass_names
from relay_passes.report import recording, summary
from tvm_ascend.cann.atc import values as atc_values
from tvm_ascend.cann.atc.keep_dtype import read_keep_dtype
from tvm_ascend.cli.options import ModelOptions, flag_of
from tvm_ascend.cli.terminal import progress_bar, remark
from tvm_ascend.codegen.records import read_records
from tvm_ascend.es.graph_file import is_graph_file
from tvm_ascend.frontend import pytorch
from tvm_ascend.frontend.exported import Exported
from tvm_ascend.frontend.onnx_file import OnnxFile
from tvm_ascend.model import Model, RunNeededError, profile_at, variants_of
from tvm_ascend.options import Options
from tvm_ascend.pipeline import OPTIONAL_PASSES
from tvm_ascend.prepare.dims import Sized, with_sizes
from tvm_ascend.runtime import saved
from tvm_ascend.runtime.dispatch import shapes_of
from tvm_ascend.runtime.profile import Profile
from tvm_ascend.runtime.signature import Input, require_sizes
from tvm_ascend.sources import Source, open_source
from tvm_ascend.tools.imported import Imported
from tvm_ascend.tools.inputs.seeded import seeded_inputs
from tvm_ascend.tools.inputs.tensor_files import Arrays, as_inputs, read_arrays
from tvm_ascend.tools.value_check import ValueCheck

DEFAULT_OPT_LEVEL = 2
# The options that any saved model takes.
_PICKING = ("path", "shape", "dim", "input_shape", "plugin", "pass_summary")


class Profiled(NamedTuple):
    profile: Profile
    ran_on: Arrays | None  # the inputs of its run, if only a run shows the launches
    has_range: bool  # the options give one
    is_cut: bool  # into stages


@dataclass
class Compilation:
    """The model that the options name, in each form that a command may need."""

    options: ModelOptions
    given: Arrays | None  # by --inputs
    show: Callable[..., None]  # on the progress bar

    @functools.cached_property
    def exported(self) -> Exported | None:
        """Of a PyTorch file."""
        if not pytorch.is_file(path := self.options.path):
            return None
        note_input(path)
        return _exported(path, ((status := path.stat()).st_ino, status.st_ctime_ns))

    @property
    def unedited(self) -> Path | Exported:
        return self.exported or self.options.path

    @functools.cached_property
    def file(self) -> OnnxFile:
        """With the changes that the options ask for."""
        options, name = self.options, repr(str(self.options.path))
        if is_saved_model(options.path):
            raise AscendError(f"{name} is already compiled. Give the ONNX file.")
        if is_graph_file(options.path):
            raise AscendError(f"{name} is a graph file, and this needs an ONNX file.")
        file = OnnxFile(options.path, self.exported)
        if options.input_shape is not None:
            file.set_shapes(options.declared_shapes)
        if options.out_nodes is not None:
            file.set_outputs(atc_values.items(options.out_nodes))
        if options.output_type is not None:
            dtypes = atc_values.output_dtypes(options.output_type)
            every = {v.name: dtypes[None] for v in file.proto.graph.output if None in dtypes}
            file.set_output_dtypes(every | {file.tensor_at(k): v for k, v in dtypes.items() if k})
        return file

    def node_types(self) -> dict[str, str]:
        return {node.name: node.type for node in self.file.model.graph.all_nodes()}

    @functools.cached_property
    def chosen(self) -> Options:
        options, kept = self.options, frozenset(self.options.keep_fp32 or ())
        if options.keep_dtype is not None:
            kept |= read_keep_dtype(options.keep_dtype, self.node_types())
        return Options(
            get_soc(DEFAULT_SOC if options.soc is None else options.soc),
            "origin" if options.precision is None else options.precision,
            kept,
            {} if options.records is None else read_records(options.records),
        )

    def model(self, *, every_shape: bool = False) -> Model:
        """Load a saved model, or compile an ONNX file.

        A --dynamic option's shapes are compiled on first use, or under `every_shape` now.
        """
        options = self.options
        if is_saved_model(options.path):
            return _load(options)
        _, listed = self.chosen, options.listed_shapes  # while the file is at hand
        model = self.file.model if options.edits_the_file else self.unedited
        vars(self).pop("file", None)  # lets go of the file's own copy of the weights
        shapes: Any = [options.shapes | each for each in listed if every_shape] or options.shapes
        return self.compiled(model, shapes, options.dims)

    def compiled(self, model: Any, shapes: Any, dims: Mapping[str, str] | None = None) -> Model:
        options, chosen = self.options, self.chosen
        vars(self).pop("file", None)
        return tvm_ascend.compile(
            model,
            shapes,
            chosen.soc,
            chosen.precision,
            keep_fp32=chosen.keep_fp32,
            records=options.records,
            max_trips=options.max_trips,
            dims=dims,
        )

    def source(self) -> Source:
        options = self.options
        soc = get_soc(DEFAULT_SOC if options.soc is None else options.soc)
        is_whole = (self.exported or is_graph_file(options.path)) and not options.edits_the_file
        return open_source(self.unedited if is_whole else self.file.model, soc, options.max_trips)

    def module(self, *, by_shapes: bool = False) -> tvm.IRModule:
        """An ONNX file as it is imported, uncut, with every size fixed.

        Under `by_shapes`, an input whose value decides a shape is left to run time.
        """
        shapes = self._shapes(source := self.source(), by_shapes)
        values = {} if self.given is None else source.deciding(self.examples(source))
        return source.specialise(shapes, values)

    def imported(self) -> Imported:
        """For the arrays of `--inputs`, or seeded ones of the options' sizes."""
        source = self.source()
        return Imported(source, self._shapes(source), lambda: self.examples(source))

    def _shapes(self, source: Source, by_shapes: bool = False) -> dict[str, Any]:
        if self.given is not None:
            return dict(shapes_of(self.examples(source)))
        inputs = self.sized(source)
        require_sizes([replace(x, decides_shape=False) for x in inputs] if by_shapes else inputs)
        return {spec.name: spec.shape for spec in inputs}

    def model_and_inputs(self) -> tuple[Model, Arrays]:
        arrays = self.examples(model := self.model())
        model.compile_for(arrays)
        return model, arrays

    def profile(self, warm: bool) -> Profiled:
        """No inputs are made, unless only a run shows the launches."""
        model = self.model()
        found = (self._planned if is_without_weights() else self._run_if_needed)(model, warm)
        is_cut = any(variant.next_stage is not None for variant in variants_of(model))
        return Profiled(*found, bool(self.declared(model).spans), is_cut)

    def _planned(self, model: Model, warm: bool) -> tuple[Profile, None]:
        """`--inputs` can give only the shapes, and the values that decide one."""
        arrays = {} if self.given is None else self.examples(model)
        shapes: dict[str, Any] = {name: array.shape for name, array in arrays.items()}
        if self.given is None:
            require_sizes(inputs := self.sized(model))
            shapes = {spec.name: spec.shape for spec in inputs}
        try:
            return profile_at(model, shapes, arrays, warm)[0], None
        except RunNeededError:
            raise AscendError(
                "The model's data decides its sizes or its branches, so only a run shows its "
                "launches, and it cannot be run with --no-weights."
            ) from None

    def _run_if_needed(self, model: Model, warm: bool) -> tuple[Profile, Arrays | None]:
        if self.given is None:
            require_sizes(inputs := self.sized(model))
            shapes: Any = {spec.name: spec.shape for spec in inputs}
        else:
            arrays = self.examples(model)
            model.compile_for(arrays)
            by_value = any(spec.decides_shape for spec in model.inputs)
            shapes = None if by_value else {name: array.shape for name, array in arrays.items()}
        self.show("Estimating the latency")
        with contextlib.suppress(RunNeededError):
            return model.profile(warm, shapes=shapes), None
        self.show("Running")
        model.run(arrays := self.examples(model))
        return model.profile(warm), arrays

    def examples(self, model: Model | Source) -> Arrays:
        """The checked arrays of `--inputs`, or seeded ones."""
        if self.given is None:
            return seeded_inputs(self.sized(model))
        return as_inputs(self.given, self.declared(model).inputs)

    def sized(self, model: Model | Source) -> tuple[Input, ...]:
        """The inputs with each range at its largest, and the first choice of a --dynamic option."""
        return self.declared(model, next(iter(self.options.listed_shapes), {})).at_most()

    def declared(self, model: Model | Source, first: Mapping[str, Any] = {}) -> Sized:
        """The inputs under `--shape` and `--dim`. A compiled model has lost the names it fixed."""
        dims, names = self.options.dims, {n for x in model.inputs for n in x.shape or ()}
        if isinstance(model, Model) and not is_saved_model(self.options.path):
            dims = {name: size for name, size in dims.items() if name in names}
        return with_sizes(model.inputs, {**first, **self.options.shapes}, dims)


@contextlib.contextmanager
def compiling(options: ModelOptions, inputs: Path | None = None) -> Iterator[Compilation]:
    """Applies the options about passes to all that is compiled inside, under a progress bar."""
    given = None if inputs is None else read_arrays(inputs)
    for path in options.plugin or ():
        load_plugin(path)
    check_pass_names(options.disable_pass or (), OPTIONAL_PASSES)
    with recording() as reports, progress_bar() as show, pass_context(options):
        show(f"Reading {options.path.name}")
        token = PROGRESS.set(lambda name: show(f"Compiling: {name}"))
        try:
            yield Compilation(options, given, show)
        finally:
            PROGRESS.reset(token)
    if options.pass_summary:
        remark(summary(reports))


@functools.lru_cache(maxsize=1)
def _exported(path: Path, _version: object) -> Exported:
    """The exporter is slow, and a command may compile many times."""
    return pytorch.read_file(path)


def pass_context(options: ModelOptions) -> PassContext:
    instruments = [ValueCheck()] if options.check_passes else []
    level = DEFAULT_OPT_LEVEL if options.opt_level is None else options.opt_level
    return PassContext(level, disabled_pass=options.disable_pass, instruments=instruments)


def is_saved_model(path: Path) -> bool:
    return path.suffix.lower() == ".so" or saved.is_library(path)


def _load(options: ModelOptions) -> Model:
    model = tvm_ascend.load(options.path)
    agreed = {"soc": model.soc, "precision": model.precision}
    asked = replace(options, soc=options.soc and get_soc(options.soc).name)
    for name, value in vars(asked).items():
        is_harmless = name.startswith("dynamic_") or name in _PICKING
        if not is_harmless and value not in (None, [], agreed.get(name)):
            raise AscendError(
                f"{str(options.path)!r} is already compiled, for {model.soc} with precision "
                f"{model.precision}. To change {flag_of(name)}, give the ONNX file."
            )
    return model
