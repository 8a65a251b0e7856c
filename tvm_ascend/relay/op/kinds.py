"""The kinds of operators, by which they fuse: the attribute `TOpPattern`."""

import tvm

from op_strategies.base.errors import AscendError
from op_strategies.prototype import Trait, facts_of
from tvm_ascend.relay import operators  # noqa: F401 (it fills the table)
from tvm_ascend.relay.table import OPERATORS, Operator

__all__ = ["OpPattern", "register_pattern"]

KIND = "TOpPattern"
_LEVEL = 9  # below the default, so that a user's registration wins


class OpPattern:
    """How the elements of a result depend on those of the operands, from simplest to hardest."""

    ELEMWISE = 0
    BROADCAST = 1
    INJECTIVE = 2
    COMM_REDUCE = 3
    OUT_ELEMWISE_FUSABLE = 4
    TUPLE = 7
    OPAQUE = 8


# An operator has the kind of its family, which is the file that declares it.
_FAMILIES = {
    OpPattern.ELEMWISE: "creation quantized",
    OpPattern.BROADCAST: "elementwise",
    OpPattern.INJECTIVE: "shapes indexing image layouts",
    OpPattern.COMM_REDUCE: "reductions",
    OpPattern.OUT_ELEMWISE_FUSABLE: "convolutions pooling products",
}
_EXCEPTIONS = {
    OpPattern.ELEMWISE: "cast_like trilu",
    OpPattern.BROADCAST: "broadcast_to broadcast_to_like expand_dims repeat tile qnn.mul",
    OpPattern.INJECTIVE: """einsum meshgrid ndarray_size unravel_index sparse_reshape
        invert_permutation image.crop_and_resize dyn.expand_dims dyn.tile""",
    OpPattern.COMM_REDUCE: "collapse_sum_like collapse_sum_to",
    OpPattern.OUT_ELEMWISE_FUSABLE: """one_hot nn.batch_norm nn.softmax nn.fast_softmax
        nn.log_softmax nn.nll_loss nn.correlation nn.deformable_conv2d image.dilation2d
        vision.roi_align vision.roi_pool""",
    OpPattern.OPAQUE: """arange argsort cumprod cumsum scatter_elements scatter_nd shape_of sort
        sliding_window topk""",
}
# For a call that stays in Relax. The first that applies counts.
_TRAITS = {
    Trait.CONVOLUTION | Trait.MATMUL | Trait.POOL: OpPattern.OUT_ELEMWISE_FUSABLE,
    Trait.RECTIFIER | Trait.FLOAT_TEST: OpPattern.ELEMWISE,
    Trait.ARITHMETIC | Trait.COMPARISON | Trait.KEEPS_NAN: OpPattern.BROADCAST,
    Trait.MOVES | Trait.PICKS: OpPattern.INJECTIVE,
}


def register_pattern(op_name: str, pattern: int, level: int = 10) -> int:
    """Give an operator its kind, one of `OpPattern`."""
    if pattern not in (kind for name, kind in vars(OpPattern).items() if name.isupper()):
        raise AscendError(f"The pattern of {op_name} is one of OpPattern's, not {pattern!r}.")
    tvm.ir.register_op_attr(op_name, KIND, int(pattern), level)
    return pattern


def kind_of(op: tvm.ir.Op) -> int:
    """An operator of which nothing is known is opaque, and so fuses with nothing."""
    if (kind := op.get_attr(KIND)) is not None:
        return int(kind)
    traits = facts_of(op.name).traits
    return next((kind for some, kind in _TRAITS.items() if traits & some), OpPattern.OPAQUE)


def _declared_kind(operator: Operator) -> int:
    """A dynamic or quantized form has the kind of the plain operator."""
    prefix, _, plain = operator.name.partition(".")
    if prefix in ("dyn", "qnn") and (twin := OPERATORS.get(plain) or OPERATORS.get(f"nn.{plain}")):
        usual = _declared_kind(twin)
    else:
        usual = _listed(operator.lower.__module__.rpartition(".")[2], _FAMILIES, OpPattern.OPAQUE)
        if usual == OpPattern.BROADCAST and len(operator.inputs) == 1:
            usual = OpPattern.ELEMWISE
    return _listed(operator.name, _EXCEPTIONS, usual)


def _listed(name: str, kinds: dict[int, str], default: int) -> int:
    return next((kind for kind, names in kinds.items() if name in names.split()), default)


for _operator in OPERATORS.values():
    _operator.op.set_attr(KIND, _declared_kind(_operator), _LEVEL)
