"""Holds a tile program to the limits of the instruction table.

What is known before the run is checked here. The simulator checks each address and size that
depends on a loop again, as it comes to it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import tvm
from tvm_ffi import structural_equal

from op_strategies.base.errors import KernelError
from op_strategies.lang.index import Index, expression
from op_strategies.lang.operands import Tile, View
from op_strategies.lang.program import Kernel, Let, Op, Read, walk
from op_strategies.lang.usage import usage
from op_strategies.platform import isa
from op_strategies.platform.dtypes import c0, itemsize
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import BLOCK_BYTES, Layout, Memory, Pipe

Faults = Iterator[str]


class _Use:
    """One instruction, with what can be proved about its indices."""

    def __init__(self, op: Op, soc: Soc, analyzer: tvm.sym.Analyzer) -> None:
        self.op, self.soc, self.analyzer = op, soc, analyzer
        self.params = op.params
        names = (spec.name for spec in op.instruction.operands)
        self.operands = dict(zip(names, op.operands, strict=True))

    def tile(self, name: str) -> Tile:
        operand = self.operands[name]
        assert isinstance(operand, Tile)
        return operand

    def views(self) -> list[View]:
        return [operand for operand in self.op.operands if isinstance(operand, View)]

    def divides(self, step: int, index: Index) -> bool:
        if isinstance(index, int):
            return index % step == 0
        known = self.analyzer.modular_set(expression(index))
        return bool(known.coeff % step == 0 and known.base % step == 0)


def verify(kernel: Kernel) -> None:
    soc = kernel.soc
    if kernel.is_recorded:
        soc = replace(soc, ub_reserved_bytes=0, flag_ids=isa.FLAG_IDS)
    limit = soc.vector_cores if list(kernel.programs) == ["vector"] else soc.cube_cores
    if kernel.cores > limit:
        raise KernelError(f"{kernel.name} asks for {kernel.cores} cores; {soc.name} has {limit}.")
    for buffer, address in kernel.addresses.items():
        end = address + buffer.slots * buffer.slot_bytes
        if address % buffer.memory.alignment or end > soc.capacity(buffer.memory):
            raise KernelError(f"{kernel.name}: {buffer.name} is misplaced in {buffer.memory.name}.")
    for body in kernel.programs.values():
        analyzer = tvm.sym.Analyzer()
        for statement in walk(body):
            if isinstance(statement, Let) and str(statement.var.ty) != "bool":
                analyzer.update(statement.var, analyzer.modular_set(expression(statement.value)))
            elif isinstance(statement, Read) and "int" not in statement.source.dtype:
                raise KernelError(f"{kernel.name}: the scalar unit reads only integers.")
            elif isinstance(statement, Op):
                for fault in _faults(_Use(statement, soc, analyzer)):
                    where = f" at {statement.source}" if statement.source else ""
                    mnemonic = statement.instruction.mnemonic
                    forms = "" if kernel.is_recorded else usage([statement.instruction], soc)
                    raise KernelError(f"{kernel.name}: {mnemonic}{where}: {fault}.{forms}")


def _faults(use: _Use) -> Faults:
    instruction = use.op.instruction
    if not instruction.available(use.soc):
        yield f"{use.soc.name} does not have {instruction.opcode}"
    pairs = list(zip(instruction.operands, use.op.operands, strict=True))
    dtypes = tuple(operand.dtype for spec, operand in pairs if spec.access != "s")
    if dtypes not in instruction.dtypes:
        yield f"it does not take the dtypes ({', '.join(dtypes)})"
    if "bfloat16" in dtypes and not use.soc.has_bfloat16:
        yield f"{use.soc.name} has no bfloat16"
    sizes = {name: value for name, value in use.params.items() if isinstance(value, int)}
    sizes["1"] = 1
    for spec, operand in pairs:
        if operand.memory is not spec.memory or operand.layout not in spec.layouts:
            yield f"{spec.name} cannot be {operand.layout.name} in {operand.memory.name}"
        faults = _tile_faults(use, operand) if isinstance(operand, Tile) else _view_faults(operand)
        yield from (f"{spec.name} {fault}" for fault in faults)
        for letter, size in zip(spec.shape, operand.valid, strict=True):
            if letter != "*" and isinstance(size, int) and sizes.setdefault(letter, size) != size:
                yield f"{spec.name} has a side of {size} where {sizes[letter]} is needed"
    for name, most in instruction.maxima.items():
        if not 0 <= sizes.get(name, 0) <= most:
            yield f"{name} is {sizes[name]}, and must be between 0 and {most}"
    for rule in instruction.rules:
        yield from _RULES[rule](use)


def _tile_faults(use: _Use, tile: Tile) -> Faults:
    if tile.strides is not None:  # the simulator's loader knows its extent
        return
    if tile.capacity[0] % tile.granule[0] or tile.capacity[1] % tile.granule[1]:
        yield f"has the capacity {tile.capacity}, which is not a multiple of {tile.granule}"
    for size, most in zip(tile.valid, tile.capacity, strict=True):
        if isinstance(size, int) and not 0 < size <= most:
            yield f"has a valid size of {size} within a capacity of {most}"
    if not use.divides(tile.memory.alignment, tile.offset):
        yield f"is not aligned to {tile.memory.alignment} bytes: its offset is {tile.offset}"
    rows, cols = tile.valid
    if tile.layout is Layout.ND and all(isinstance(n, int) for n in (rows, cols, tile.offset)):
        end = tile.offset + ((rows - 1) * tile.capacity[1] + cols) * itemsize(tile.dtype)
        if tile.offset < 0 or end > tile.buffer.slot_bytes:
            yield f"overflows {tile.buffer.name}: it ends at byte {end} of {tile.buffer.slot_bytes}"


def _view_faults(view: View) -> Faults:
    if not 2 <= len(view.shape) <= isa.MAX_VIEW_RANK:
        yield "must have two to five dimensions"
    if not all(isinstance(stride, int) and stride >= 0 for stride in view.strides):
        yield "must have fixed strides, none of them negative"
    if view.strides[-1] != 1:
        yield "must be contiguous in its last dimension"
    if view.layout is Layout.NC1HWC0 and (len(view.shape) != 4 or view.strides[2] != view.shape[3]):
        yield "must be (C1, H, W, C0), with whole pixels side by side"
    if all(isinstance(number, int) for number in (view.offset, *view.shape)):
        last = view.offset + sum((n - 1) * s for n, s in zip(view.shape, view.strides, strict=True))
        if view.offset < 0 or (last + 1) * itemsize(view.dtype) > view.tensor.desc.nbytes:
            yield f"reaches outside {view.tensor.name}"


_RULES: dict[str, Callable[[_Use], Faults]] = {}


def _rule(check: Callable[[_Use], Faults]) -> Callable[[_Use], Faults]:
    _RULES[check.__name__.lstrip("_")] = check
    return check


@_rule
def _few_rows(use: _Use) -> Faults:
    if any(tile.capacity[0] > isa.MAX_TILE_ROWS for tile, _ in use.op.tiles()):
        yield f"a tile must have fewer than {isa.MAX_TILE_ROWS + 1} rows"


@_rule
def _rows_of_whole_blocks(use: _Use) -> Faults:
    tile, (view,) = use.tile("dst"), use.views()
    block = c0(tile.dtype)
    if tile.capacity[0] == 1:
        return
    if not use.divides(block, tile.valid[1]) or view.strides[-2] % block:
        yield f"rows and their pitch must be multiples of {BLOCK_BYTES} bytes"
    if isinstance(tile.valid[1], int) and view.strides[-2] - tile.valid[1] > isa.MAX_PITCH * block:
        yield f"the gap between rows must be under {isa.MAX_PITCH + 1} blocks"


@_rule
def _flat_view(use: _Use) -> Faults:
    if any(view.layout is Layout.ND and len(view.shape) != 2 for view in use.views()):
        yield "an ND view must have two dimensions"
    tile = next(tile for tile, _ in use.op.tiles())
    (view,) = use.views()
    if view.layout is not Layout.NC1HWC0 or tile.memory is not Memory.L0C:
        return
    if not use.divides(c0(view.dtype), tile.valid[1]):
        yield "an accumulator goes to NC1HWC0 in whole blocks of channels"
    if view.dtype == "int32":
        yield "int32 sums do not go to NC1HWC0, whose blocks are narrower than theirs"
    _, height, width, lanes = (n if isinstance(n, int) else 0 for n in view.shape)
    if height != 1 and width * lanes != view.strides[1]:
        yield "an accumulator goes to NC1HWC0 as consecutive pixels"


@_rule
def _short_pitch(use: _Use) -> Faults:
    if any(view.strides[-2] > isa.MAX_PITCH for view in use.views()):
        yield f"the pitch must be at most {isa.MAX_PITCH} elements"


@_rule
def _window_on_fractals(use: _Use) -> Faults:
    source, result = use.tile("src"), use.tile("dst")
    steps = result.granule
    if (source.layout is Layout.ZN) == (result.memory is Memory.L0A):  # fractals are transposed
        side = isa.transpose_side(itemsize(source.dtype))
        steps = (side, side)
        if any(size % side for size in (*source.capacity, *result.capacity)):
            yield f"to transpose, both capacities must be multiples of {side}"
    for name, step, size, most in zip(
        ("row", "col"), steps, result.valid, source.capacity, strict=True
    ):
        start = use.params[name]
        if not use.divides(step, start):
            yield f"{name} must be a multiple of {step}, not {start}"
        if isinstance(start, int) and isinstance(size, int) and start + size > most:
            yield "the window must lie inside the source"


@_rule
def _k_on_blocks(use: _Use) -> Faults:
    if not use.divides(c0(use.tile("dst").dtype), use.params["col"]):
        yield "col must be a multiple of C0"


def _aligned_row(what: str) -> Callable[[_Use], Faults]:
    def check(use: _Use) -> Faults:
        source, alignment = use.tile("src"), use.tile("dst").memory.alignment
        if source.capacity[0] != 1 or source.nbytes % alignment:
            yield f"{what} one row, a multiple of {alignment} bytes"

    return check


_RULES["bias_row"] = _aligned_row("a bias is")
_RULES["scales_row"] = _aligned_row("scales are")


@_rule
def _one_block_wide(use: _Use) -> Faults:
    source = use.tile("src")
    if not isinstance(source.valid[1], int) or source.valid[1] != c0(source.dtype):
        yield f"each row must be one block of {BLOCK_BYTES} bytes"


@_rule
def _cube_dtype(use: _Use) -> Faults:
    if (dtype := use.tile("left").dtype) not in use.soc.cube_dtypes:
        yield f"the cube of {use.soc.name} does not multiply {dtype}"


@_rule
def _not_in_place(use: _Use) -> Faults:
    result, source = use.tile("dst"), use.tile("src")
    if result.buffer is source.buffer and structural_equal(result.offset, source.offset):
        yield "it cannot work in place"


@_rule
def _equal_capacities(use: _Use) -> Faults:
    if use.tile("dst").capacity != use.tile("src").capacity:
        yield "both tiles must have the same capacity"


def _scratch_like(operand: str) -> Callable[[_Use], Faults]:
    def check(use: _Use) -> Faults:
        if use.tile("tmp").nbytes < (needed := use.tile(operand).nbytes):
            yield f"the scratch tile needs {needed} bytes, as many as {operand}"

    return check


_RULES["scratch_like_source"] = _scratch_like("src")
_RULES["scratch_like_result"] = _scratch_like("dst")
_RULES["scratch_like_indices"] = _scratch_like("indices")


@_rule
def _select_scratch(use: _Use) -> Faults:
    if use.tile("tmp").nbytes < isa.SELECT_SCRATCH_BYTES:
        yield f"the scratch tile needs {isa.SELECT_SCRATCH_BYTES} bytes"


@_rule
def _per_row_operand(use: _Use) -> Faults:
    other = use.tile("other")
    width = math.prod(other.capacity[1:]) * itemsize(other.dtype)
    if other.capacity[1] != 1 if other.layout is Layout.DN else width != BLOCK_BYTES:
        yield f"the per-row operand is DN with one column, or ND and {BLOCK_BYTES} bytes wide"
    if other.layout is Layout.ND and not use.divides(c0(other.dtype), other.valid[1]):
        yield f"all {BLOCK_BYTES} bytes of an ND per-row operand must be valid"


@_rule
def _chip_converts(use: _Use) -> Faults:
    source, target = use.tile("src").dtype, use.tile("dst").dtype
    if not use.soc.converts(source, target, rounding := isa.ROUNDINGS[use.params["rounding"]]):
        how = f" with the rounding {rounding}" if use.soc.converts(source, target) else ""
        yield f"{use.soc.name} does not convert {source} to {target}{how}"


@_rule
def _chip_compares(use: _Use) -> Faults:
    if not use.soc.compares(dtype := use.tile("src").dtype):
        yield f"{use.soc.name} does not compare {dtype}"


@_rule
def _integers_only_equal(use: _Use) -> Faults:
    if use.tile("src").dtype == "int32" and isa.COMPARISONS[use.params["mode"]] != "EQ":
        yield "integers can be compared for equality alone"


@_rule
def _flag(use: _Use) -> Faults:
    source, target = (isa.PIPES[use.params[name]] for name in ("source", "target"))
    if source is target or Pipe.ALL in (source, target):
        yield "a flag joins two different pipes"
    if isinstance(number := use.params["id"], int) and not 0 <= number < use.soc.flag_ids:
        yield f"flag ids run from 0 to {use.soc.flag_ids - 1}"
