"""The Eager Style headers of some prototypes: two for each, and one for each language."""

from collections.abc import Iterable, Iterator, Sequence

from op_strategies.prototype import OpDef
from op_strategies.prototype.cann_form import Declaration
from tvm_ascend.cann import eager_c, eager_cpp
from tvm_ascend.cann.spelling import GENERATED
from tvm_ascend.es.python_code import AGGREGATE

_HEAD = f"/* {GENERATED} */\n#pragma once\n\n"
_USER = "namespace ge {{\nnamespace es {{\n\n{}\n}}  // namespace es\n}}  // namespace ge\n"
# Apart from users' functions, which may have the same names.
_BUILTIN = (
    "namespace ge::es::builtin {{\n\n{}\n}}\n\nnamespace ge::es {{\nusing namespace builtin;\n}}\n"
)


def headers(ops: Sequence[OpDef], aggregate: str = AGGREGATE) -> Iterator[tuple[str, str]]:
    """The name and the text of each file."""
    for op in ops:
        includes = '#include <math.h>\n\n#include "es_funcs.h"\n\n'
        yield f"es_{op.name}_c.h", _HEAD + includes + eager_c.function(op)
        yield cpp_header(op)
    for end in ("_c.h", ".h"):
        yield aggregate + end, gathering(f"es_{op.name}{end}" for op in ops)


def cpp_header(op: Declaration) -> tuple[str, str]:
    """It serves both dialects, each of which has its own es_graph_builder.h."""
    includes = '#include <cmath>\n\n#include "es_graph_builder.h"\n\n'
    around = _USER if op.is_custom else _BUILTIN
    return f"es_{op.name}.h", _HEAD + includes + around.format(eager_cpp.function(op))


def gathering(names: Iterable[str]) -> str:
    return _HEAD + "".join(f'#include "{name}"\n' for name in names)
