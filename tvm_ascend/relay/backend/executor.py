"""The description of the executor that `relay.build` takes."""

from tvm_ascend.relay.backend.choice import Choice


class Executor(Choice):
    """`relay.build` builds for "graph"."""
