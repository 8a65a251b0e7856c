"""What is left outside the regions: TVM lowers it for its virtual machine and for LLVM."""

import contextlib
from collections.abc import Iterator, Sequence

import tvm
import tvm_ffi
from tvm import relax, te
from tvm.ir.transform import Sequential

from op_strategies.base.errors import AscendError, internal_error
from op_strategies.prototype import Trait, facts_of, read_call
from op_strategies.prototype.registry import legalizations
from op_strategies.prototype.spellings import RUNNABLE_DTYPES
from relay_passes.ir.blocks import reads, rewrite_blocks, substitute
from relay_passes.ir.names import origin_of
from tvm_ascend.aicpu.ieee import HideOperands, LegalizeFloatCode, LegalizeReductions
from tvm_ascend.aicpu.serial import SerialiseLoops
from tvm_ascend.runtime.regions import name_nodes
from tvm_ascend.tags import LLVM_OPT_LEVEL

_CALLEES = relax.GlobalVar | relax.ExternFunc


def is_operator(value: relax.Expr) -> bool:
    """Whether `value` is a call that does work itself, unlike that of a Relax function."""
    return isinstance(value, relax.Call) and isinstance(value.op, tvm.ir.Op | relax.ExternFunc)


def callee_of(call: relax.Call) -> str:
    """The operator's name; for `call_tir` and its kin, that of the function called."""
    callee = call.args[0] if call.args and isinstance(call.args[0], _CALLEES) else call.op
    if isinstance(callee, tvm.ir.Op):
        return str(callee.name.removeprefix("relax.").removeprefix("ascend."))
    return str(callee.name_hint if isinstance(callee, relax.GlobalVar) else callee.global_symbol)


def static_view(value: relax.Expr) -> relax.ShapeExpr | None:
    """The new shape, if `value` does no more than give one to its first operand."""
    read = read_call(value)
    if read is None or not read[0].op.is_view or not all(d.is_static for d in read[0].tensors):
        return None
    return relax.ShapeExpr(read[0].output.shape)


def LowerForAiCpu(prefix: str = "") -> tvm.transform.Pass:
    """TVM's own lowering. `prefix` keeps apart the symbols of modules that share a library."""

    def run(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
        with naming_the_node(mod):
            return _lower(mod, prefix)

    return tvm.transform.module_pass(run, opt_level=0, name="LowerForAiCpu")


def _lower(mod: tvm.IRModule, prefix: str) -> tvm.IRModule:
    mod = rewrite_blocks(mod, lambda bindings, *_: list(map(_sharing_memory, bindings)))
    mod = relax.transform.LambdaLift()(HideOperands(LegalizeReductions(mod)))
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
        transform.LegalizeOps(legalizations()),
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


def _has_branches(mod: tvm.IRModule) -> bool:
    """Of a module without local functions."""
    functions = (f for f in mod.functions.values() if isinstance(f, relax.Function))
    bindings = (
        b for function in functions for block in function.body.blocks for b in block.bindings
    )
    return any(isinstance(binding.value, relax.If) for binding in bindings)


def _sharing_memory(binding: relax.Binding) -> relax.Binding:
    if (shape := static_view(binding.value)) is None:
        return binding
    ty = binding.value.ty
    arguments = [relax.ExternFunc("vm.builtin.reshape"), binding.value.args[0], shape]
    call = relax.Call("relax.call_pure_packed", arguments, None, [ty], None, ty)
    return relax.VarBinding(binding.var, call)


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
            nodes = name_nodes(origin_of(call).nodes)
            types = ", ".join(str(var.ty) for var in reads(call))
            work = f"{callee_of(call)} on {types or 'constants'}"
            if reason := _why_unsupported(call, alone, cause):
                message = f"{nodes}: neither the AI Core nor the AI CPU can run {work}: {reason}"
                raise AscendError(message) from cause
            raise internal_error(f"{nodes}: building {work} for the AI CPU", cause) from cause
        raise internal_error("Building the code for the AI CPU", error) from error


def _why_unsupported(call: relax.Call, alone: tvm.IRModule, cause: Exception) -> str | None:
    """None if the call should have built."""
    if isinstance(call.args[0] if call.args else None, relax.GlobalVar):
        return f"its TIR does not build for the host: {_gist(cause)}"
    tensors = (v.ty for v in (*call.args, call) if isinstance(v.ty, relax.TensorType))
    dtypes = {str(ty.dtype) for ty in tensors}
    if foreign := sorted(dtypes - {"None", *RUNNABLE_DTYPES}):
        return f"the element type {foreign[0]} is not supported."
    if Trait.NO_FLOATS in facts_of(call.op.name).traits and any(
        "float" in dtype for dtype in dtypes
    ):
        return "it takes no floats."
    with contextlib.suppress(Exception):  # then it has code, which is at fault
        left = _operator_calls(relax.transform.LegalizeOps(legalizations())(alone))
        if any(other.op.same_as(call.op) for other in left):
            return "TVM has no code for it with these shapes and attributes."
    return None


def _operator_calls(mod: tvm.IRModule) -> list[relax.Call]:
    calls: list[relax.Call] = []

    def collect(bindings: Sequence[relax.Binding], *_: object) -> Sequence[relax.Binding]:
        operators = (binding.value for binding in bindings if is_operator(binding.value))
        calls.extend(call for call in operators if isinstance(call.op, tvm.ir.Op))
        return bindings

    rewrite_blocks(mod, collect)
    return [call for call in calls if call.op.name != "relax.call_dps_packed"]


def _alone(call: relax.Call, mod: tvm.IRModule) -> tvm.IRModule | None:
    """A module of this one call; None if it needs sizes that are defined around it."""
    params = {var: relax.Var(var.name, var.ty) for var in reads(call)}
    callees = {name: mod[name] for name in call.args[:1] if isinstance(name, relax.GlobalVar)}
    builder = relax.BlockBuilder(tvm.IRModule(callees))
    with builder.function("main", list(params.values()), pure=False):
        builder.emit_func_output(builder.emit(substitute(call, params)))
    return builder.get() if relax.analysis.check_well_formed(builder.get()) else None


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
