"""`relay.op`: the operators, and what can be registered for them."""
# ruff: noqa: F403

from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.namespaces import PLAIN, image, nn, vision
from tvm_ascend.relay.op import annotation, attributes, contrib, implementations, kinds, strategy
from tvm_ascend.relay.op.attributes import *
from tvm_ascend.relay.op.implementations import *
from tvm_ascend.relay.op.kinds import *
from tvm_ascend.relay.table import get

__all__ = ["annotation", "contrib", "get", "image", "nn", "strategy", "vision"]
__all__ += [*PLAIN, *attributes.__all__, *implementations.__all__, *kinds.__all__]
globals().update(PLAIN)
__getattr__ = explaining("relay.op", globals())
