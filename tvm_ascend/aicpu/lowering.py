"""What is left outside the regions: TVM lowers it for its virtual machine and for LLVM."""

import contextlib
import functools
from collections.abc import Iterator

import tvm
import tvm_ffi
from tvm import relax, te
from tvm.ir.transform import Sequential

from op_strategies.base.errors import AscendError, internal_error
from op_strategies.prototype import Trait, facts_of
from op_strategies.prototype.registry import legalizations
from op_strategies.prototype.relax_ops import Legalize
from op_strategies.prototype.spellings import RUNNABLE_DTYPES
from relay_passes.ir.conversion import decompose, function_of, inputs_of
from relay_passes.ir.flow import Flow
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import sequence, term_pass
from relay_passes.ir.terms import CALL, Term
from tvm_ascend.aicpu.ieee import LegalizeFloatCode, hide_operands, legalize_reduction
from tvm_ascend.aicpu.serial import SerialiseLoops
from tvm_ascend.runtime.regions import name_nodes
from tvm_ascend.tags import LLVM_OPT_LEVEL

_CALLEES = relax.GlobalVar | relax.ExternFunc


def is_operator(term: Term) -> bool:
    """Whether it is a call that does work itself, unlike that of a Relax function."""
    if term.op == CALL:
        return isinstance(term.args[0].expr, relax.ExternFunc)
    return not term.op.startswith("#")


def callee_of(term: Term) -> str:
    """The operator's name; for `call_tir` and its kin, that of the function called."""
    if not isinstance(callee := term.args[0].expr if term.args else None, _CALLEES):
        return term.op.removeprefix("ascend.")
    return str(callee.name_hint if isinstance(callee, relax.GlobalVar) else callee.global_symbol)


def is_static_view(term: Term) -> bool:
    """Whether it does no more than give a fixed shape to its first operand."""
    read = term.described()
    return read is not None and read[0].op.is_view and all(d.is_static for d in read[0].tensors)


def LowerForAiCpu(prefix: str = "") -> tvm.transform.Pass:
    """TVM's own lowering. `prefix` keeps apart the symbols of modules that share a library."""

    def run(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
        with naming_the_node(mod):
            return _lower(mod, prefix)

    return tvm.transform.module_pass(run, opt_level=0, name="LowerForAiCpu")


def _lower(mod: tvm.IRModule, prefix: str) -> tvm.IRModule:
    edits = (_share_memory, legalize_reduction, hide_operands)
    mod = sequence(term_pass(edit.__name__.strip("_"), edit) for edit in edits)(mod)
    mod = relax.transform.LambdaLift()(mod)
    mod = _prefixed(Sequential(_vm_passes(mod))(mod), prefix)
    return SerialiseLoops(LegalizeFloatCode(mod))


def _prefixed(mod: tvm.IRModule, prefix: str) -> tvm.IRModule:
    """Renames the TIR functions. TVM's own renaming fails on those that call a library, as sort."""
    renamed = {
        name: tvm.ir.GlobalVar(prefix + name.name_hint)
        for name, function in mod.functions_items()
        if prefix and isinstance(function, tvm.tirx.PrimFunc)
    }
    if not renamed:
        return mod
    functions = {}
    for name, function in mod.functions_items():
        function = tvm_ffi.structural_map(function, (tvm.ir.GlobalVar, lambda v: renamed.get(v, v)))
        if name in renamed:
            name = renamed[name]
            function = function.with_attr("global_symbol", name.name_hint)
        functions[name] = function
    return tvm.IRModule(functions, mod.attrs, mod.global_infos)


def _vm_passes(mod: tvm.IRModule) -> list[tvm.transform.Pass]:
    """TVM's default pipeline, which cannot be asked to leave out its planning of memory.

    That plan reuses the storage of a branch after it, though the branch may not have run.
    Without a plan, each tensor comes from the VM's pool and returns to it after its last use.
    """
    transform = relax.transform
    return [
        relax.backend.DispatchSampling(),
        relax.backend.DispatchSortScan(),
        transform.LegalizeOps(_typed_legalizations()),
        transform.RewriteDataflowReshape(),
        transform.ToNonDataflow(),
        transform.RemovePurityChecking(),
        transform.CallTIRRewrite(),
        *([] if _has_branches(mod) else [transform.StaticPlanBlockMemory()]),
        transform.LowerAllocTensor(),
        transform.KillAfterLastUse(),
        transform.LowerRuntimeBuiltin(),
        transform.ComputePrimValue(),
        transform.VMShapeLower(),
        transform.AttachGlobalSymbol(),
    ]


def _typed_legalizations() -> dict[str, Legalize]:
    ops = (tvm.ir.Op.get(name) for name in tvm.ir.Op.list_op_names() if name.startswith("relax."))
    stock = {op.name: code for op in ops if (code := op.get_attr("FLegalize"))}
    return {
        name: functools.partial(_typed, code) for name, code in (stock | legalizations()).items()
    }


def _typed(legalize: Legalize, builder: relax.BlockBuilder, call: relax.Call) -> relax.Expr:
    """TVM's code may give another dtype than its call has, as int64 for a mean of int32.

    A kernel that reads the result would take its bytes for the call's dtype.
    """
    result = builder.normalize(legalize(builder, call))
    found, wanted = (getattr(each.ty, "dtype", None) for each in (result, call))
    return relax.op.astype(result, wanted) if found and wanted and found != wanted else result


def _has_branches(mod: tvm.IRModule) -> bool:
    """Of a module without local functions."""
    functions = (f for f in mod.functions.values() if isinstance(f, relax.Function))
    bindings = (
        b for function in functions for block in function.body.blocks for b in block.bindings
    )
    return any(isinstance(binding.value, relax.If) for binding in bindings)


def _share_memory(flow: Flow, term: Term) -> None:
    if is_static_view(term):
        arguments = [relax.ExternFunc("vm.builtin.reshape"), term.args[0].expr, term.ty.shape]
        decompose(
            flow, term, lambda _: relax.Call("relax.call_pure_packed", arguments, None, [term.ty])
        )


@tvm.transform.module_pass(opt_level=0, name="KeepLlvmModule")
def KeepLlvmModule(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
    """With no code for LLVM, `tvm.compile` adds a C module, and must link a library to run it."""
    if any(isinstance(function, tvm.tirx.PrimFunc) for function in mod.functions.values()):
        return mod
    unused = te.create_prim_func([te.compute((1,), lambda _: 0)])
    mod = mod.clone()
    mod["ascend_unused"] = unused.with_attr("global_symbol", "ascend_unused")
    return mod


def link(lowered: tvm.IRModule, target: tvm.target.Target) -> tvm.runtime.Module:
    """The VM executable. It runs as it is, with no help from the system's compiler."""
    if target.kind.name == "llvm":
        target = tvm.target.Target({"opt-level": LLVM_OPT_LEVEL, **target.export()})
    executable = relax.build(lowered, target, relax_pipeline=None).mod
    needed = [m for m in executable.imports if m.kind != "c" or m.inspect_source().strip(";\n ")]
    executable.clear_imports()
    for module in needed:
        executable.import_module(module)
    return executable


@contextlib.contextmanager
def naming_the_node(mod: tvm.IRModule) -> Iterator[None]:
    """If TVM fails to build `mod`, finds the call that it cannot build alone."""
    try:
        yield
    except (AscendError, MemoryError):
        raise
    except Exception as error:
        for call in _operator_calls(mod):
            alone = _alone(call, mod)
            if alone is None or (cause := _failure(alone)) is None:
                continue
            nodes = name_nodes(call.nodes)
            types = ", ".join(str(term.ty) for term in inputs_of([call]))
            work = f"{callee_of(call)} on {types or 'constants'}"
            if reason := _why_unsupported(call, alone, cause):
                message = f"{nodes}: neither the AI Core nor the AI CPU can run {work}: {reason}"
                raise AscendError(message) from cause
            raise internal_error(f"{nodes}: building {work} for the AI CPU", cause) from cause
        raise internal_error("Building the code for the AI CPU", error) from error


def _why_unsupported(call: Term, alone: tvm.IRModule, cause: Exception) -> str | None:
    """None if the call should have built."""
    if call.args and isinstance(call.args[0].expr, relax.GlobalVar):
        return f"its TIR does not build for the host: {_gist(cause)}"
    tensors = (v.ty for v in (*call.args, call) if isinstance(v.ty, relax.TensorType))
    dtypes = {str(ty.dtype) for ty in tensors}
    if foreign := sorted(dtypes - {"None", *RUNNABLE_DTYPES}):
        return f"the element type {foreign[0]} is not supported."
    if Trait.NO_FLOATS in facts_of(call.value.op.name).traits and any(
        "float" in dtype for dtype in dtypes
    ):
        return "it takes no floats."
    with contextlib.suppress(Exception):  # then it has code, which is at fault
        left = _operator_calls(relax.transform.LegalizeOps(legalizations())(alone))
        if any(other.op == call.op for other in left):
            return "TVM has no code for it with these shapes and attributes."
    return None


def _operator_calls(mod: tvm.IRModule) -> list[Term]:
    terms = ModuleGraph(mod).terms()
    return [term for term in terms if not term.op.startswith("#") and term.op != "call_dps_packed"]


def _alone(call: Term, mod: tvm.IRModule) -> tvm.IRModule | None:
    """A module of this one call; None if it needs sizes that are defined around it."""
    callees = {a.expr: mod[a.expr] for a in call.args[:1] if isinstance(a.expr, relax.GlobalVar)}
    main = function_of([call], inputs_of([call]), [call], {"global_symbol": "main"})
    alone = tvm.IRModule({**callees, "main": main})
    return alone if relax.analysis.check_well_formed(alone) else None


def _failure(mod: tvm.IRModule) -> Exception | None:
    try:
        with tvm.target.Target("llvm") as target:
            link(_lower(mod, ""), target)
    except Exception as error:
        return error
    return None


def _gist(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0][:300]
