"""The function by which a module is entered, with its inputs and outputs."""

from dataclasses import replace

import tvm
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.prototype import read_call
from relay_passes.ir.names import input_names, output_names
from tvm_ascend.prepare.relay_calls import without_relay
from tvm_ascend.runtime.signature import Input, Size

ENTRY = "main"


def with_entry(model: tvm.IRModule | relax.Function) -> tvm.IRModule:
    """A copy in which only `main` is exposed. A lone function of another name becomes `main`."""
    mod = tvm.IRModule({ENTRY: model}) if isinstance(model, relax.Function) else model.clone()
    mod = without_relay(mod)
    names = [n.name_hint for n, f in mod.functions_items() if isinstance(f, relax.Function)]
    if ENTRY not in names:
        if len(names) != 1:
            raise AscendError(f"The module needs a Relax function {ENTRY!r}, and has {names}.")
        mod[ENTRY] = mod[names[0]]
        del mod[names[0]]
    for name, function in mod.functions_items():
        if isinstance(function, relax.Function) and "Codegen" not in function.attrs:
            mod[name] = function.without_attr("global_symbol")
    mod[ENTRY] = mod[ENTRY].with_attr("global_symbol", ENTRY)
    return mod


def inputs_of(function: relax.Function) -> tuple[Input, ...]:
    names = input_names(function)
    if len(set(names)) < len(names):
        raise AscendError(f"Each input needs a name of its own, and they are called {names}.")
    lengths = _indexed_lengths(function)
    return tuple(
        replace(_input(name, param.ty), indexes=lengths.get(param))
        for name, param in zip(names, function.params, strict=True)
    )


def _indexed_lengths(function: relax.Function) -> dict[relax.Var, int]:
    """For each parameter whose values reach a Gather as they are, the size that bounds them."""
    copies = {param: param for param in function.params if "int" in str(param.ty)}
    lengths: dict[relax.Var, int] = {}
    for binding in (b for block in function.body.blocks if copies for b in block.bindings):
        is_reader = not copies.keys().isdisjoint(getattr(binding.value, "args", ()))
        if not is_reader or (read := read_call(binding.value)) is None:
            continue
        node, operands = read
        if node.op.type == "Gather" and operands[1] in copies and node.input(0).is_static:
            param, length = copies[operands[1]], node.input(0).shape[node.attrs["axis"]]
            lengths[param] = min(length, lengths.get(param, length))
        elif (node.op.is_view or node.op.type in ("Cast", "Slice")) and operands[0] in copies:
            copies[binding.var] = copies[operands[0]]
    return lengths


def outputs_of(function: relax.Function) -> tuple[str, ...]:
    """One name for each tensor that it returns, however deep in tuples."""

    def count(ty: tvm.ir.Type) -> int:
        return sum(map(count, ty.fields)) if isinstance(ty, tvm.ir.TupleType) else 1

    names, total = output_names(function), count(function.ret_ty)
    return tuple(names if len(names) == total else (f"output{n}" for n in range(total)))


def _input(name: str, ty: tvm.ir.Type) -> Input:
    if not isinstance(ty, relax.TensorType) or ty.dtype is None:
        raise AscendError(f"Input {name!r} must be a tensor of a known dtype, not {ty}.")
    if not isinstance(ty.shape, relax.ShapeExpr):
        return Input(name, str(ty.dtype), None if ty.ndim < 0 else (None,) * ty.ndim)
    return Input(name, str(ty.dtype), tuple(map(_size, ty.shape.values)))


def _size(size: tirx.Expr) -> Size:
    return int(size.value) if isinstance(size, tirx.IntImm) else str(size)
