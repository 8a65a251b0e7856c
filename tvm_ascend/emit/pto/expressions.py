"""Names, types, indices and immediates in C++."""

import json
import re
from collections import Counter

import numpy as np
from tvm import tirx

from op_strategies.lang.index import Index
from op_strategies.platform.dtypes import itemsize, numpy_dtype
from tvm_ascend.codegen.image import BINARY_OPERATORS

_FLOAT_TYPES = {"float16": "half", "bfloat16": "bfloat16_t", "float32": "float"}
_CALLS = {"div": "floor_div", "mod": "floor_mod", "min": "least", "max": "most"}
# With how tightly each binds.
_INFIX = {
    "mul": ("*", 6),
    "add": ("+", 5),
    "sub": ("-", 5),
    "lt": ("<", 4),
    "le": ("<=", 4),
    "gt": (">", 4),
    "ge": (">=", 4),
    "eq": ("==", 4),
    "ne": ("!=", 4),
    "and": ("&&", 2),
    "or": ("||", 1),
}
TERM, FACTOR = 5, 6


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


class Names:
    """The C++ names of one program."""

    def __init__(self, core: tirx.Var, subcore: tirx.Var) -> None:
        self._variables = {core: "core", subcore: "subcore"}
        self._uses: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        """The number at its end keeps it apart from every keyword and from the kernel's tensors."""
        stem = identifier(hint)
        self._uses[stem] += 1
        return f"{stem}_{self._uses[stem]}"

    def define(self, var: tirx.Var) -> str:
        self._variables[var] = self.fresh(var.name)
        return self._variables[var]

    def index(self, index: Index, binding: int = 0) -> str:
        """In parentheses, if it binds less tightly than `binding`."""
        if isinstance(index, int | tirx.IntImm):
            return str(int(getattr(index, "value", index)))
        if isinstance(index, tirx.Var):
            return self._variables[index]
        if isinstance(index, tirx.Cast):
            return self.index(index.value, binding)
        if isinstance(index, tirx.Not):
            return f"!({self.index(index.a)})"
        if isinstance(index, tirx.Select):
            parts = (index.condition, index.true_value, index.false_value)
            return "({} ? {} : {})".format(*map(self.index, parts))
        operator = BINARY_OPERATORS[type(index)]
        if operator in _CALLS:
            return f"{_CALLS[operator]}({self.index(index.a)}, {self.index(index.b)})"
        symbol, own = _INFIX[operator]
        left = self.index(index.a, own if own >= TERM else own + 1)
        text = f"{left} {symbol} {self.index(index.b, own + 1)}"
        return f"({text})" if own < binding else text
