"""Compiles the variants of one model as they are needed: for a range of sizes if it can."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import tvm

from op_strategies.base.errors import AscendError, InternalError, reworded, warn
from op_strategies.platform.dtypes import numpy_dtype
from relay_passes.report import recording
from tvm_ascend.build import build_variant
from tvm_ascend.options import options_of
from tvm_ascend.prepare.dims import Sized
from tvm_ascend.prepare.widening import Ranged, Widening
from tvm_ascend.runtime.dimensions import Dim
from tvm_ascend.runtime.dispatch import ONLY_SEEN, Arrays, Shapes
from tvm_ascend.runtime.regions import name_nodes, weight_pool
from tvm_ascend.runtime.signature import show_sizes
from tvm_ascend.runtime.variant import FIRST, UNCUT, Role, Run, Variant
from tvm_ascend.sources import Source

_MAX_SWITCHES = 2  # each doubles the variants that a given range is compiled to
_MAX_PADDED_FLOPS = 2**28  # in one launch; on the host, about the time of a compilation


@dataclass
class _Stage:
    source: Source
    widening: Widening
    refused: set[object] = field(default_factory=set)  # what was tried as a range, in vain


class Compiler:
    """One thread at a time may use it."""

    def __init__(
        self,
        source: Source,
        sized: Sized,
        target: tvm.target.Target,
        context: tvm.transform.PassContext,
    ) -> None:
        self.pool = weight_pool()
        self._has_warned = False
        self._target, self._context, self._numbers = target, context, itertools.count()
        self._stages = [_Stage(source, Widening(sized, [cache[:2] for cache in source.caches]))]
        self._by_key: dict[object, int] = {}

    def for_given_ranges(self) -> list[Variant]:
        """No variants unless they leave no size open. Each value of a switch has its own."""
        stage = self._stages[FIRST]
        switches = [spec for spec in stage.source.inputs if spec.name in stage.source.switches]
        if (ranged := stage.widening.given()) is None or len(switches) > _MAX_SWITCHES:
            return []
        variants = []
        for states in itertools.product((False, True), repeat=len(switches)):
            values = {
                spec.name: np.full(ranged[spec.name], state, numpy_dtype(spec.dtype))  # type: ignore[type-var]
                for spec, state in zip(switches, states, strict=True)
            }
            variants.append(self._padded(FIRST, ranged, values, False))
        return [variant for variant in variants if variant]

    def __call__(self, number: int, shapes: Shapes, arrays: Arrays, widens: bool | None) -> Variant:
        stage = self._stages[number]
        inputs, switches = stage.source.inputs, stage.source.switches
        values = stage.source.deciding(arrays)
        if widens is not None and all(name in arrays for name in switches):
            ranged, is_widened = stage.widening.ranges_for(shapes, widens)
            states = {name: np.array(arrays[name]) for name in switches}
            if variant := self._padded(number, ranged, values | states, is_widened):
                if variant.accepts(shapes, arrays):
                    return variant
                stage.refused.add(_key(ranged, values | states))
        with self._context, _naming_sizes(stage.source, shapes, number):
            mod, rest = stage.source.cut({x.name: shapes[x.name] for x in inputs}, values)
            role = Role(values, stage=number, next_stage=self._number_of(rest) if rest else None)
            return self._build(mod, role)

    def to_save(self, variants: Sequence[Variant]) -> list[Variant]:
        """For a saved model, which cannot compile a later stage for new sizes.

        Where the AI CPU can take all that follows a cut, the model is added in that form too.
        """
        complete = [variant for variant in variants if _ends(variant, variants)]
        for variant in (v for v in variants if v.stage == FIRST and v.next_stage is not None):
            shapes: Shapes = {spec.name: spec.shape for spec in variant.inputs}  # type: ignore[misc]
            with _unless_refused(), recording(alone=True), self._context:
                mod = self._stages[FIRST].source.specialise(shapes, variant.values)
                complete.append(self._build(mod, Role(variant.values, stage=UNCUT)))
        if not complete:
            raise AscendError(
                "The model's data decides some of its sizes, and what follows is compiled for "
                "those that turn up. Run it on real inputs before saving it, or give "
                "--inputs FILE.npz"
            )
        is_cut = any(variant.next_stage is not None for variant in complete)
        if is_cut and all(variant.stage != UNCUT for variant in complete):
            warn(ONLY_SEEN)
        return complete

    def _padded(
        self, number: int, ranged: Ranged, values: Arrays, is_widened: bool
    ) -> Variant | None:
        stage, key = self._stages[number], _key(ranged, values)
        axes = tuple(isinstance(size, Dim) for shape in ranged.values() for size in shape)
        if not any(axes) or not stage.refused.isdisjoint((key, axes)):
            return None
        options = options_of(self._target)
        assert options is not None
        try:
            with self._context:
                narrows = options.precision == "fp16" and not options.keep_fp32
                mod, dimensions = stage.source.padded(ranged, values, narrows)
                variant = self._build(mod, Role(values, dimensions, is_widened, number))
            return _unless_slow(variant) if is_widened else variant
        except AscendError as error:
            # Nobody asked for a widened range, so our fault in it must not stop the run.
            if isinstance(error, InternalError) and not is_widened:
                raise
            stage.refused.add(key if values else axes)
            if not self._has_warned:
                self._has_warned = True
                dims = dict.fromkeys(
                    str(d) for s in ranged.values() for d in s if isinstance(d, Dim)
                )
                each = "shape" if number == FIRST else "size that its data decides"
                warn(
                    f"The model is compiled for each {each}, as one compilation cannot serve "
                    f"{', '.join(dims)}. {error}"
                )
            return None

    def _build(self, mod: tvm.IRModule, role: Role) -> Variant:
        return build_variant(mod, self._target, self.pool, next(self._numbers), role)

    def _number_of(self, rest: Source) -> int:
        """Most sizes lead to the same cut, and so share what follows it."""
        if rest.key not in self._by_key:
            self._by_key[rest.key] = len(self._stages)
            self._stages.append(_Stage(rest, Widening(Sized(rest.inputs, {}))))
        return self._by_key[rest.key]


def _unless_slow(variant: Variant) -> Variant:
    """The AI CPU's code computes the padding too."""
    launches = Run(variant).launches()
    for record in launches.records if launches else ():
        if record.image is None and record.flops > _MAX_PADDED_FLOPS:
            raise AscendError(f"{name_nodes(record.nodes)}: the AI CPU would compute much padding.")
    return variant


def _key(ranged: Ranged, values: Arrays) -> object:
    return tuple(ranged.items()), tuple(value.tobytes() for value in values.values())


def _ends(variant: Variant, variants: Sequence[Variant]) -> bool:
    """Whether there are variants for all the stages behind it."""
    later = (other for other in variants if other.stage == variant.next_stage)
    return variant.next_stage is None or any(_ends(other, variants) for other in later)


@contextlib.contextmanager
def _naming_sizes(source: Source, shapes: Shapes, stage: int) -> Iterator[None]:
    """A later stage may fail for the sizes of one run alone."""
    try:
        yield
    except AscendError as error:
        if stage == FIRST:
            raise
        sizes = show_sizes(source.inputs, shapes)
        raise reworded(error, f"{error}\nThe data has led to these sizes: {sizes}.") from error


@contextlib.contextmanager
def _unless_refused() -> Iterator[None]:
    try:
        yield
    except InternalError:
        raise
    except AscendError:
        return
