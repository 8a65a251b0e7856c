import pytest
from tvm import relax

from relay_passes.fuse.residual_norm import RULES
from relay_passes.rewrite.rules import rule_pass
from tests.relay_passes.modules import apply, assert_close, const, module, ops, rand, run

X, Y = rand(0, 2, 3, 8), rand(1, 2, 3, 8)
FUSE = rule_pass("FuseResidualNorm", 1, RULES)


def norm(x):
    return relax.op.nn.layer_norm(x, const(rand(2, 8)), const(rand(3, 8)), [-1], epsilon=0.25)


def test_a_residual_joins_its_layer_norm_and_keeps_the_values():
    before = module(lambda x, y: norm(x + y), X, Y)
    after, _ = apply(FUSE, before)
    assert ops(after) == ["add_layer_norm"]
    assert_close(run(after, X, Y), run(before, X, Y))


@pytest.mark.parametrize(
    ("body", "other"),
    [(lambda x, y: norm(x + y), Y[0]), (lambda x, y: (norm(total := x + y), total), Y)],
    ids=["broadcast", "shared"],
)
def test_a_sum_that_broadcasts_or_is_needed_elsewhere_stays(body, other):
    assert ops(apply(FUSE, module(body, X, other))[0]) == ["add", "layer_norm"]
