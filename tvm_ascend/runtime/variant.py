"""A model as compiled for one set or range of input shapes, and the root module over several."""

import dataclasses
import functools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tvm

from op_strategies.base.errors import AscendError, reworded
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.platform.soc import Soc
from tvm_ascend.runtime.dimensions import Dimensions
from tvm_ascend.runtime.formulas import evaluate
from tvm_ascend.runtime.launches import LaunchList, LaunchRecord
from tvm_ascend.runtime.library import native_function, soc_json
from tvm_ascend.runtime.rooms import CacheRoom, Room, corner, is_lasting, joined
from tvm_ascend.runtime.signature import Input, show_shape
from tvm_ascend.runtime.work import Call, charged

# The steps that a run took: the number of each and then, if it has any, its measurements.
Trace = Sequence[Sequence[int]]
MAX_TRACED_STEPS = 200_000
# A model is cut into stages where its data decides a size. A saved one may also hold it uncut.
FIRST, UNCUT = 0, -1


@dataclass(frozen=True)
class Outline:
    """The steps of a program. Each is one call of the VM: a region, or an AI CPU operator."""

    launches: LaunchList  # of each step in turn
    launches_per_step: tuple[int, ...]
    places: tuple[str, ...]  # how an error in each step begins; a region names the launch itself
    is_straight: bool  # every run takes each step once, in this order, at known sizes
    # By step, what the AI CPU kernel that it ends is made of, if a run has to measure its sizes.
    calls: Mapping[int, Sequence[Call]] = field(default_factory=dict)


@dataclass(frozen=True)
class Role:
    """What a variant is within its model."""

    values: Mapping[str, np.ndarray] = field(default_factory=dict)  # that it was specialised for
    dimensions: Dimensions | None = None  # if it is for a range of sizes
    is_widened: bool = False  # nobody asked for one of those ranges
    stage: int = FIRST
    next_stage: int | None = None  # which goes on from the inputs and its outputs


@dataclass(frozen=True)
class Run:
    variant: "Variant"
    sizes: Sequence[int] = ()  # that its launches are given
    trace: Trace | None = None  # None if it was only planned

    def launches(self) -> LaunchList | None:
        """None if it was only planned, and it takes a run to know them."""
        listed = launches_of(json.loads(self.variant.notes), self.trace)
        return listed.at_sizes(self.sizes) if listed and self.sizes else listed


class Variant:
    def __init__(self, module: tvm.runtime.Module) -> None:
        self.module = module
        self._run = module["run_variant"]
        header, self.notes = map(str, module["describe_variant"]())
        fields = json.loads(header)
        self._params = tuple(map(Input.from_json, fields["inputs"]))
        self.dimensions: Dimensions | None = fields.get("dimensions") and Dimensions.from_json(
            fields["dimensions"]
        )
        self.inputs = tuple(self.dimensions.inputs) if self.dimensions else self._params
        self.outputs: tuple[str, ...] = tuple(fields["outputs"])
        self.values: dict[str, np.ndarray] = {
            spec.name: np.frombuffer(
                bytes.fromhex(entry["value"]), numpy_dtype(spec.dtype)
            ).reshape(entry["shape"])
            for spec, entry in zip(self._params, fields["inputs"], strict=True)
            if entry["value"] is not None
        }
        self.is_widened: bool = fields.get("is_widened", False)
        self.stage: int = fields.get("stage", FIRST)
        self.next_stage: int | None = fields.get("next_stage")
        # Orders those that suit the same inputs.
        self.room = (
            math.prod(d.high - d.low + 1 for d in self.dimensions.dims) if self.dimensions else 0
        )

    @classmethod
    def of(
        cls,
        executable: tvm.runtime.Module,
        entry: str,
        inputs: Sequence[Input],
        outputs: Sequence[str],
        outline: Outline,
        role: Role,
    ) -> "Variant":
        fixed = {name: value.tobytes().hex() for name, value in role.values.items()}
        header = {
            "entry": entry,
            "inputs": [{**vars(spec), "value": fixed.get(spec.name)} for spec in inputs],
            "outputs": outputs,
            "places": outline.places,
            "dimensions": role.dimensions and role.dimensions.to_json(),
            **{name: getattr(role, name) for name in ("is_widened", "stage", "next_stage")},
        }
        notes = {
            "launches": outline.launches.to_json(),
            "launches_per_step": outline.launches_per_step,
            "is_straight": outline.is_straight,
            "calls": outline.calls,
        }
        create = native_function("variant_module")
        return cls(create(json.dumps(header), json.dumps(notes), executable))

    def accepts(
        self, shapes: Mapping[str, Sequence[int]], arrays: Mapping[str, np.ndarray]
    ) -> bool:
        """`arrays` has the inputs whose values are known."""
        if self.dimensions is not None:
            fits = not isinstance(self.dimensions.read(shapes), str)
        else:
            fits = all(spec.fits(shapes[spec.name]) for spec in self.inputs)
        return fits and self.has_values(arrays)

    def has_values(self, arrays: Mapping[str, np.ndarray]) -> bool:
        """Whether they are those that it was specialised for."""
        return all(
            name in arrays and arrays[name].tobytes() == value.tobytes()
            for name, value in self.values.items()
        )

    def planned(self, shapes: Mapping[str, Sequence[int]]) -> Run:
        """For shapes that it accepts."""
        if self.dimensions is None:
            return Run(self)
        return Run(self, self.dimensions.launch_sizes(self._dims(shapes)))

    def run(self, arrays: Mapping[str, np.ndarray]) -> tuple[dict[str, np.ndarray], Run]:
        given = [arrays[spec.name] for spec in self.inputs]
        if self.dimensions is not None:
            return self._run_padded(self.dimensions, given)
        tensors, trace = self._run(list(map(_tensor, given)), MAX_TRACED_STEPS + 1, ())
        outputs = {name: t.numpy() for name, t in zip(self.outputs, tensors, strict=True)}
        return outputs, Run(self, (), trace)

    def _dims(self, shapes: Mapping[str, Sequence[int]]) -> list[int]:
        assert self.dimensions is not None
        dims = self.dimensions.read(shapes)
        assert not isinstance(dims, str), dims
        return dims

    def _run_padded(
        self, dimensions: Dimensions, given: Sequence[np.ndarray]
    ) -> tuple[dict[str, np.ndarray], Run]:
        dims = self._dims({x.name: a.shape for x, a in zip(self.inputs, given, strict=True)})
        rooms: list[Any] = [
            (np.empty([0] * len(x.shape or ())) if spec.shape is None else a, x.shape, x.dtype)
            for a, spec, x in zip(given, self.inputs, self._params, strict=False)
        ]
        lasting = (cache.input for cache in dimensions.caches if is_lasting(given[cache.input]))
        caches = {at: CacheRoom.holding(*rooms[at]) for at in lasting}
        inputs = [
            (caches[at].device if at in caches else Room(*r)).tensor for at, r in enumerate(rooms)
        ]
        inputs += [_tensor(table.at(dims)) for table in dimensions.tables]
        sizes = dimensions.launch_sizes(dims)
        try:
            tensors, trace = self._run(inputs, MAX_TRACED_STEPS + 1, sizes)
        except AscendError as error:
            given_sizes = ", ".join(
                f"{dim.name!r} is {size}" for dim, size in zip(dimensions.dims, dims, strict=True)
            )
            note = f"In this run {given_sizes}. Sizes and indices above count the padding too."
            raise reworded(error, f"{error}\n{note}") from None
        outputs = [
            _array(tensor)[corner([evaluate(size, dims) for size in shape])].copy()
            for tensor, shape in zip(tensors, dimensions.outputs, strict=True)
        ]
        for at, output, axis in dimensions.caches:
            join = caches[at].appended if at in caches else joined
            outputs[output] = join(given[at], outputs[output], axis)
        return dict(zip(self.outputs, outputs, strict=True)), Run(self, sizes, trace)

    def __str__(self) -> str:
        def show(spec: Input) -> str:
            if spec.name in self.values:
                return f"{spec.name!r} = {self.values[spec.name].ravel().tolist()}"
            return (
                f"{spec.name!r} {'of any shape' if spec.shape is None else show_shape(spec.shape)}"
            )

        ranges = map(str, self.dimensions.dims if self.dimensions else ())
        return ", ".join((*map(show, self.inputs), *ranges))


def _tensor(array: np.ndarray) -> tvm.runtime.Tensor:
    return tvm.runtime.tensor(np.asarray(array, order="C"))


def _array(tensor: tvm.runtime.Tensor) -> np.ndarray:
    """Not a copy, which would be of all the padding too."""
    dtype, shape = numpy_dtype(str(tensor.dtype)), tuple(tensor.shape)
    data = tensor._create_view((math.prod(shape) * dtype.itemsize,), "uint8")
    return np.from_dlpack(data).view(dtype).reshape(shape)


def launches_of(notes: Mapping[str, Any], trace: Trace | None) -> LaunchList | None:
    listed = LaunchList.from_json(notes["launches"])
    if notes["is_straight"]:
        return listed
    if trace is None:
        return None
    if len(trace) > MAX_TRACED_STEPS:
        raise AscendError(
            f"The last run took more than {MAX_TRACED_STEPS:,} steps, too many to profile. "
            "Run its loops for fewer trips."
        )
    remaining = iter(listed.records)
    steps = [[next(remaining) for _ in range(count)] for count in notes["launches_per_step"]]

    @functools.cache
    def records(step: int, *measured: int) -> list[LaunchRecord]:
        if not measured:
            return steps[step]
        (record,) = steps[step]
        if "calls" not in notes:
            return [_resized(record, measured)]
        return [charged(record, list(map(Call.from_json, notes["calls"][str(step)])), measured)]

    taken = (record for entry in trace for record in records(*entry))
    return dataclasses.replace(listed, records=tuple(taken))


def _resized(record: LaunchRecord, sizes: Sequence[int]) -> LaunchRecord:
    """With a list of version 1, a run measures the bytes of each tensor, and no more is known."""
    extents = (*record.inputs, *record.outputs)
    resized = tuple(e._replace(nbytes=size) for e, size in zip(extents, sizes, strict=True))
    inputs, outputs = resized[: len(record.inputs)], resized[len(record.inputs) :]
    return dataclasses.replace(record, inputs=inputs, outputs=outputs, flops=max(sizes) // 4)


@dataclass(frozen=True)
class Manifest:
    """What the variants of a model have in common."""

    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]
    soc: Soc | None  # None for another target than ours
    precision: str = "origin"
    bound: tuple[str, ...] = ()  # the parameters that were given their values at compile time
    graph: str = ""  # the digest of the graph's JSON, if `relay.build` gave one
    signature: Mapping[str, Any] | None = None  # how Relay's VM nests the inputs and outputs

    def root_module(
        self, pool: tvm.runtime.Module, variants: Iterable[Variant]
    ) -> tvm.runtime.Module:
        """The module that offers `default`, and that is saved."""
        variants = list(variants)
        fields = {
            **vars(self),
            "inputs": [vars(spec) for spec in self.inputs],
            "soc": self.soc and json.loads(soc_json(self.soc)),
            "needs_host": any(v.dimensions or v.stage != FIRST for v in variants),
        }
        create = native_function("model_module")
        return create(json.dumps(fields), pool, [variant.module for variant in variants])

    @classmethod
    def read(cls, module: tvm.runtime.Module) -> "Manifest":
        """That of a root module, or of an executor that it made."""
        fields: dict[str, Any] = json.loads(module["describe_model"]())
        soc = fields["soc"]
        return cls(
            tuple(map(Input.from_json, fields["inputs"])),
            tuple(fields["outputs"]),
            soc and Soc.from_saved(soc),
            fields["precision"],
            tuple(fields["bound"]),
            fields.get("graph", ""),
            fields.get("signature"),
        )


def variants_in(root: tvm.runtime.Module) -> list[Variant]:
    return [Variant(module) for module in root.imports if module.kind == "ascend.variant"]
