"""`relay.qnn.transform`. `relay.transform` needs `relay.qnn`, so it is imported late."""

from tvm.ir.transform import Pass

from tvm_ascend.prepare.relay_calls import PREFIX, DecomposeRelayCalls

__all__ = ["CanonicalizeOps", "Legalize"]


def CanonicalizeOps() -> Pass:
    """Replace each `qnn` operator by what it computes, as a build does."""
    from tvm_ascend.relay.transform.passes import relay_pass

    decompose = DecomposeRelayCalls(lambda call: call.op.name.startswith(f"{PREFIX}qnn."))
    return relay_pass("QnnCanonicalize", 1, decompose)


def Legalize() -> Pass:
    """Replace calls by what their operator's "FTVMQnnLegalize" gives. No built-in one has it."""
    from tvm_ascend.relay.transform import legalize

    return legalize.Legalize("FTVMQnnLegalize")
