"""`relay.transform`: Relay's passes."""
# ruff: noqa: F403

from tvm.ir.transform import PassContext, PassInfo, Sequential, module_pass

from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.transform import (
    annotate,
    composites,
    dynamic,
    functions,
    fusion,
    layout,
    legalize,
    merge_regions,
    partition,
    rewrites,
)
from tvm_ascend.relay.transform.annotate import *
from tvm_ascend.relay.transform.composites import *
from tvm_ascend.relay.transform.config import build_config
from tvm_ascend.relay.transform.dynamic import *
from tvm_ascend.relay.transform.functions import *
from tvm_ascend.relay.transform.fusion import *
from tvm_ascend.relay.transform.layout import *
from tvm_ascend.relay.transform.legalize import *
from tvm_ascend.relay.transform.merge_regions import *
from tvm_ascend.relay.transform.partition import *
from tvm_ascend.relay.transform.passes import FunctionPass, function_pass
from tvm_ascend.relay.transform.rewrites import *

__all__ = ["FunctionPass", "PassContext", "PassInfo", "Sequential", "function_pass", "module_pass"]
__all__ += [*rewrites.__all__, *legalize.__all__, *layout.__all__, *dynamic.__all__]
__all__ += [*composites.__all__, *annotate.__all__, *merge_regions.__all__, *partition.__all__]
__all__ += ["build_config", *fusion.__all__, *functions.__all__]
__getattr__ = explaining("relay.transform", globals())
