"""Operator prototypes, their strategies and their registry."""

from op_strategies.prototype.binding import Defined, Stock
from op_strategies.prototype.epilogue import Epilogue
from op_strategies.prototype.json_file import read_prototypes
from op_strategies.prototype.opdef import Attr, Attrs, Node, OpDef, ParamType, Port
from op_strategies.prototype.ports import SocConfig, spread
from op_strategies.prototype.registry import all_ops, facts_of, find_op, get_op, read_call, register
from op_strategies.prototype.strategy import (
    Implementation,
    OpStrategy,
    Workload,
    select_implementation,
)
from op_strategies.prototype.tensors import TensorDesc, array_of, constant, describe
from op_strategies.prototype.traits import Cann, Trait

__all__ = [
    "Attr",
    "Attrs",
    "Cann",
    "Defined",
    "Epilogue",
    "Implementation",
    "Node",
    "OpDef",
    "OpStrategy",
    "ParamType",
    "Port",
    "SocConfig",
    "Stock",
    "TensorDesc",
    "Trait",
    "Workload",
    "all_ops",
    "array_of",
    "constant",
    "describe",
    "facts_of",
    "find_op",
    "get_op",
    "read_call",
    "read_prototypes",
    "register",
    "select_implementation",
    "spread",
]
