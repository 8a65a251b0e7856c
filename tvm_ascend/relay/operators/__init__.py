"""Relay's operators, one file for each family. Importing a file adds its rows to the table."""

from tvm_ascend.relay.operators import (  # noqa: F401
    convolutions,
    creation,
    elementwise,
    image,
    indexing,
    norms,
    pooling,
    products,
    quantized,
    reductions,
    shapes,
)
