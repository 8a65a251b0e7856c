"""A family adds nodes to a graph. It takes a tensor to continue from, or None, and returns one."""

from tests.fuzz.families import arithmetic, images, integers, movement, products, rewrites

# How often each is drawn.
WEIGHTS = {
    images.conv: 8,
    images.conv_transpose: 5,
    images.pool: 7,
    images.resize: 6,
    movement.pad: 4,
    movement.slice_: 4,
    arithmetic.reduce: 8,
    movement.gather: 5,
    movement.move: 9,
    arithmetic.unary: 5,
    arithmetic.binary: 7,
    arithmetic.chain: 7,
    products.matmul: 9,
    products.einsum: 3,
    arithmetic.norm: 8,
    products.attention: 6,
    integers.integer: 4,
    integers.quantized: 4,
    products.recurrent: 2,
    movement.scatter: 3,
    rewrites.rewrite: 8,
}
FAMILIES = {family.__name__.rstrip("_"): family for family in WEIGHTS}
