"""Registers the built-in operators, and gives the registry what it needs from the layers above."""

import importlib
import pkgutil

import op_strategies.ops as ops
from op_strategies.kernels.vector.pointwise import pointwise_strategy as pointwise_strategy
from op_strategies.plugin.vendors import load_vendor_ops as load_vendor_ops

for _module in pkgutil.iter_modules(ops.__path__):
    importlib.import_module(f"{ops.__name__}.{_module.name}")
