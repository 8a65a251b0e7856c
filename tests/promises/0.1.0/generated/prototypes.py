"""The prototypes of the kernels in unique.cc and blend_blocks.cc. Load this file before them."""

from op_strategies import Attr, OpDef, Port, register

register(
    OpDef(
        "UniqueCust",
        inputs=[Port("x", dtype_list=["float16", "float32", "int32", "int64"])],
        outputs=[
            # Inference gives y the shape of x, which is the most that it can need.
            Port("y", follow="x", shape_depends_on_compute=True),
            Port("idx", dtype_list=["int32"], follow="x"),
        ],
    )
)

register(
    OpDef(
        "BlendBlocks",
        inputs=[Port("x", dtype_list=["float16"]), Port("y", follow="x")],
        outputs=[Port("z", follow="x")],
        attrs=[Attr("weight", "float", 0.5)],
    )
)
