"""The operator CoreAdd. Import this file, or give it to `tvm-ascend` with --plugin.

The kernel is an example to edit: each output is the sum of the inputs of its dtype and shape.
"""

from dataclasses import dataclass

from op_strategies import Attr, Memory, OpDef, Port, ceil_div, piece, register, round_up


def infer_shape(node):
    """A shape for each output, from `node.inputs` and `node.attrs`."""
    shape = next((x.shape for x in node.inputs if x is not None), (1,))
    return [shape]


op = register(
    OpDef(
        "CoreAdd",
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


@dataclass(frozen=True)
class Tiling:
    length: int  # the elements in one tile
    cores: int


def tiling(workload):
    """Sees `workload.inputs`, `.outputs`, `.attrs` and `.soc`."""
    soc, output = workload.soc, workload.outputs[0]
    widest = max(x.nbytes // x.size for x in workload.outputs)
    # Each output needs two buffers of two slots.
    most = soc.capacity(Memory.UB) // (4 * len(workload.outputs) * widest) // 256 * 256
    even = round_up(ceil_div(output.size, soc.vector_cores), 1024)
    return Tiling(min(most, even), soc.vector_cores)


def one_shape(workload):
    """Says why the kernel cannot take a call."""
    if len({x.shape for x in workload.tensors}) > 1:
        return "the example kernel takes tensors of one shape"
    return None


@op.ai_core_kernel(tiling=tiling, condition=one_shape)
def core_add(k, workload, tiling):
    """Writes the program of every core. The flags between the pipes are added for you."""
    size, length = workload.outputs[0].size, tiling.length
    with k.share(ceil_div(size, length), tiling.cores) as chunk:
        start, count = chunk * length, piece(chunk, length, size)
        for output in k.outputs:
            dtype = output.desc.dtype
            first, *others = (x for x in k.inputs if x.desc.dtype == dtype)
            total = k.tile(Memory.UB, dtype, (1, length), slots=2).sized(1, count)
            term = k.tile(Memory.UB, dtype, (1, length), slots=2).sized(1, count)
            k.tload(total, first.matrix(start, 1, count, size))
            for x in others:
                k.tload(term, x.matrix(start, 1, count, size))
                k.tadd(total, total, term)
            k.tstore(output.matrix(start, 1, count, size), total)
