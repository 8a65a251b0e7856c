"""What the passes know of operators that have no prototype. TVM's own code runs them."""

from op_strategies.cann import movement, norms
from op_strategies.ops.sequential import DRIFTS
from op_strategies.prototype import Cann, Trait
from op_strategies.prototype.registry import register_stock

register_stock("relax.repeat", "relax.tril", "relax.triu", traits=Trait.MOVES)
register_stock("relax.stack", traits=Trait.MOVES | Trait.JOIN)
register_stock(
    "relax.dynamic_strided_slice", "relax.gather_elements", "relax.gather_nd", traits=Trait.PICKS
)
register_stock("relax.shape_to_tensor", traits=Trait.SIZES)
register_stock("relax.topk", traits=Trait.RANKS)
register_stock("relax.log_add_exp", traits=Trait.NO_BFLOAT16)
register_stock("relax.scatter_elements", "relax.scatter_nd", traits=Trait.GROWS)
register_stock("relax.std", "relax.einsum", traits=Trait.ACCUMULATES)
register_stock("relax.cumsum", "relax.cumprod", traits=Trait.ACCUMULATES, needs_fp32=DRIFTS)
register_stock(
    "relax.quantize", "relax.dequantize", needs_fp32="quantisation needs its scale exact"
)
register_stock(
    "relax.nn.batch_norm",
    "BatchNormalization",
    traits=Trait.LAYER,
    cann=norms.BATCH_NORM,
    onnx_form=lambda out, *inputs: out.op("BatchNormalization", *inputs, **out.attrs),
)
register_stock("relax.nn.dropout", "Dropout", onnx_form=lambda out, x: x)
register_stock("Constant", cann=Cann(["Const"]))
register_stock("Identity", cann=movement.IDENTITY)
register_stock("Shape", cann=movement.SHAPE)
