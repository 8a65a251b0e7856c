"""`relay.testing.byoc`: an annotator that tests of the BYOC flow use."""

from typing import Any

from tvm_ascend.relay.dataflow_pattern import wildcard
from tvm_ascend.relay.expr import Call
from tvm_ascend.relay.expr_functor import ExprMutator
from tvm_ascend.relay.op.annotation import compiler_begin, compiler_end

__all__ = ["CcompilerAnnotator"]

_CHAIN = (wildcard() + wildcard() - wildcard()) * wildcard()


class CcompilerAnnotator(ExprMutator):
    """Makes a region of "ccompiler" of each `(a + b - c) * d`."""

    def visit_call(self, call: Call) -> Any:
        if not _CHAIN.match(call) or not (wildcard() - wildcard()).match(
            difference := call.args[0]
        ):
            return super().visit_call(call)
        operands = [*difference.args[0].args, difference.args[1], call.args[1]]
        a, b, c, d = (compiler_begin(self.visit(each), "ccompiler") for each in operands)
        return compiler_end((a + b - c) * d, "ccompiler")
