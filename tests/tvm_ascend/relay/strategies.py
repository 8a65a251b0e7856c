"""What the tests of Relay's op strategies share."""

import numpy as np
import pytest
import tvm
from tvm import relay, te

import tvm_ascend
from tvm_ascend.relay.strategies.selection import NEW_OPERATORS, has_users_strategy
from tvm_ascend.relay.table import OPERATORS


@pytest.fixture(autouse=True)
def own_strategies():
    yield
    for name, operator in list(OPERATORS.items()):
        if name in NEW_OPERATORS or has_users_strategy(operator.op):
            relay.op.unregister(name)


def normal(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def variables(*arrays):
    return [relay.var(f"x{n}", shape=a.shape, dtype=a.dtype.name) for n, a in enumerate(arrays)]


def module(make, *arrays):
    inputs = variables(*arrays)
    return tvm.IRModule.from_expr(relay.Function(inputs, make(*inputs)))


def run(make, *arrays, **options):
    """The results on the chip, and the profile's kernels."""
    model = tvm_ascend.compile(module(make, *arrays), **options)
    results = list(model.run({f"x{n}": array for n, array in enumerate(arrays)}).values())
    return results[0] if len(results) == 1 else results, model.profile().kernels


def on_llvm(make, *arrays):
    return relay.create_executor("graph", module(make, *arrays)).evaluate()(*arrays).numpy()


def new_operator(function, schedule=None, name="mine"):
    """An operator that computes `function(*tensors)`, and has the type of that."""

    def relation(types, attrs):
        outs = function(*(te.placeholder(ty.shape, ty.dtype) for ty in types))
        if isinstance(outs, te.Tensor):
            return relay.TensorType(outs.shape, outs.dtype)
        return relay.TupleType([relay.TensorType(out.shape, out.dtype) for out in outs])

    def strategy(attrs, inputs, out_type, target):
        result = relay.op.OpStrategy()
        result.add_implementation(lambda attrs, inputs, ty: function(*inputs), schedule, name)
        return result

    relay.op.op.register(name)
    relay.op.get(name).add_type_rel(name, relation)
    relay.op.register_strategy(name, strategy)
    return lambda *inputs: relay.Call(relay.op.get(name), inputs)
