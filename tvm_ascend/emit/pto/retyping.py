"""Gives operands the static types that PTO asks for, where the chip itself asks for less."""

from collections.abc import Sequence
from dataclasses import replace

from tvm import tirx

from op_strategies.lang.operands import Buffer, Tile
from op_strategies.lang.program import Body, Loop, Op, Statement, When, with_body

_ALIKE = {"MOV": (0, 1), "CMP": (1, 2), "SEL": (0, 2, 3)}  # the operands that share one type
_Capacities = dict[Buffer, tuple[int, int]]  # of what was last put in each buffer of L0A and L0B


def with_pto_types(body: Body) -> Body:
    held: _Capacities = {}
    return tuple(_retyped(statement, held) for statement in body)


def _retyped(statement: Statement, held: _Capacities) -> Statement:
    if isinstance(statement, Loop | When):
        return with_body(statement, [_retyped(inner, held) for inner in statement.body])
    if not isinstance(statement, Op):
        return statement
    tiles = [tile for tile, _ in statement.tiles()]
    match statement.instruction.opcode:
        case opcode if opcode in _ALIKE:
            return _of_one_type(statement, tiles, _ALIKE[opcode])
        case "EXTRACT_A" | "EXTRACT_B":
            # The capacity of a compact tile moves nothing, yet PTO wants it inside the source.
            (height, width), (most_rows, most_cols) = (tile.capacity for tile in tiles)
            held[tiles[0].buffer] = min(height, most_rows), min(width, most_cols)
            tiles[0] = replace(tiles[0], capacity=held[tiles[0].buffer])
        case "MATMUL" | "MATMUL_ACC" | "MATMUL_BIAS":
            tiles = [replace(tile, capacity=held.get(tile.buffer, tile.capacity)) for tile in tiles]
        case "IMG2COL":
            held[tiles[0].buffer] = tiles[0].capacity
        case "FILLPAD":
            tiles[0] = tiles[0].sized(*tiles[0].capacity)
        case "GATHER":
            indices, scratch = tiles[2:]
            tiles[3] = scratch.alias(indices.capacity, indices.valid, dtype=indices.dtype)
        case _:
            return statement
    return replace(statement, operands=tuple(tiles))


def _of_one_type(op: Op, tiles: list[Tile], places: Sequence[int]) -> Statement:
    """Tiles of unequal pitch go row by row, as PTO itself runs these instructions."""
    heights, pitches = zip(*(tiles[place].capacity for place in places), strict=True)
    rows, cols = tiles[places[0]].valid
    row = None
    if len(set(pitches)) > 1 and min(heights) > 1:
        row, heights = tirx.Var("row", "int64"), (1,)
        specs = op.instruction.operands
        tiles = [
            tile if spec.access == "s" else tile.window(row, 0, 1, tile.valid[1])
            for tile, spec in zip(tiles, specs, strict=True)
        ]
    valid = (rows if row is None else 1, cols)
    for place in places:
        tiles[place] = tiles[place].alias((min(heights), min(pitches)), valid)
    op = replace(op, operands=tuple(tiles))
    return op if row is None else Loop(row, rows, (op,))
