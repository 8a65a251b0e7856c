"""A residual connection and the layer norm behind it, as one operator."""

from op_strategies.platform.dtypes import FLOATS
from op_strategies.prototype import get_op
from relay_passes.ir.terms import Term, call
from relay_passes.rewrite.patterns import anything, op
from relay_passes.rewrite.rules import Match, rule

x, residual = anything(), anything()


@rule(op("nn.layer_norm", op("add", x, residual)))
def add_layer_norm(match: Match) -> Term | None:
    """layer_norm(x + residual, gamma, beta)  →  AddLayerNorm(x, residual, gamma, beta)"""
    norm, addends = match.root, (match[x], match[residual])
    if (described := norm.described()) is None or norm.dtype not in FLOATS or norm.size is None:
        return None
    if any(term.shape != norm.shape or term.is_constant for term in addends):
        return None
    return call(get_op("AddLayerNorm"), *addends, *norm.args[1:], **described[0].attrs)


RULES = (add_layer_norm,)
