"""Writes the project of `tvm-ascend op new`: for each prototype, its sources and a test."""

import builtins
import json
import keyword
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from op_strategies.base.atomic import write_all
from op_strategies.base.errors import AscendError
from op_strategies.platform import isa
from op_strategies.prototype import Attrs, Node, OpDef, ParamType, Port, TensorDesc
from op_strategies.prototype.ports import Combination
from op_strategies.prototype.spellings import PLAIN_FORMATS, RUNNABLE_DTYPES
from op_strategies.prototype.validation import count_attrs
from tvm_ascend.tools.operators.project import cpp

# For each language: its files, where {} is the kernel's name, with their templates.
_SOURCES = {
    "python": {"{}.py": "plugin"},
    "cpp": {
        "op_host/{}.cpp": "host",
        "op_kernel/{}_tiling.h": "tiling",
        "op_kernel/{}.cpp": "kernel",
    },
}
_MAX_CASES = 16
_MAX_OUTPUTS = 4  # for which the AI Core example has buffers
_DYNAMIC_COUNT = 2  # the tensors that the test gives each dynamic port
_SAMPLES = {
    "int": 1,
    "float": 1.0,
    "bool": True,
    "string": "text",
    "type": "float32",
    "tensor": [1],
}
_TAKEN = {
    *dir(builtins),
    *("op", "np", "dataclass", "register", "piece", "ceil_div", "round_up", "tiling"),
    *("infer_shape", "infer_dtype", "one_shape"),
}


class Case(NamedTuple):
    """The dtype of each port."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def write_project(
    ops: Sequence[OpDef],
    folder: Path,
    *,
    ai_cpu: bool = False,
    force: bool = False,
    language: str = "python",
) -> list[Path]:
    """Nothing is written if any file is in the way."""
    if language not in _SOURCES:
        raise AscendError(f"--language is {' or '.join(_SOURCES)}, not {language!r}.")
    if ai_cpu and language == "cpp":
        raise AscendError("--language cpp writes a kernel for the AI Core. Leave out --ai-cpu.")
    texts = (each for op in ops for each in _files(op, ai_cpu, language))
    files = {folder / name: text.encode() for name, text in texts}
    for path in files:
        if path.is_dir() or any(os.path.lexists(p) and not p.is_dir() for p in path.parents):
            raise AscendError(f"Cannot write {str(path)!r}: a file or folder is in the way.")
        if os.path.lexists(path) and not force:
            raise AscendError(f"{str(path)!r} exists. To replace it, add --force.")
    write_all(files)
    return list(files)


def _files(op: OpDef, ai_cpu: bool, language: str) -> Iterator[tuple[str, str]]:
    is_cpp = language == "cpp"
    # The test's tensors are row-major, and a project in C++ has no AI CPU kernel to fall back on.
    tested = [each for each in op.signature.combinations if not is_cpp or _is_plain(each)]
    cases = list(dict.fromkeys(_cases(op, tested)))[:_MAX_CASES]
    bare = OpDef(op.type, op.inputs, op.outputs)
    counts = [port.count_name for port in op.signature.ports if port.is_dynamic]
    implied = {attr.name for attr in count_attrs(bare)}
    is_taken = op.kernel_name in _TAKEN or keyword.iskeyword(op.kernel_name)
    facts = {
        "op": op,
        "attrs": [a for a in op.attrs if a.name not in implied or a.required or a.default],
        "function": op.kernel_name + "_kernel" * is_taken,
        "cases": cases,
        "is_cpp": is_cpp,
        "on_ai_core": is_cpp or (not ai_cpu and _suits_ai_core(op, cases)),
        "only_copies": any(d not in isa.ARITH for case in cases for d in case.outputs),
        "addable": isa.ARITH,
        "needs_infer_dtype": _leaves_dtypes_open(op),
        "fixed_outputs": sum(not port.is_dynamic for port in op.outputs),
        "count": _DYNAMIC_COUNT,
        "sample_attrs": {a.name: _sample(a.type) for a in op.attrs if a.required}
        | {a.name: _DYNAMIC_COUNT for a in op.attrs if a.name in counts},
    }
    if is_cpp:
        facts |= cpp.facts(op, _cases(op, op.signature.combinations))
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"literal": _literal, "port": _port}
    templates.filters |= {"port_calls": cpp.port_calls, "attr_calls": cpp.attr_calls}
    for name, template in (_SOURCES[language] | {"tests/test_{}.py": "test"}).items():
        yield name.format(op.kernel_name), templates.get_template(f"{template}.jinja").render(facts)


def _is_plain(combination: Combination) -> bool:
    return all(set(choice.formats) & set(PLAIN_FORMATS) for choice in combination.values())


def _cases(op: OpDef, combinations: Sequence[Combination]) -> Iterator[Case]:
    for combination in combinations:
        choices = [combination[port].dtypes or ("float32",) for port in op.inputs]
        for turn in range(max(map(len, choices), default=1)):
            inputs = tuple(dtypes[turn % len(dtypes)] for dtypes in choices)
            descs = tuple(TensorDesc((), dtype) for dtype in inputs)
            one_each = Attrs({port.count_name: 1 for port in op.inputs})
            outputs = tuple(Node(op, descs, (), one_each).first_dtypes())
            if set(inputs + outputs) <= set(RUNNABLE_DTYPES):
                yield Case(inputs, outputs)


def _suits_ai_core(op: OpDef, cases: Sequence[Case]) -> bool:
    formats = {name for port in op.signature.ports for name in (*port.formats, *port.format_list)}
    outputs = sum(_DYNAMIC_COUNT if port.is_dynamic else 1 for port in op.outputs)
    return (
        bool(cases)
        and formats <= set(PLAIN_FORMATS)
        and outputs <= _MAX_OUTPUTS
        and all(set(case.outputs) <= set(case.inputs) & set(isa.ANY) for case in cases)
    )


def _leaves_dtypes_open(op: OpDef) -> bool:
    """Whether the required inputs leave a choice for some output."""
    required = [port for port in op.inputs if port.param_type is ParamType.REQUIRED]
    found: dict[Any, Any] = {}
    for combination in op.signature.combinations:
        inputs, outputs = (
            [combination[p].dtypes for p in ports] for ports in (required, op.outputs)
        )
        if any(len(d) != 1 for d in outputs) or found.setdefault(tuple(inputs), outputs) != outputs:
            return True
    return False


def _sample(kind: str) -> Any:
    return [_sample(kind.removeprefix("list_"))] if kind.startswith("list_") else _SAMPLES[kind]


def _literal(value: Any) -> str:
    """Python source for a value. No text of a prototype reaches a file in another way."""
    if isinstance(value, np.ndarray):
        return _literal(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return json.dumps(value) if isinstance(value, str) and value.isascii() else repr(value)


def _port(port: Port) -> str:
    arguments = [_literal(port.name), *([_literal(port.dtypes)] if port.dtypes else [])]
    for field in ("dtype_list", "formats", "format_list"):
        if value := getattr(port, field):
            arguments.append(f"{field}={_literal(value)}")
    if port.param_type is not ParamType.REQUIRED:
        arguments.append(f"param_type={_literal(port.param_type.value)}")
    return f"Port({', '.join(arguments)})"
