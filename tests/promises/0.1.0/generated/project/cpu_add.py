"""The operator CpuAdd. Import this file, or give it to `tvm-ascend` with --plugin.

The kernel is an example to edit: each output is the sum of the inputs of its dtype and shape.
"""

from op_strategies import Attr, OpDef, Port, register


def infer_shape(node):
    """A shape for each output, from `node.inputs` and `node.attrs`."""
    shape = next((x.shape for x in node.inputs if x is not None), (1,))
    return [shape]


op = register(
    OpDef(
        "CpuAdd",
        inputs=[
            Port("x", ["float16", "float32"], formats=["ND", "ND"]),
            Port("y", ["float16", "float32"], formats=["ND", "ND"]),
        ],
        outputs=[
            Port("z", ["float16", "float32"], formats=["ND", "ND"]),
        ],
        attrs=[
            Attr("scale", "float", default=1.0),
        ],
        infer_shape=infer_shape,
    )
)


@op.ai_cpu_kernel()
def cpu_add(ctx):
    """Reads `ctx.inputs` and `ctx.attrs`, and writes `ctx.outputs`: all are NumPy arrays."""
    inputs = [x for x in ctx.inputs if x is not None]
    ctx.log.info("%d inputs, %d outputs", len(inputs), len(ctx.outputs))
    for output in ctx.outputs:
        output[...] = 0
        for x in inputs:
            if (x.dtype, x.shape) == (output.dtype, output.shape):
                output += x
