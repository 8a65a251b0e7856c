"""A compiled model: compile it, run it, profile it, save it and load it."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tvm

from op_strategies.base import forks
from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import DEFAULT_SOC, Soc, get_soc
from op_strategies.prototype.placeholders import is_without_weights
from tvm_ascend.compiler import Compiler
from tvm_ascend.frontend import pytorch
from tvm_ascend.frontend.pytorch.tensors import without_torch
from tvm_ascend.options import target
from tvm_ascend.prepare.dims import with_sizes
from tvm_ascend.runtime import saved
from tvm_ascend.runtime.dispatch import NotCompiledError, Variants, launches_in
from tvm_ascend.runtime.library import load_library
from tvm_ascend.runtime.profile import Profile, profile_launches
from tvm_ascend.runtime.seeding import seeded
from tvm_ascend.runtime.signature import Input, arrays_for, require_sizes, show_shape
from tvm_ascend.runtime.variant import FIRST, UNCUT, Manifest, Run, Variant, variants_in
from tvm_ascend.sources import open_source

MAX_LISTED_SHAPES = 100

_Shapes = Mapping[str, Sequence[Any]]
_Write = Callable[[Sequence[Variant], str | os.PathLike[str]], None]


class RunNeededError(AscendError):
    """Only a run shows which launches a model makes."""


class Model:
    """Made by `compile` or `load`. Any number of threads may use one model at once."""

    def __init__(self, manifest: Manifest, variants: Variants, write: _Write | None) -> None:
        """Without `write` it has no weights."""
        self._manifest = manifest
        self._variants = variants
        self._write = write
        self._last_runs: Sequence[Run] = ()  # one for each stage

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The `name`, `dtype` and `shape` of each. A free dimension is a string, or None."""
        return self._manifest.inputs

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._manifest.outputs

    @property
    def soc(self) -> str | None:
        """None for what `relay.build` made for another target."""
        return None if self._manifest.soc is None else self._manifest.soc.name

    @property
    def precision(self) -> str:
        return self._manifest.precision

    @forks.held_off()
    def compile_for(self, inputs: Mapping[str, Any]) -> None:
        """Compile what `run(inputs)` would need. It runs only as far as the data decides a size.

        Example:
            >>> model.compile_for({"x": x})
        """
        self._variants.run(self._arrays(inputs), to_the_end=False)

    @forks.held_off()
    def run(self, inputs: Mapping[str, Any], *, seed: int | None = None) -> dict[str, np.ndarray]:
        """The outputs by name, in the model's order. The arrays are the caller's to keep.

        Args:
            inputs: An array or a PyTorch tensor for each of the model's inputs, by name.
            seed: For the model's random operators. Without one, each run draws afresh.

        Example:
            >>> model.run({"x": np.ones((4, 32), "float32")})["y"].shape
            (4, 16)
        """
        with seeded(seed):
            known, self._last_runs = self._variants.run(self._arrays(inputs))
        return {name: known[name] for name in self.output_names}

    @forks.held_off()
    def profile(self, warm: bool = True, *, shapes: _Shapes | None = None) -> Profile:
        """The estimated latency of each kernel; with free sizes or control flow, in the last run.

        Args:
            warm: Whether L2 holds what an earlier run left. Otherwise it starts empty.
            shapes: Sizes for the free dimensions, in place of the last run's. No input is needed.

        Example:
            >>> slowest = max(model.profile().kernels, key=lambda kernel: kernel.time_us)
        """
        self._chip()
        runs = self._last_runs
        if shapes is not None:
            asked = self._planned(shapes)
            if not runs or (runs[0].variant, runs[0].sizes) != (asked.variant, asked.sizes):
                runs = [asked]
        elif not runs:
            firsts = [
                variant for variant in self._variants.all() if variant.stage in (FIRST, UNCUT)
            ]
            if len(firsts) != 1 or firsts[0].dimensions:
                raise RunNeededError(f"The profile describes the last run. {self._what_is_free()}")
            runs = [Run(firsts[0])]
        return self._profile_of(runs, warm)

    @forks.held_off()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the variants compiled so far to `path`, as one shared library for `load`.

        Example:
            >>> model.save("net.so")
        """
        if self._write is None:
            raise _no_weights("saved")
        with self._variants.held() as variants:
            if not variants:
                raise AscendError(f"Nothing is compiled yet. {self._what_is_free()}")
            self._write(variants, path)

    def _chip(self) -> Soc:
        if self._manifest.soc is None:
            raise AscendError("The model was not built for an Ascend target, so has no profile.")
        return self._manifest.soc

    def _profile_of(self, runs: Sequence[Run], warm: bool) -> Profile:
        if (launches := launches_in(runs)) is None:
            raise RunNeededError(
                "The model has control flow, or sizes that depend on its data, so the profile "
                "describes the last run. Call run first."
            )
        profile = profile_launches(launches, warm, self._chip())
        return dataclasses.replace(profile, _as_html=_embedded_page)

    def _arrays(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        if self._write is None:
            raise _no_weights("run")
        if isinstance(inputs, Mapping):
            inputs = {name: without_torch(value) for name, value in inputs.items()}
        arrays = arrays_for(self.inputs, inputs)
        return {spec.name: array for spec, array in zip(self.inputs, arrays, strict=True)}

    def _planned(self, shapes: _Shapes) -> Run:
        """Sizes that nobody gave a range get kernels of their own, which may be faster."""
        require_sizes(inputs := with_sizes(self.inputs, shapes).inputs)
        sizes: dict[str, Any] = {spec.name: spec.shape for spec in inputs}
        try:
            return self._variants.suiting(FIRST, sizes, {}, widens=False).planned(sizes)
        except NotCompiledError:
            if not any(variant.stage == UNCUT for variant in self._variants.all()):
                raise
        return self._variants.suiting(UNCUT, sizes, {}).planned(sizes)

    def _what_is_free(self) -> str:
        for spec in self.inputs:
            if spec.shape is None or not spec.has_fixed_shape:
                shape = "" if spec.shape is None else f": {show_shape(spec.shape)}"
                return (
                    f"Input {spec.name!r} has a free dimension{shape}. "
                    "Run the model first, or compile it with `shapes`."
                )
        names = ", ".join(repr(spec.name) for spec in self.inputs if spec.decides_shape)
        return f"The value of input {names} decides a shape. Run the model first."


def _no_weights(action: str) -> AscendError:
    return AscendError(f"The model was compiled without its weights, so it cannot be {action}.")


@forks.held_off()
def profile_at(
    model: Model,
    shapes: Mapping[str, tuple[int, ...]],
    values: Mapping[str, np.ndarray],
    warm: bool,
    *,
    exact: bool = False,
) -> tuple[Profile, Variant]:
    """As `model.profile(shapes=...)`, with the values that decide a shape or a branch.

    Under `exact`, a model that can compile does so for these very sizes.
    """
    variant = model._variants.suiting(FIRST, shapes, values, None if exact else False)
    return model._profile_of([variant.planned(shapes)], warm), variant


@forks.held_off()
def profile_in_turn(models: Sequence[Model]) -> Profile:
    """Of their last runs, as the stages of one model."""
    return models[0]._profile_of([run for model in models for run in model._last_runs], True)


def variants_of(model: Model) -> list[Variant]:
    """Those compiled so far."""
    return model._variants.all()


@forks.held_off()
def compile(
    model: Any,
    shapes: _Shapes | list[_Shapes] | None = None,
    soc: str | os.PathLike[str] | Soc = DEFAULT_SOC,
    precision: str = "origin",
    *,
    keep_fp32: Iterable[str] = (),
    records: str | os.PathLike[str] | None = None,
    opt_level: int | None = None,
    max_trips: int | None = None,
    dims: Mapping[str, Any] | None = None,
    example_inputs: Any = None,
    example_kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
) -> Model:
    """Compile for a simulated chip. The current `PassContext` applies, to later variants too.

    Args:
        model: The path of an ONNX, .pt2 or graph file, an `onnx.ModelProto`, an `IRModule`, an
            `es.Graph`, a `torch.export.ExportedProgram` or a `torch.nn.Module`.
        shapes: Sizes for inputs with free dimensions, by name; a list gives a variant for each.
            A size may be a range, as in `dims`. What is left out is compiled for on first use.
        soc, precision, keep_fp32, records: As for `target`.
        opt_level: Overrides the context's level. 0 turns the rewrites and fusion off.
        max_trips: The most trips of an ONNX Loop.
        dims: By the name of a free dimension, its size, or its range as (low, high) or "low~high".
        example_inputs, example_kwargs, dynamic_shapes: For a `torch.nn.Module`, as `args`, `kwargs`
            and `dynamic_shapes` of `torch.export.export`. The first may stand in `shapes`' place.

    Example:
        >>> model = tvm_ascend.compile("net.onnx", {"x": (4, 32)}, soc="310p3", precision="fp16")
    """
    soc = get_soc(soc)
    if example_inputs is None and pytorch.is_model(model) and pytorch.holds_tensors(shapes):
        example_inputs, shapes = shapes, None
    listed, shapes = (shapes, None) if isinstance(shapes, list) else ([], shapes)
    if len(listed) > MAX_LISTED_SHAPES:
        raise AscendError(f"At most {MAX_LISTED_SHAPES} sets of shapes can be listed.")
    tvm_target = target(soc, precision, keep_fp32=keep_fp32, records=records)
    context = _pass_context(opt_level)
    examples = example_inputs, example_kwargs, dynamic_shapes
    if pytorch.is_model(model):
        model = pytorch.export(model, *examples)
    elif any(given is not None for given in examples):
        raise AscendError("Only a torch.nn.Module takes examples and `dynamic_shapes`.")
    source = open_source(model, soc, max_trips)
    sized = with_sizes(source.inputs, shapes, dims)
    manifest = Manifest(sized.inputs, source.outputs, soc, precision)
    compiler = Compiler(source, sized, tvm_target, context)
    wanted = dict.fromkeys(with_sizes(sized.inputs, each).inputs for each in listed)
    is_fixed = all(spec.has_fixed_shape and not spec.decides_shape for spec in sized.inputs)
    variants = [] if listed else compiler.for_given_ranges()
    for specs in wanted:
        require_sizes(specs)
    for specs in [sized.inputs] if is_fixed else wanted:
        variants.append(compiler(FIRST, {x.name: x.shape for x in specs}, {}, None))  # type: ignore[misc]
    if is_fixed:
        manifest = dataclasses.replace(manifest, inputs=variants[0].inputs)
    if is_without_weights():
        return Model(manifest, Variants(variants, compiler), None)
    if is_fixed and variants[0].next_stage is None:
        # Without the compiler, the model holds neither the source nor a second copy of its weights.
        return Model(manifest, Variants(variants, None), _writer(manifest, compiler.pool))
    write = _writer(manifest, compiler.pool)
    return Model(
        manifest, Variants(variants, compiler), lambda held, to: write(compiler.to_save(held), to)
    )


def _writer(manifest: Manifest, pool: tvm.runtime.Module) -> _Write:
    return lambda variants, path: saved.export(manifest.root_module(pool, variants), path)


@forks.held_off()
def load(path: str | os.PathLike[str]) -> Model:
    """Read what `Model.save` or `export_library` wrote to `path`. This runs the file's code.

    Example:
        >>> model.save("net.so")
        >>> outputs = tvm_ascend.load("net.so").run({"x": x})
    """
    load_library()
    library = saved.SavedLibrary(path)
    variants = Variants(variants_in(library.root), None)
    return Model(Manifest.read(library.root), variants, lambda _, to: library.copy_to(to))


def _embedded_page(profile: Profile) -> str:
    from tvm_ascend.emit.report import embedded_page  # only a notebook needs its templates

    return embedded_page(profile)


def _pass_context(opt_level: int | None) -> tvm.transform.PassContext:
    context = tvm.transform.PassContext.current()
    if opt_level is not None and opt_level not in range(5):
        raise AscendError(f"opt_level is a number from 0 to 4, not {opt_level!r}.")
    return tvm.transform.PassContext(
        context.opt_level if opt_level is None else opt_level,
        list(context.required_pass),
        list(context.disabled_pass),
        list(context.instruments),
        dict(context.config),
    )
