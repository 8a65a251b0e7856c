"""Relay's operators, one file for each family. Importing a file adds its rows to the table."""

from tvm_ascend.relay.operators import (  # noqa: F401
    convolutions,
    creation,
    detection,
    dynamic,
    elementwise,
    image,
    indexing,
    losses,
    norms,
    pooling,
    products,
    quantized,
    reductions,
    sampling,
    shapes,
    signal,
    sparse,
)
