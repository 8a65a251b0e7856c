"""The kernels of Gather and its kin, whose addresses come from a tensor of indices."""

import contextlib
import math
from dataclasses import dataclass

from op_strategies.kernels import needed
from op_strategies.kernels.copy.copying import TileSize
from op_strategies.kernels.copy.routes import even_step
from op_strategies.kernels.copy.staging import (
    Staging,
    carrier,
    extend_rows,
    grid,
    load,
    slot_bytes,
    store,
    write_sequence,
)
from op_strategies.kernels.forecast import forecast
from op_strategies.kernels.vector import words
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index, piece, select
from op_strategies.lang.operands import Tile
from op_strategies.platform import isa
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import BLOCK_BYTES, ceil_div, round_up
from op_strategies.prototype import Workload
from op_strategies.prototype.bounds import along_axis

_READ_CYCLES = 40  # about what the scalar unit takes to read an index and to check it
_WORDS = BLOCK_BYTES // 4


@dataclass(frozen=True)
class Lookup:
    """The data is (outer, size, inner), and the result (outer, count, inner)."""

    outer: int
    size: int
    inner: int
    count: int
    dtype: str
    op_type: str = "Gather"
    # If `size` stands for several axes, those that an entry of the indices has a number for. The
    # rest are batches, each with its share of the entries.
    axes: tuple[int, ...] = ()
    columns: int = 1  # what follows those axes within `size`; the entries take them in turn

    @classmethod
    def of(cls, workload: Workload) -> "Lookup":
        data, indices = workload.operands
        shape, axis = data.storage_shape, workload.attrs["axis"] % len(data.shape)
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        return cls(outer, shape[axis], inner, indices.size, carrier(data.dtype))


def _read(k: KernelBuilder, g: Lookup, position: Index) -> Index:
    """The row that an entry of the indices names."""
    axes = g.axes or (g.size,)
    batches = g.size // math.prod(axes) // g.columns
    row = position // (g.count // batches) if batches > 1 else 0
    for axis, size in enumerate(axes):
        what = f"A {g.op_type} index for an axis of size {size}"
        index = k.read(k.inputs[1], position * len(axes) + axis, -size, size, what)
        row = row * size + select(index < 0, index + size, index)
    return row * g.columns + position % g.columns if g.columns > 1 else row


def _cycles_per_index(soc: Soc, g: Lookup) -> float:
    copying = g.outer * g.inner * itemsize(g.dtype) / soc.timing["ub_to_gm_rate"]
    return float(_READ_CYCLES * max(len(g.axes), 1) + soc.timing["copy_cycles"] + copying)


def copy_rows_us(soc: Soc, g: Lookup) -> float:
    row_bytes = g.inner * itemsize(g.dtype)
    ragged = 2 * soc.timing["ragged_row_cycles"] * (row_bytes % BLOCK_BYTES > 0)
    cycles = _cycles_per_index(soc, g) + ragged
    return forecast(soc, g.count, cycles, 2 * g.count * g.outer * row_bytes).us


def copy_rows(k: KernelBuilder, g: Lookup, tiling: TileSize) -> None:
    """The scalar unit reads each index, and starts a copy of what it names."""
    staging = Staging(k)
    room = tiling.nbytes // itemsize(g.dtype)
    width = even_step(g.inner, room, c0(g.dtype))
    rows = min(room // round_up(width, c0(g.dtype)), isa.MAX_TILE_ROWS)
    height = even_step(g.outer, rows)
    share = ceil_div(g.count, k.soc.worthwhile_cores(g.count * _cycles_per_index(k.soc, g)))
    chunk = even_step(g.count, min(rows // height, share))
    sizes, steps = (g.outer, g.count, g.inner), (height, chunk, width)
    stored = needed.as_stored(k.bounds, k.outputs[0].desc)
    bounds = [along_axis(stored, sizes, 0), along_axis(stored, sizes, 1), ()]
    with grid(k, list(map(ceil_div, sizes, steps))) as at, contextlib.ExitStack() as stack:
        row, first, col = starts = [index * step for index, step in zip(at, steps, strict=True)]
        whole = list(map(piece, at, steps, sizes))
        outer, count, inner = stack.enter_context(needed.part(k, bounds, starts, whole))
        tile = staging.take("in", g.dtype, chunk * height, width)
        with k.loop(count, "position") as position:
            offset = (row * g.size + _read(k, g, first + position)) * g.inner + col
            part = tile.window(position * outer, 0, height, inner).sized(outer, inner)
            load(k, part, k.inputs[0], offset, [(outer, g.size * g.inner)])
        offset = (row * g.count + first) * g.inner + col
        strides = [(count, g.inner), (outer, g.count * g.inner)]
        store(k, tile.sized(count * outer, inner), k.outputs[0], offset, strides)


def _in_words(g: Lookup) -> Lookup:
    """Whole blocks are picked as eight words."""
    is_block = g.inner * itemsize(g.dtype) == BLOCK_BYTES
    return Lookup(g.outer, g.size, _WORDS, g.count, "int32") if is_block else g


def _row_bytes(g: Lookup) -> int:
    """Single bytes are picked as float16."""
    return round_up(g.size * g.inner, c0(g.dtype)) * max(itemsize(g.dtype), 2)


def picks_in_ub(workload: Workload) -> bool:
    """Whether `pick` can do it, and the rows of `copy_rows` would be too short to pay."""
    g = _in_words(Lookup.of(workload))
    is_short = (g.inner, g.dtype) == (_WORDS, "int32") or (g.inner == 1 and g.dtype != "int64")
    is_dense = g.count * BLOCK_BYTES * _WORDS >= g.size * g.inner * itemsize(g.dtype)
    fits = _row_bytes(g) <= slot_bytes(workload.soc)
    return is_short and is_dense and fits and workload.input(1).dtype in ("int32", "int64")


def pick(k: KernelBuilder, workload: Workload, tiling: TileSize) -> None:
    """Load whole rows of the data, and let the vector unit pick from them."""
    g, staging = _in_words(Lookup.of(workload)), Staging(k)
    with k.share(g.count, k.soc.worthwhile_cores(g.count * _READ_CYCLES)) as position:
        _read(k, g, position)
    chunk = even_step(g.count, tiling.nbytes // max(4 * g.inner, 8), BLOCK_BYTES)
    widest = max(_row_bytes(g), round_up(chunk * g.inner, BLOCK_BYTES) * 4)
    height = even_step(g.outer, max(tiling.nbytes // widest, 1))
    length, total = g.size * g.inner, g.count * g.inner
    with grid(k, [ceil_div(g.outer, height), ceil_div(g.count, chunk)]) as (band, part):
        rows, count = piece(band, height, g.outer), piece(part, chunk, g.count)
        table = staging.take("third", "int32", height, chunk * g.inner).sized(rows, count * g.inner)
        indices = staging.take("in", workload.input(1).dtype, 1, chunk).sized(1, count)
        load(k, indices, k.inputs[1], part * chunk, [])
        _first_row(staging, g, table, indices)
        extend_rows(k, table, round_up(length, c0(g.dtype)))
        data = staging.take("in", g.dtype, height, length).sized(rows, length)
        load(k, data, k.inputs[0], band * (height * length), [(rows, length)])
        result = staging.take("out", g.dtype, height, chunk * g.inner).sized(*table.valid)
        staging.gather(result, data, table)
        offset = band * (height * total) + part * (chunk * g.inner)
        store(k, result, k.outputs[0], offset, [(rows, total)])


def wrap(k: KernelBuilder, indices: Tile, scratch: Tile, size: int) -> None:
    """Count the indices from the front."""
    k.tmins(scratch, indices, scalar=0)
    k.tmaxs(scratch, scratch, scalar=-1)
    k.tmuls(scratch, scratch, scalar=size)
    k.tsub(indices, indices, scratch)
    # An index out of range may be reported only later, or by another core.
    k.tmaxs(indices, indices, scalar=0)
    k.tmins(indices, indices, scalar=size - 1)


def _first_row(staging: Staging, g: Lookup, table: Tile, indices: Tile) -> None:
    k, count = staging.k, indices.valid[1]
    row = table.window(0, 0, 1, count) if g.inner == 1 else staging.like("first", indices, "int32")
    if indices.dtype == "int32":
        k.tadds(row, indices, scalar=0)
    elif k.soc.converts("int64", "int32"):
        k.tcvt(row, indices)
    else:
        spare = staging.take("scratch", "int32", words.SPARE_TILES[words.SPLIT], row.capacity[1])
        words.split(k, row, indices, spare, high=False)
    wrap(k, row, staging.like("scratch", indices, "int32"), g.size)
    if g.inner > 1:
        lanes = staging.take("second", "int32", 1, _WORDS)
        write_sequence(k, lanes, range(_WORDS), 0)
        k.tmuls(row, row, scalar=_WORDS)
        blocks = table.alias((table.capacity[1] // _WORDS, _WORDS), (count, _WORDS))
        k.trowexpand(blocks, row.transposed())
        k.tcolexpandadd(blocks, blocks, lanes)
