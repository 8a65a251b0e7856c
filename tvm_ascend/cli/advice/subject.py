"""The model that was profiled, to be compiled again under other options."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tvm

import tvm_ascend
from op_strategies.prototype import TensorDesc
from op_strategies.prototype.tensors import describe_all
from relay_passes.ir.passes import PROGRESS
from tvm_ascend.cli.models import Compilation, pass_context
from tvm_ascend.cli.options import ModelOptions, command_line
from tvm_ascend.emit.report.advice import Advice, advice_from
from tvm_ascend.model import RunNeededError
from tvm_ascend.prepare.entry import ENTRY, outputs_of
from tvm_ascend.runtime.profile import Profile
from tvm_ascend.sources import Shapes, Source, open_source
from tvm_ascend.tools.inputs.tensor_files import Arrays


@dataclass
class Subject:
    work: Compilation
    inputs: Path | None  # the value of --inputs
    profile: Profile
    ran_on: Arrays | None  # None unless only a run shows its launches

    @property
    def options(self) -> ModelOptions:
        """Without those that change only what is printed and checked."""
        return replace(self.work.options, pass_summary=None, check_passes=None)

    @functools.cached_property
    def unedited(self) -> Source:
        """As the file declares it."""
        return open_source(self.work.unedited, self.profile.chip, self.options.max_trips)

    @functools.cached_property
    def source(self) -> Source:
        return self._source_under(self.options)

    @functools.cached_property
    def shapes(self) -> Shapes:
        if self.work.given is None:
            sizes: dict[str, Any] = {spec.name: spec.shape for spec in self.work.sized(self.source)}
            return sizes
        return {name: array.shape for name, array in self.work.examples(self.source).items()}

    @functools.cached_property
    def values(self) -> Arrays:
        """Of the inputs that decide a shape."""
        names = [spec.name for spec in self.source.inputs if spec.decides_shape]
        arrays = self.work.examples(self.source) if names else {}
        return {name: arrays[name] for name in names}

    @functools.cached_property
    def module(self) -> tvm.IRModule:
        return self.source.specialise(self.shapes, self.values)

    @functools.cached_property
    def outputs(self) -> dict[str, TensorDesc | None]:
        return outputs_in(self.module)

    def module_under(self, options: ModelOptions, shapes: Shapes) -> tvm.IRModule:
        """For options that edit the file, or for other shapes."""
        vars(self).pop("module", None)  # lets go of its copy of the weights
        return self._source_under(options).specialise(shapes, self.values)

    def with_shapes(self, shapes: Shapes) -> ModelOptions:
        """The options that give the inputs these shapes, with no need of --inputs."""
        declared = {
            name: [-1 if old is None else new for old, new in zip(shape, shapes[name], strict=True)]
            for name, shape in self.options.declared_shapes.items()
        }
        free = {x.name: shapes[x.name] for x in self.source.inputs if not x.has_fixed_shape}
        input_shape = ";".join(_spelled(declared)) or None
        return replace(self.options, shape=_spelled(free), dim=None, input_shape=input_shape)

    def estimate(self, options: ModelOptions, mod: tvm.IRModule | None = None) -> Profile:
        chosen = Compilation(options, None, self.work.show).chosen
        with pass_context(options):
            model = tvm_ascend.compile(
                self.module if mod is None else mod,
                soc=chosen.soc,
                precision=chosen.precision,
                keep_fp32=chosen.keep_fp32,
                records=options.records,
            )
        try:
            return model.profile(self.profile.warm)
        except RunNeededError:
            if self.ran_on is None:
                raise
        model.run(self.ran_on)
        return model.profile(self.profile.warm)

    def command(self, options: ModelOptions, *, with_inputs: bool = True) -> str:
        """The one that prints the estimate under `options`."""
        inputs = ["--inputs", str(self.inputs)] if self.inputs and with_inputs else []
        return command_line("profile", options, *inputs, *["--cold"] * (not self.profile.warm))

    def tried(
        self, title: str, detail: str, options: ModelOptions, mod: tvm.IRModule | None = None
    ) -> Advice:
        after = self.estimate(options, mod)
        return advice_from(title, detail, [self.command(options)], self.profile, after)

    @contextlib.contextmanager
    def trying(self, what: str) -> Iterator[None]:
        token = PROGRESS.set(lambda name: self.work.show(f"Trying {what}: {name}"))
        try:
            yield
        finally:
            PROGRESS.reset(token)

    def _source_under(self, options: ModelOptions) -> Source:
        if not options.edits_the_file:
            return self.unedited
        return Compilation(options, None, self.work.show).source()


def outputs_in(mod: tvm.IRModule) -> dict[str, TensorDesc | None]:
    return dict(zip(outputs_of(mod[ENTRY]), describe_all(mod[ENTRY].ret_ty), strict=False))


def _spelled(shapes: Mapping[str, Any]) -> list[str]:
    return [f"{name}:{','.join(map(str, shape))}" for name, shape in shapes.items()]
