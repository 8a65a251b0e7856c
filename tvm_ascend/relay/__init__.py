"""Relay's interface, over Relax. TVM's users import it as `tvm.relay`."""
# ruff: noqa: F401, F403

import sys

from tvm.runtime import load_param_dict, save_param_dict

from tvm_ascend.hooks import relay_ops
from tvm_ascend.hooks.relay import extend_for_relay
from tvm_ascend.prepare import relay_calls
from tvm_ascend.relay import (
    analysis,
    backend,
    build_module,
    dataflow_pattern,
    depth,
    expr,
    expr_functor,
    from_relax,
    frontend,
    function,
    inlining,
    missing,
    modules,
    namespaces,
    op,
    parser,
    printer,
    regions,
    testing,
    to_relax,
    transform,
    ty,
    vm,
)
from tvm_ascend.relay.build_module import *
from tvm_ascend.relay.expr import *
from tvm_ascend.relay.expr_functor import ExprFunctor, ExprMutator, ExprVisitor
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.namespaces import image, nn, qnn, vision
from tvm_ascend.relay.op import annotation
from tvm_ascend.relay.op.contrib import ascend as _ascend  # it needs the passes, and they `op`
from tvm_ascend.relay.parser import *
from tvm_ascend.relay.printer import pretty_print
from tvm_ascend.relay.scope_builder import ScopeBuilder
from tvm_ascend.relay.ty import *

expr.SERVICES.to_relay = from_relax.to_relay
expr.SERVICES.infer_type = to_relax.infer_type
expr.SERVICES.lower_function = to_relax.lower_function
expr.SERVICES.astext = printer.astext
expr.SERVICES.pretty_print = printer.pretty_print
relay_calls.LOWERINGS += [modules.lowered, inlining.inlined]
vars(analysis)["AnnotatedRegionSet"] = regions.AnnotatedRegionSet
relay_ops.call_global_variables(expr.RelayExpr, expr.Call)
relay_ops.restore_names()
extend_for_relay(
    modules.entering, modules.leaving, printer.astext, missing.MissingModules(), depth.TooDeep
)

sys.modules[f"{__name__}.annotation"] = annotation
globals().update(namespaces.PLAIN)
__getattr__ = missing.explaining("relay", globals())
