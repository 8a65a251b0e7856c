"""Any compute with fixed strides, on the vector unit.

A tile spans up to two axes, and the others are loops. A reduction is computed within the tile that
needs it, before the first loop on which it does not depend.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tvm import tirx

from op_strategies.base.errors import KernelError
from op_strategies.kernels.automatic.demands import Demands, ScheduleRefused
from op_strategies.kernels.automatic.expression import (
    Expression,
    Load,
    Output,
    Reduction,
    dense_address,
)
from op_strategies.kernels.vector.broadcast import span_of
from op_strategies.kernels.vector.epilogue import load_matrix
from op_strategies.kernels.vector.formula import Formula, Span, extent, tile_dtype
from op_strategies.kernels.vector.reductions import reduce_columns, reduce_rows, row_spare_bytes
from op_strategies.kernels.vector.scalars import cast
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index
from op_strategies.lang.operands import GlobalTensor, Tile
from op_strategies.lang.ranges import Range
from op_strategies.lang.schedule.linear import Counter, Linear
from op_strategies.platform.dtypes import FLOATS
from op_strategies.platform.units import Memory, ceil_div, round_up
from op_strategies.prototype import Implementation, Workload

_ELEMENTS = [2**n for n in range(14, 5, -1)]  # of a tile, in the order in which they are tried
_MAX_ROWS = 248  # an instruction that takes a row in each repeat has 255 of them
_LONG_ROW = 256  # elements; a longer one is copied no faster
_WORK_PER_CORE = 8192  # elements; for fewer, starting a core costs more than it saves
_STEPS = {"sum": tirx.Add, "prod": tirx.Mul, "max": tirx.Max, "min": tirx.Min}


@dataclass(frozen=True)
class VectorTiling:
    rows: int
    cols: int
    depth: int  # the elements of a reduction in one tile
    cores: int


@dataclass(frozen=True)
class _Axis:
    """Neighbouring axes that every tensor has side by side. The last counts for them all."""

    parts: tuple[Counter, ...]

    @property
    def extent(self) -> int:
        return math.prod(part.extent for part in self.parts)

    def stride(self, address: Linear) -> int:
        return address.terms.get(self.parts[-1], 0)


class _Frame(NamedTuple):
    """The axes of a tile."""

    row: _Axis | None
    col: _Axis | None

    @property
    def merit(self) -> tuple[int, int]:
        rows, cols = (axis.extent if axis else 1 for axis in self)
        return min(cols, _LONG_ROW), rows

    def used_by(self, source: Load | Reduction) -> list[_Axis]:
        return [axis for axis in self if axis and axis.parts[-1] in source.counters]


def _merged(
    counters: Sequence[Counter], element: Expression, groups: Sequence[set[Counter]] = ()
) -> list[_Axis]:
    """The axes of one of `groups` stay apart from all others."""

    def joins(outer: Counter, inner: Counter) -> bool:
        return all((outer in group) == (inner in group) for group in groups) and all(
            address.divided_counters().isdisjoint((outer, inner))
            and address.terms.get(outer, 0) == address.terms.get(inner, 0) * inner.extent
            for address in (load.address for load in element.loads)
        )

    axes: list[_Axis] = []
    for counter in (counter for counter in counters if counter.extent > 1):
        outer = axes.pop().parts if axes and joins(axes[-1].parts[-1], counter) else ()
        axes.append(_Axis((*outer, counter)))
    return axes


def _can_load(load: Load, frame: _Frame) -> bool:
    address = load.address
    if any(axis and axis.parts[-1] in address.divided_counters() for axis in frame):
        return False
    pitch, step = (axis.stride(address) if axis else 0 for axis in frame)
    is_column = frame.col is not None and step == 0  # whose values must lie side by side
    return step in (0, 1) and (pitch in (0, 1) if is_column else pitch >= 0)


def _inner_frames(element: Expression, frame: _Frame) -> dict[Reduction, _Frame] | None:
    """The tile of each reduction's terms; None if some element cannot be had in such tiles."""
    found: dict[Reduction, _Frame] = {}
    for source in element.sources.values():
        if isinstance(source, Load):
            if not _can_load(source, frame):
                return None
            continue
        options = [frame]
        if len(used := frame.used_by(source)) < 2:
            line, steps = next(iter(used), None), _merged(source.axes, source.term)
            options = [_Frame(line, step) for step in steps]
            options += [_Frame(step, line) for step in (*steps, None) if line or not step]
        for option in sorted(options, key=lambda option: option.merit, reverse=True):
            if (nested := _inner_frames(source.term, option)) is not None:
                found |= {**nested, source: option}
                break
        else:
            return None
    return found


class _Nest:
    """The loops of one output."""

    def __init__(self, output: Output, demands: Demands) -> None:
        self.output, self.demands, element = output, demands, output.element
        if any(load.padding is not None for load in element.loads):
            raise KernelError("it pads an input, which only a convolution on the cube can")
        groups = [{output.axes[at] for at in numbers} for numbers, _ in demands.tiles]
        self.axes = _merged(output.axes, element, groups)
        frames = [_Frame(row, col) for col in self.axes[-1:] for row in (*self.axes[:-1], None)]
        frames += [_Frame(row, None) for row in self.axes] or [_Frame(None, None)]
        for frame in sorted(frames, key=lambda frame: frame.merit, reverse=True):
            if self._is_demanded(frame) and (inner := _inner_frames(element, frame)) is not None:
                self.frame, self.inner = frame, inner
                break
        else:
            if not demands.tiles:
                raise KernelError("it reads an input backwards, or with no fixed strides")
            _Nest(output, Demands())
            raise ScheduleRefused(
                "its tile is none that the vector unit can take: at most two axes, with every "
                "tensor contiguous along the second"
            )
        self.batch = [axis for axis in self.axes if axis not in self.frame]
        # A task then takes whole rows, lest each of their tiles repeat that reduction.
        self.in_rows = any(
            reduction.counters and self.frame.col not in self.frame.used_by(reduction)
            for reduction in element.reductions
            if reduction.counters <= set(output.axes)
        )

    def _numbers(self, axis: _Axis | None) -> list[int]:
        return [self.output.axes.index(part) for part in axis.parts] if axis else []

    def _given(self, frame: _Frame) -> list[int | None]:
        return self.demands.sizes([(self._numbers(a), a.extent if a else 1) for a in frame])

    def _is_demanded(self, frame: _Frame) -> bool:
        spanned = {number for axis in frame for number in self._numbers(axis)}
        return all(
            size == 1 or numbers & spanned or all(self.output.axes[n].extent == 1 for n in numbers)
            for numbers, size in self.demands.tiles
        )

    def tasks(self, rows: int, cols: int) -> int:
        down, across = (
            ceil_div(axis.extent, size) if axis else 1
            for axis, size in zip(self.frame, (rows, cols), strict=True)
        )
        return (
            math.prod(axis.extent for axis in self.batch) * down * (1 if self.in_rows else across)
        )

    def tiling(self, elements: int, cores: int) -> VectorTiling:
        """With about so many elements in each tile, or fewer if cores would be left idle."""
        (row, col), (given_rows, given_cols) = self.frame, self._given(self.frame)
        # Those that have the reduction along their columns, with an axis of ours for rows.
        along = [f for f in self.inner.values() if f.col and f.col not in self.frame]
        runs = (min(f.col.extent, elements // (8 if f.row else 1)) for f in along if f.col)
        depth = self.demands.depth or max(runs, default=0)

        def most(axis: _Axis | None, size: int) -> int:
            if any(frame.row == axis for frame in along):
                size = min(size, elements // round_up(depth, 8), _MAX_ROWS)
            return max(min(size, axis.extent), 1) if axis else 1

        cols = given_cols or most(col, elements)
        rows = given_rows or most(row, min(elements // round_up(cols, 16), _MAX_ROWS))
        if row and not given_rows:
            rows = min(rows, ceil_div(row.extent, ceil_div(cores, self.tasks(row.extent, cols))))
        if col and not (given_cols or self.in_rows):
            even = ceil_div(col.extent, ceil_div(cores, self.tasks(rows, col.extent)))
            cols = min(cols, round_up(even, 16 if along else _LONG_ROW))
        depth = depth or min(max(elements // round_up(cols, 16), 1), _MAX_ROWS)
        steps = (a.extent for f in self.inner.values() for a in f if a and a not in self.axes)
        depth = min(depth, max(steps, default=1))
        return VectorTiling(rows, cols, depth, min(cores, self.tasks(rows, cols)))

    def emit(self, k: KernelBuilder, result: GlobalTensor, tiling: VectorTiling) -> None:
        (row, col), element = self.frame, self.output.element
        place = _Place(k, self.inner, tiling.depth, {}, {}).prepared(element)
        sizes = [*((axis, 1) for axis in self.batch), (row, tiling.rows), (col, tiling.cols)]
        address, dtype = dense_address(self.output.axes), tile_dtype(result.desc.dtype)
        with (
            k.share(self.tasks(tiling.rows, tiling.cols), tiling.cores) as task,
            place.within(sizes[: -1 if self.in_rows else None], task) as outer,
            outer.prepared(element).within(sizes[-1:] if self.in_rows else []) as inner,
        ):
            tile, strides = (
                inner.computed(element, self.frame),
                (row.stride(address) if row else 0, 1),
            )
            k.tstore(result.view(inner.offset(address), tile.valid, strides, dtype=dtype), tile)


@dataclass(frozen=True)
class _Place:
    """A point in the loops, with the reductions that have been computed on the way to it."""

    k: KernelBuilder
    frames: Mapping[Reduction, _Frame]
    depth: int
    ranges: Mapping[Counter, Range]
    held: Mapping[Reduction, Tile]

    @contextlib.contextmanager
    def within(
        self, sizes: Sequence[tuple[_Axis | None, int]], number: Index = None
    ) -> Iterator["_Place"]:
        """Loop over the tiles of these axes, or go to the one of this number."""
        k, ranges = self.k, dict(self.ranges)
        tiled = [(axis, size, ceil_div(axis.extent, size)) for axis, size in sizes if axis]
        whole = stride = math.prod(count for *_, count in tiled)
        with k.loop(whole, "step") if number is None else contextlib.nullcontext(number) as number:
            for axis, size, count in tiled:
                is_outermost, stride = stride == whole, stride // count
                index = number // stride if is_outermost else number // stride % count
                part = Range.piece(k.let(index, "index") if count > 1 else 0, size, axis.extent)
                ranges |= dict.fromkeys(axis.parts, Range.whole(1))
                ranges[axis.parts[-1]] = replace(part, size=k.let(part.size, "size"))
            yield replace(self, ranges=ranges)

    def prepared(self, element: Expression) -> "_Place":
        place = self
        for reduction in element.reductions:
            if reduction not in place.held and reduction.counters <= self.ranges.keys():
                place = replace(place, held={**place.held, reduction: place._reduced(reduction)})
        return place

    def offset(self, address: Linear) -> Index:
        total: Index = address.constant
        for atom, factor in address.terms.items():
            if isinstance(atom, Counter):
                total += self.ranges[atom].start * factor
            else:
                whole = self.offset(atom.dividend)
                total += (
                    whole // atom.divisor if atom.is_quotient else whole % atom.divisor
                ) * factor
        return total

    def _shape(self, frame: _Frame) -> tuple[tuple[int, int], tuple[Index, Index]]:
        """The capacity and the valid region of a tile."""
        rows, cols = (self.ranges[axis.parts[-1]] if axis else Range.whole(1) for axis in frame)
        return (rows.capacity, cols.capacity), (rows.size, cols.size)

    def _operands(self, element: Expression, frame: _Frame) -> dict[tirx.Var, tuple[Span, Tile]]:
        held, (capacity, valid) = self.prepared(element).held, self._shape(frame)
        operands = {}
        for var, source in element.sources.items():
            used = frame.used_by(source)
            if isinstance(source, Reduction):
                span = span_of(frame.row is None or frame.row in used, frame.col in used)
                operands[var] = span, held[source]
                continue
            span = span_of(*(axis is None or axis in used for axis in frame))
            pitch = frame.row.stride(source.address) if frame.row else 0
            tensor, start = self.k.inputs[source.input], self.offset(source.address)
            shapes = extent(span, *capacity), extent(span, *valid)
            operands[var] = span, load_matrix(self.k, tensor, start, pitch, *shapes, slots=2)
        return operands

    def _apply(
        self, value: tirx.Expr, operands: Mapping[tirx.Var, tuple[Span, Tile]], result: Tile
    ) -> None:
        spans = {var: span for var, (span, _) in operands.items()}
        held = {var: tile.dtype for var, (_, tile) in operands.items()}
        formula = Formula(self.k.soc, value, spans, held)
        formula.emit(self.k, result, [tile for _, tile in operands.values()])

    def computed(self, element: Expression, frame: _Frame) -> Tile:
        operands, dtype = self._operands(element, frame), tile_dtype(str(element.value.ty))
        if isinstance(element.sources.get(element.value), Load):
            span, tile = operands[element.value]
            if span == Span.TILE:
                return tile
        capacity, valid = self._shape(frame)
        result = self.k.tile(Memory.UB, dtype, capacity, slots=2, name="result").sized(*valid)
        self._apply(element.value, operands, result)
        return result

    def _reduced(self, reduction: Reduction) -> Tile:
        """Each element of a tile keeps a total of its own, and these are joined at the end."""
        k, frame, term = self.k, self.frames[reduction], reduction.term
        if (dtype := str(term.value.ty)) not in (*FLOATS, "int32"):
            raise KernelError(f"the vector unit reduces no {dtype}")
        total = tirx.Var("total", "float32" if dtype in FLOATS else dtype)
        steps = _merged(reduction.axes, term)
        sizes = [(axis, self.depth if axis in frame else 1) for axis in steps]
        first = {a.parts[-1]: Range.whole(min(size, a.extent)) for a, size in sizes}
        capacity, valid = replace(self, ranges={**self.ranges, **first})._shape(frame)
        totals = k.tile(Memory.UB, str(total.ty), capacity, name="totals").sized(*valid)
        k.texpands(totals, scalar=reduction.start)
        with self.prepared(term).within(sizes) as inner:
            part = totals.sized(*inner._shape(frame)[1])
            value = _STEPS[reduction.kind](total, cast(term.value, str(total.ty)))
            inner._apply(value, {total: (Span.TILE, part), **inner._operands(term, frame)}, part)
        if not set(steps) & set(frame):
            return totals
        side = 0 if frame.col in steps else 1
        line = k.tile(Memory.UB, totals.dtype, (1, capacity[side])).sized(1, valid[side])
        if side:
            reduce_columns(k, reduction.kind, line, totals, totals)
        else:
            spare = k.tile(Memory.UB, "uint8", (1, row_spare_bytes(*totals.capacity)), name="spare")
            reduce_rows(k, reduction.kind, line, totals, spare)
        return line


def _work(output: Output) -> int:
    sums = ({*r.counters, *r.axes} for r in output.element.reductions)
    return sum(math.prod(axis.extent for axis in axes) for axes in (output.axes, *sums))


def on_vector_unit(
    workload: Workload, outputs: Sequence[Output], demands: Demands
) -> Implementation:
    """Raises `KernelError`, with the reason, if the vector unit cannot compute the outputs."""
    nests, soc = [_Nest(output, demands) for output in outputs], workload.soc
    work = sum(map(_work, outputs))
    cores = min(demands.cores or ceil_div(work, _WORK_PER_CORE), soc.vector_cores)
    largest = max(nests, key=lambda nest: (len(nest.inner), nest.tasks(1, 1)))

    def kernel(k: KernelBuilder, _workload: Workload, tiling: VectorTiling) -> None:
        for nest, result in zip(nests, k.outputs, strict=True):
            nest.emit(k, result, tiling)

    def more_tilings(_workload: Workload) -> Iterator[VectorTiling]:
        counts = [cores] if demands.cores else [ceil_div(soc.vector_cores, 2**n) for n in range(6)]
        return itertools.starmap(largest.tiling, itertools.product(_ELEMENTS, counts))

    tilings = list(dict.fromkeys(largest.tiling(elements, cores) for elements in _ELEMENTS))
    kernel(
        KernelBuilder(soc, workload.operands, workload.outputs), workload, tilings[-1]
    )  # a trial
    return Implementation(
        name="vector", kernel=kernel, tiling=lambda _: tilings, more_tilings=more_tilings
    )
