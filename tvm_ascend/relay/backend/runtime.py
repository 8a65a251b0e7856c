"""The description of the runtime that `relay.build` takes."""

from tvm_ascend.relay.backend.choice import Choice


class Runtime(Choice):
    """`relay.build` builds for "cpp"."""
