"""One module for each family of ONNX operators. Importing one adds its rows to the table."""

from tvm_ascend.frontend.converters import (  # noqa: F401
    arithmetic,
    attention,
    control_flow,
    einsum,
    fused,
    indexing,
    losses,
    microsoft,
    norms,
    pooling,
    products,
    quantized,
    recurrent,
    reductions,
    resize,
    sampling,
    sequences,
    shapes,
    signal,
    windows,
)
