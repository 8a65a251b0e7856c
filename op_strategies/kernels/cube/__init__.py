"""The cube's verbs, expanded for each SoC: load an operand, accumulate, store through an epilogue.

In a direct kernel, for the tile at `rows` and `cols` of a product that is `width` wide:

    with epilogue.running(k), k.loop(tiles) as turn:
        total = k.tile(Memory.L0C, "float32", (128, 256)).sized(rows.size, cols.size)
        with k.loop(ceil_div(size, 64)) as step:
            depth = Range.piece(step, 64, size)
            left = load(k, Matrix(a, 0, (size, 1)), rows, depth).extract(k, Memory.L0A)
            right = load(k, Matrix(b, 0, (width, 1)), depth, cols).extract(k, Memory.L0B)
            accumulate(k, epilogue.filled(total), left, right, step)
        epilogue.store(k, total, rows.start * width + cols.start, turn)
"""

from op_strategies.kernels.cube.accumulation import accumulate
from op_strategies.kernels.cube.epilogue import CubeEpilogue
from op_strategies.kernels.cube.matrices import Matrix, Staged, load

__all__ = ["CubeEpilogue", "Matrix", "Staged", "accumulate", "load"]
