"""A model's modules for one set of inputs: one for each stage, at the sizes that a run finds."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator

import tvm

import tvm_ascend
from op_strategies.base.errors import OverflowWarning
from relay_passes.report import recording
from tvm_ascend.model import Model
from tvm_ascend.options import Options
from tvm_ascend.runtime.dispatch import Arrays, Shapes, shapes_of
from tvm_ascend.runtime.seeding import seeded
from tvm_ascend.sources import Source

RunStage = Callable[[tvm.IRModule, Arrays], Arrays]


class Imported:
    """`inputs` is called only if a value is needed, since they may be large."""

    def __init__(self, source: Source, shapes: Shapes, inputs: Callable[[], Arrays]) -> None:
        self._cuts: dict[object, tuple[tvm.IRModule, Source | None]] = {}
        self.inputs = functools.cache(inputs)
        needs_values = any(spec.decides_shape for spec in source.inputs)
        self.first, self._rest = self._cut(source, shapes, self.inputs() if needs_values else {})

    @property
    def is_cut(self) -> bool:
        return self._rest is not None

    def run(self, run_stage: RunStage, seed: int) -> Arrays:
        """The inputs, with all that the stages give."""
        with _quietly(seed):
            modules, known = self._up_to_last(run_stage)
            return {**known, **run_stage(modules[-1], known)}

    def modules(self, options: Options) -> list[tvm.IRModule]:
        """All but the last are compiled and run for that, with the seed 0."""

        def run_stage(mod: tvm.IRModule, known: Arrays) -> Arrays:
            soc, precision, kept = options.soc, options.precision, options.keep_fp32
            return run_on(tvm_ascend.compile(mod, None, soc, precision, keep_fp32=kept), known)

        with _quietly(0), recording(alone=True):
            return self._up_to_last(run_stage)[0] if self.is_cut else [self.first]

    def _up_to_last(self, run_stage: RunStage) -> tuple[list[tvm.IRModule], Arrays]:
        modules, rest, known = [self.first], self._rest, dict(self.inputs())
        while rest is not None:
            known |= run_stage(modules[-1], known)
            mod, rest = self._cut(rest, shapes_of(known), known)
            modules.append(mod)
        return modules, known

    def _cut(
        self, source: Source, shapes: Shapes, arrays: Arrays
    ) -> tuple[tvm.IRModule, Source | None]:
        shapes = {spec.name: shapes[spec.name] for spec in source.inputs}
        values = source.deciding(arrays)
        key = source.key, tuple(shapes.values()), tuple(v.tobytes() for v in values.values())
        if key not in self._cuts:
            self._cuts[key] = source.cut(shapes, values)
        return self._cuts[key]


@contextlib.contextmanager
def _quietly(seed: int) -> Iterator[None]:
    """A tool that cares about an overflow reports it in its own way."""
    with warnings.catch_warnings(action="ignore", category=OverflowWarning), seeded(seed):
        yield


def run_on(model: Model, known: Arrays) -> Arrays:
    """With those of the tensors that it takes."""
    return model.run({spec.name: known[spec.name] for spec in model.inputs})
