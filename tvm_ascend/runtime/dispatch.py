"""Runs a model through the variant that suits its inputs, and one for each later stage."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tvm

from op_strategies.base import forks
from op_strategies.base.errors import AscendError
from tvm_ascend.runtime.dimensions import ASSUMPTION
from tvm_ascend.runtime.launches import NEVER_RUNS, Extent, LaunchList, LaunchRecord
from tvm_ascend.runtime.signature import arrays_for, show_shape, show_sizes
from tvm_ascend.runtime.variant import FIRST, UNCUT, Manifest, Run, Variant, variants_in

MAX_VARIANTS = 16  # of a stage, compiled on first use; the one unused for longest makes room
_NO_MEMORY = "too little free memory"
ONLY_SEEN = (
    "The model's data decides some of its sizes, and the saved model serves only those that "
    "turned up before it was saved."
)

Shapes = Mapping[str, tuple[int, ...]]
Arrays = Mapping[str, np.ndarray]
# build(stage, shapes, arrays, widens): a variant that accepts them. Unless it `widens`, a size for
# which no range was given stays exact; with None, all do.
Build = Callable[[int, Shapes, Arrays, bool | None], Variant]


class NotCompiledError(AscendError):
    """A saved model has no variant for these inputs."""


class Variants:
    """Any number of threads may use them at once."""

    def __init__(self, variants: Iterable[Variant], build: Build | None) -> None:
        self._variants = list(variants)  # the one used last comes last
        self._room = len(self._variants) + MAX_VARIANTS
        self._build = build
        self._widens = True  # until the host has had no memory for that
        self._lock = forks.Lock()

    @contextlib.contextmanager
    def held(self) -> Iterator[Sequence[Variant]]:
        """Meanwhile no other thread compiles."""
        with self._lock:
            yield self._variants

    def all(self) -> list[Variant]:
        with self._lock:
            return list(self._variants)

    def suiting(
        self, stage: int, shapes: Shapes, arrays: Arrays, widens: bool | None = True
    ) -> Variant:
        """The one with the least room to spare. It is compiled if there is none."""
        with self._lock:
            own = [variant for variant in reversed(self._variants) if variant.stage == stage]
            found = [v for v in own if v.accepts(shapes, arrays) and self._may_use(v, widens)]
            if found:
                variant = min(found, key=lambda variant: variant.room)
            elif self._build is None:
                raise _not_compiled(own, stage, shapes, arrays)
            else:
                variant = self._build(stage, shapes, arrays, widens)
            dropped = [v for v in own if v is not variant][self._room - 1 :]
            self._variants = [v for v in self._variants if v is not variant and v not in dropped]
            self._variants.append(variant)
            return variant

    def _may_use(self, variant: Variant, widens: bool | None) -> bool:
        if self._build is None or variant.dimensions is None:
            return True
        return bool(widens) or (widens is not None and not variant.is_widened)

    def run(self, inputs: Arrays, *, to_the_end: bool = True) -> tuple[Arrays, list[Run]]:
        """The inputs with all that the stages give.

        Short of the end, the last is only compiled, and no size is widened.
        """
        try:
            return self._run_from(FIRST, inputs, to_the_end)
        except NotCompiledError as error:
            if not any(
                v.stage == UNCUT and v.accepts(shapes_of(inputs), inputs) for v in self.all()
            ):
                raise error from None
        return self._run_from(UNCUT, inputs, to_the_end)

    def _run_from(self, first: int, inputs: Arrays, to_the_end: bool) -> tuple[Arrays, list[Run]]:
        known, runs = dict(inputs), []
        stage: int | None = first
        while stage is not None:
            variant = self.suiting(
                stage, shapes := shapes_of(known), known, to_the_end and self._widens
            )
            if variant.next_stage is None and not to_the_end:
                break
            try:
                outputs, run = variant.run(known)
            except (AscendError, MemoryError) as error:
                is_too_large = isinstance(error, MemoryError) or _NO_MEMORY in str(error)
                is_excused = (is_too_large and variant.is_widened) or ASSUMPTION in str(error)
                if self._build is None or not is_excused:
                    raise
                self._widens &= not is_too_large
                outputs, run = self.suiting(stage, shapes, known, None).run(known)
            known |= outputs
            runs.append(run)
            stage = run.variant.next_stage
        return known, runs


def shapes_of(arrays: Arrays) -> Shapes:
    return {name: array.shape for name, array in arrays.items()}


def _not_compiled(
    held: Sequence[Variant], stage: int, shapes: Shapes, arrays: Arrays
) -> NotCompiledError:
    if stage != FIRST:
        return NotCompiledError(
            f"{ONLY_SEEN} These inputs lead to others: {show_sizes(held[0].inputs, shapes)}.\n"
            "Run the ONNX file, which compiles what it needs."
        )
    if ranged := [v for v in held if v.dimensions and v.has_values(arrays)]:
        # The widest is the nearest to serving them.
        widest = max(ranged, key=lambda variant: variant.room)
        assert widest.dimensions is not None
        if isinstance(why := widest.dimensions.read(shapes), str):
            each = (", ".join(map(str, v.dimensions.dims)) for v in ranged if v.dimensions)
            served = "; or ".join(dict.fromkeys(each))
            return NotCompiledError(
                f"The saved model does not serve these sizes: {why}.\nIt serves {served}. "
                "Compile it again with a range that holds them."
            )
    by_value = {name for variant in held for name in variant.values}
    asked = ", ".join(
        f"{name!r} = {arrays[name].tolist()}"
        if name in by_value and name in arrays
        else f"{name!r} {show_shape(shapes[name])}"
        for name in ([spec.name for spec in held[0].inputs] if held else shapes)
    )
    listed = "".join(f"\n  {variant}" for variant in reversed(held))
    return NotCompiledError(
        f"The saved model was not compiled for {asked}. It holds:{listed}\n"
        "Compile the model again, and run it once on such inputs before saving it."
    )


def launches_in(runs: Sequence[Run]) -> LaunchList | None:
    """Those of the stages in turn. None if it takes a run to know them."""
    lists = [launches for run in runs if (launches := run.launches()) is not None]
    if len(lists) < len(runs) or runs[-1].variant.next_stage is not None:
        return None
    if len(lists) == 1:
        return lists[0]
    records = tuple(_in_stage(r, number) for number, each in enumerate(lists) for r in each.records)
    launched = {node for record in records for node in record.nodes}
    # Each stage lists the others' nodes as never running.
    listed = sorted((f for each in lists for f in each.folded), key=lambda f: f[1] != NEVER_RUNS)
    folded = tuple(item for item in dict(listed).items() if item[0] not in launched)
    passes = tuple(report for each in lists for report in each.passes)
    return dataclasses.replace(lists[0], records=records, folded=folded, passes=passes)


def _in_stage(record: LaunchRecord, number: int) -> LaunchRecord:
    """Each stage names its blocks of memory by itself, but for the one arena."""

    def own(extents: Sequence[Extent]) -> tuple[Extent, ...]:
        return tuple(
            e if e.block == "arena" else e._replace(block=f"{e.block}:{number}") for e in extents
        )

    return dataclasses.replace(record, inputs=own(record.inputs), outputs=own(record.outputs))


def host_function(root: tvm.runtime.Module) -> Callable[..., Any]:
    """For the executor of a saved model with ranges or stages, which it cannot run by itself.

    The function takes the inputs, and gives the outputs and, if asked, the run's launches.
    """
    manifest, variants = Manifest.read(root), Variants(variants_in(root), None)
    names = [spec.name for spec in manifest.inputs]

    def run(tensors: Sequence[tvm.runtime.Tensor], describes: bool) -> list[Any]:
        arrays = arrays_for(manifest.inputs, dict(zip(names, tensors, strict=True)))
        known, runs = variants.run(dict(zip(names, arrays, strict=True)))
        outputs = [tvm.runtime.tensor(np.array(known[n], order="C")) for n in manifest.outputs]
        launches = launches_in(runs) if describes else None
        return [
            outputs,
            json.dumps({"launches": launches and launches.to_json(), "is_straight": True}),
        ]

    return run
