"""Keeps the AI CPU's code off TVM's pool of threads, for which a forked child waits for ever."""

import tvm
import tvm_ffi
from tvm import tirx


@tvm.transform.module_pass(opt_level=0, name="SerialiseLoops")
def SerialiseLoops(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
    """A few of TVM's operators, such as scatter_nd and cumsum, are written with parallel loops."""
    mod = mod.clone()
    for name, function in mod.functions_items():
        if isinstance(function, tirx.PrimFunc):
            body = tvm_ffi.structural_map(function.body, (tirx.For, _serial))
            mod[name] = function.with_body(body)
    return mod


def _serial(loop: tirx.For) -> tirx.For:
    if loop.kind != tirx.ForKind.PARALLEL:
        return loop
    bounds = loop.loop_var, loop.min, loop.extent
    return tirx.For(*bounds, tirx.ForKind.SERIAL, loop.body, None, loop.annotations, loop.step)
