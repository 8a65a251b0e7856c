"""Names, types, indices and immediates in C++."""

import json
import re
from collections import Counter

import numpy as np
from tvm import tirx

from op_strategies.lang.index import Index
from op_strategies.lang.printer import COMPARISON, IndexPrinter
from op_strategies.platform.dtypes import itemsize, numpy_dtype

_FLOAT_TYPES = {"float16": "half", "bfloat16": "bfloat16_t", "float32": "float"}
_CALLS = {
    tirx.FloorDiv: "floor_div",
    tirx.FloorMod: "floor_mod",
    tirx.Min: "least",
    tirx.Max: "most",
}


def c_type(dtype: str) -> str:
    return _FLOAT_TYPES.get(dtype, f"{dtype}_t")


def identifier(name: str) -> str:
    """Lower-case letters, digits and single underscores, whatever the name holds."""
    word = "_".join(re.findall("[a-z0-9]+", name.lower()))[:48].rstrip("_")
    return word if word[:1].isalpha() else f"v{word}"


def comment(text: str) -> str:
    """One line, which no text can end early or join to the next."""
    return "// " + json.dumps(text)[1:-1].replace("\\", "/")


def immediate(bits: int, dtype: str) -> str:
    value = np.array(bits, f"uint{8 * itemsize(dtype)}").view(numpy_dtype(dtype))
    if dtype not in _FLOAT_TYPES:
        return f"{c_type(dtype)}({int(value)})"
    if not np.isfinite(wide := value.astype("float32")[()]):
        return f"from_bits<{c_type(dtype)}>({bits:#x})"
    return f"{wide!s}f" if dtype == "float32" else f"{c_type(dtype)}({wide!s}f)"


class Names(IndexPrinter):
    """The C++ names of one program, and its indices."""

    calls = _CALLS
    infix = IndexPrinter.infix | {tirx.Or: ("||", 1), tirx.And: ("&&", 2)}
    unchained = range(COMPARISON + 1)

    def __init__(self, core: tirx.Var, subcore: tirx.Var) -> None:
        self.names = {core: "core", subcore: "subcore"}
        self._uses: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        """The number at its end keeps it apart from every keyword and from the kernel's tensors."""
        stem = identifier(hint)
        self._uses[stem] += 1
        return f"{stem}_{self._uses[stem]}"

    def define(self, var: tirx.Var) -> str:
        self.names[var] = self.fresh(var.name)
        return self.names[var]

    def index(self, index: Index, binding: int = 0) -> str:
        if isinstance(index, tirx.Not):
            return f"!({self.index(index.a)})"
        if isinstance(index, tirx.Select):
            parts = (index.condition, index.true_value, index.false_value)
            return "({} ? {} : {})".format(*map(self.index, parts))
        return super().index(index, binding)
