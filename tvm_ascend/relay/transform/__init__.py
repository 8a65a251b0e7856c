"""`relay.transform`: Relay's passes."""
# ruff: noqa: F403

from tvm.ir.transform import PassContext, PassInfo, Sequential, module_pass

from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.transform import composites, dynamic, fusion, layout, rewrites
from tvm_ascend.relay.transform.composites import *
from tvm_ascend.relay.transform.dynamic import *
from tvm_ascend.relay.transform.fusion import *
from tvm_ascend.relay.transform.layout import *
from tvm_ascend.relay.transform.passes import FunctionPass, function_pass
from tvm_ascend.relay.transform.rewrites import *

__all__ = ["FunctionPass", "PassContext", "PassInfo", "Sequential", "function_pass", "module_pass"]
for _part in (composites, dynamic, fusion, layout, rewrites):
    __all__ += _part.__all__
__getattr__ = explaining("relay.transform", globals())
