"""Computing at compile time whatever depends on constants alone."""

from collections.abc import Iterator, Sequence

import numpy as np
import tvm
import tvm_ffi
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Trait
from op_strategies.prototype.tensors import describe_type
from relay_passes.ir.flow import Flow
from relay_passes.ir.terms import IF, ITEM, LEAF, Term, const, leaf
from relay_passes.rewrite.patterns import Pattern, op
from relay_passes.rewrite.rules import Declined, Log, Match, apply_rules, rule
from relay_passes.simplify.layout import view_of_constant

_REASON = "it is a constant"
# A result may have this many elements even where its inputs have fewer.
_GROWTH = 1 << 20


def is_computation(term: Term) -> bool:
    """Whether the term is known to be a function of its arguments and nothing else."""
    if term.pinned or term.op.startswith("#"):
        return term.op == ITEM and not term.pinned
    if term.op == "ascend.opaque" or term.has(Trait.RANDOM):
        return False
    return term.op == "call_tir" or term.value.op.get_attr("FLegalize") is not None


def _is_known(term: Term) -> bool:
    if term.op != LEAF:
        return term.is_constant
    parts = term.expr.values if isinstance(term.expr, relax.ShapeExpr) else [term.expr]
    return all(isinstance(p, tirx.IntImm | tirx.FloatImm | tvm.ir.GlobalVar) for p in parts)


def _elements(term: Term) -> int | None:
    """In all of the term's results; None unless they are tensors of static shape."""
    types = term.ty.fields if isinstance(term.ty, tvm.ir.TupleType) else [term.ty]
    descs = [desc for ty in types if (desc := describe_type(ty)) and desc.is_static]
    return sum(desc.size for desc in descs) if len(descs) == len(types) else None


def _check_size(term: Term) -> None:
    inputs = sum(_elements(arg) or 0 for arg in term.args)
    if (_elements(term) or 0) > max(inputs, _GROWTH):
        raise Declined("the result would be much larger than the constants it is made from")


def _is_ready(term: Term) -> bool:
    return all(map(_is_known, term.args)) and is_computation(term) and _elements(term) is not None


@rule(Pattern(where=_is_ready), folds=_REASON)
def evaluate(match: Match) -> dict[Term, Term] | None:
    """f(constants)  →  what the prototype of f computes in NumPy"""
    root = match.root
    _check_size(root)
    if (described := root.described()) is None or described[0].op.evaluate is None:
        return None
    node, inputs = described
    assert node.op.evaluate is not None
    try:
        results = node.op.evaluate(node, [None if t is None else t.array for t in inputs])
    except AscendError as error:  # the model may never get here when it runs
        raise Declined(str(error).rstrip(".")) from error
    is_tuple = isinstance(root.ty, tvm.ir.TupleType)
    constants = [
        const(np.broadcast_to(array, desc.shape), numpy_dtype(desc.dtype))
        for array, desc in zip(results if is_tuple else [results], node.outputs, strict=True)
    ]
    if not is_tuple:
        return {root: constants[0]}
    return {item: constants[item.value.index] for item in root.readers if item.op == ITEM}


@rule(op("shape_to_tensor"), folds=_REASON)
def static_shape(match: Match) -> Term | None:
    """The shape of a static tensor  →  its sizes"""
    sizes = match.root.args[0].ty.values
    if sizes is None or not all(isinstance(size, tirx.IntImm) for size in sizes):
        return None
    return const([size.value for size in sizes], "int64")


def fold_constants(flow: Flow, log: Log, mod: tvm.IRModule) -> None:
    while True:
        declined = len(log.declined)
        apply_rules(flow, (view_of_constant, static_shape, evaluate), log)
        if not _choose_branches(flow, log):
            _fold_by_compiling(flow, log, mod)
            if not _choose_branches(flow, log):
                return
        del log.declined[declined:]


def _choose_branches(flow: Flow, log: Log) -> bool:
    """Replace each If on a constant by the branch that it takes."""
    found = False
    for term in flow.terms():
        if term.op != IF or term.pinned or not term.args[0].is_constant:
            continue
        scope = term.scopes[0 if term.args[0].array.item() else 1]
        results, nesting = scope.result.args, scope.result.nesting
        if nesting is None:
            replacements = {term: results[0]}
        elif nesting == (tuple(range(len(results))),) and all(r.op == ITEM for r in term.readers):
            replacements = {item: results[item.value.index] for item in term.readers}
        else:
            continue
        if all(tvm_ffi.structural_equal(new.ty, old.ty) for old, new in replacements.items()):
            log.rewrote("constant_condition", term)
            flow.inline(term, scope)
            flow.replace(replacements, "the condition of its If is a constant")
            found = True
    return found


def _fold_by_compiling(flow: Flow, log: Log, mod: tvm.IRModule) -> None:
    """Fold, in one LLVM build, the calls with no NumPy evaluator and all that follows from them."""
    batch = dict.fromkeys(_foldable(flow))
    results = [
        term for term in batch if term.dtype and any(reader not in batch for reader in term.readers)
    ]
    if not results:
        return
    try:
        tensors = _run(list(batch), results, mod)
    except Exception as error:  # TVM raises many kinds; the real build will name the node
        reason = str(error).strip().splitlines()[-1:]
        log.decline("compile", f"it does not build for the host: {''.join(reason)}", *results)
        return
    for term, tensor in zip(results, tensors, strict=True):
        log.rewrote("compile", term)
        flow.replace({term: leaf(relax.const(tensor))}, _REASON)


def _foldable(flow: Flow) -> Iterator[Term]:
    known: set[Term] = set()
    for term in flow.terms():
        if not all(arg in known or _is_known(arg) for arg in term.args):
            continue
        if not is_computation(term) or _elements(term) is None:
            continue
        if term.size and any(arg.size == 0 for arg in term.args):
            continue  # TVM's own code leaves a sum over nothing unwritten
        try:
            _check_size(term)
        except Declined:
            continue
        described = term.described() if known.isdisjoint(term.args) else None
        if described is None or described[0].op.evaluate is None:  # else it has been tried
            known.add(term)
            yield term


def _run(batch: Sequence[Term], results: Sequence[Term], mod: tvm.IRModule) -> list[relax.Expr]:
    called = {a.expr for term in batch for a in term.args if isinstance(a.expr, tvm.ir.GlobalVar)}
    builder = relax.BlockBuilder(tvm.IRModule({name: mod[name] for name in called}))
    values: dict[Term, relax.Expr] = {}
    with builder.function("fold_constants", []):
        with builder.dataflow():
            for term in batch:
                values[term] = builder.emit(
                    term.current([values.get(arg, arg.expr) for arg in term.args])
                )
            output = builder.emit_output([values[term] for term in results])
        builder.emit_func_output(output)
    # A context of its own keeps the user's instruments and disabled passes out of this build.
    with tvm.transform.PassContext():
        executable = relax.build(builder.get(), "llvm")
    return list(relax.VirtualMachine(executable, tvm.cpu())["fold_constants"]())
