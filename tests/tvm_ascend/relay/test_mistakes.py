"""A wrong call is the user's mistake. Anything else that goes wrong is our fault."""

import dataclasses

import pytest
import tvm
from tvm import relay

from tvm_ascend import AscendError, InternalError
from tvm_ascend.relay.table import OPERATORS

X, W = relay.var("x", shape=(1, 4, 6, 6)), relay.var("w", shape=(2, 4, 3, 3))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: relay.nn.max_pool2d(relay.Tuple([X, X])), "it takes tensors"),
        (lambda: relay.concatenate(X, 0), "it takes a tuple of tensors"),
        (lambda: relay.nn.conv2d(X, W, strides=0), "strides must be other than zero"),
        (lambda: relay.nn.conv2d(X, W, groups=0), "groups must be positive"),
        (lambda: relay.nn.adaptive_avg_pool3d(X, 2), "layout must be of 4 axes"),
        (lambda: relay.nn.depth_to_space(X, 3), "4 does not divide into blocks of 9"),
        (lambda: relay.nn.mirror_pad(X, [(0, 0)] * 4, "edge"), "one of SYMMETRIC, REFLECT"),
        (lambda: relay.split(X, 2, axis=7), "axis must be among 4 dimensions"),
        (lambda: relay.expand_dims(X, "last"), "axis must be numeric"),
        (lambda: relay.reshape(X, [0] * 5), "copies an axis that the data lacks"),
        (lambda: relay.shape_of(X, "long int"), "dtype must be the name of a dtype"),
        (lambda: X + X.astype("int32"), "add cannot take"),
        (lambda: relay.where(X > X, X, relay.zeros(7, "float32")), r"\): the first input shape"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(AscendError, match=cause) as raised:
        relay.transform.InferType()(tvm.IRModule.from_expr(call()))
    assert not isinstance(raised.value, InternalError)


@pytest.mark.parametrize("kind", [NameError, KeyError, tvm.error.InternalError, InternalError])
def test_a_fault_in_an_operator_is_ours_and_is_not_put_off(monkeypatch, kind):
    def broken(data):
        raise kind("oops")

    call = relay.exp(X)
    monkeypatch.setitem(OPERATORS, "exp", dataclasses.replace(OPERATORS["exp"], lower=broken))
    with pytest.raises(InternalError, match="oops"):
        tvm.IRModule.from_expr(call)
