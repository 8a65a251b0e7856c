"""What a build makes of a module's functions: one graph, which remembers the partition.

The compiler fuses for the chip by its own rules. So a composite or a region is inlined like any
other function, and what stays of a partition is the list of the nodes that lie outside it.
"""

import warnings
from collections import Counter
from collections.abc import Sequence

import tvm
from tvm import relax

from relay_passes.ir.conversion import write
from relay_passes.ir.flow import Flow
from tvm_ascend.options import REGION_OPTIONS
from tvm_ascend.partition.regions import CODEGEN, ON_HOST
from tvm_ascend.prepare.entry import ENTRY
from tvm_ascend.prepare.relay_calls import DIALECT, WRITTEN, name_calls
from tvm_ascend.relay.expr import GlobalVar, as_expr
from tvm_ascend.relay.to_relax import Inlined, inline_calls


def inlined(mod: tvm.IRModule) -> tvm.IRModule:
    """`mod` is typed. The functions that have been inlined leave it."""
    functions = {name: f for name, f in mod.functions_items() if isinstance(f, relax.Function)}
    result, every = mod.clone(), list[Inlined]()
    for name, node in functions.items():
        if node.attrs.get(DIALECT) == WRITTEN and not _is_region(name, node) and _calls(node.body):
            flow, callees = inline_calls(as_expr(node), mod)
            partition = _partition(flow, callees)
            result[name] = write(flow).with_attrs(partition)
            flow.close()
            every += callees
    for compiler in sorted({each.attrs.get("Compiler", CODEGEN) for each in every} - {CODEGEN}):
        warnings.warn(
            "Only the code generator for Ascend is called. The functions of the compiler "
            f"{compiler!r} are compiled like the rest of the program.",
            stacklevel=1,
        )
    if all(DIALECT in node.attrs for node in functions.values()):  # no Relax still calls them
        called = {each.callee.name_hint for each in every if isinstance(each.callee, GlobalVar)}
        for name, node in functions.items():
            is_private = name.name_hint != ENTRY and "global_symbol" not in node.attrs
            if _is_region(name, node) or (is_private and name.name_hint in called):
                del result[name]
    return result


def _is_region(name: GlobalVar, function: relax.Function) -> bool:
    return "Compiler" in function.attrs and name.name_hint != ENTRY


def _calls(body: relax.SeqExpr) -> bool:
    """Whether it calls a function."""
    for value in (binding.value for block in body.blocks for binding in block.bindings):
        if isinstance(value, relax.Call) and not isinstance(value.op, tvm.ir.Op):
            return True
        if isinstance(value, relax.If) and any(
            map(_calls, (value.true_branch, value.false_branch))
        ):
            return True
    return False


def _partition(flow: Flow, callees: Sequence[Inlined]) -> dict[str, object]:
    """The attributes that say what the regions for Ascend leave out, if there are any."""
    regions = [each for each in callees if each.attrs.get("Compiler") == CODEGEN]
    if not regions:
        return {}
    name_calls(flow.body, Counter())
    values = {value for region in regions for value in region.values}
    inside = {node for term in flow.terms() if term.expr in values for node in term.nodes}
    outside = {node for term in flow.terms() for node in term.nodes} - inside
    options = {key: value for key, value in regions[0].attrs.items() if key in REGION_OPTIONS}
    return {ON_HOST: sorted(outside), **options}
