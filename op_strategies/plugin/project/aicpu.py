"""An AI CPU project, as the vendor's msOpGen lays it out. Its operators are those of its `.ini`."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from op_strategies.base.errors import AscendError, suggestion
from op_strategies.base.reading import read_text
from op_strategies.plugin.cpu_kernel.context import KernelContext
from op_strategies.plugin.cpu_kernel.cpp import kernel_options, run_block
from op_strategies.plugin.library import Library
from op_strategies.plugin.project.compiling import Built, build_library, own_header
from op_strategies.plugin.project.inference import Function, Inference
from op_strategies.plugin.project.op_info import OpInfo, read_op_info
from op_strategies.plugin.project.prototypes import read_clauses
from op_strategies.plugin.project.sources import HEADERS, SOURCES, Loaded, files_in, include_folders
from op_strategies.prototype import OpDef, Port, find_op, get_op
from op_strategies.prototype.blame import at
from op_strategies.prototype.opdef import CUSTOM
from op_strategies.prototype.registry import register_from

KERNELS, _PROTOTYPES, _INFO = "cpukernel/impl", "op_proto", "cpukernel/op_info_cfg"
_DECLARED = re.compile(r"\bREG_OP\s*\(\s*(\w+)")
_REGISTERED = re.compile(r"(?:\bREG_OP|_FUNC_REG)\s*\(\s*(\w+)")
_VALUE_READ = re.compile(r'\bGetInputConstData\s*\(\s*(?:"(\w+)"\s*,)?')

Texts = Mapping[Path, str]


def load(folder: Path) -> Loaded:
    """Builds and registers its operators. One with no REG_OP needs a prototype from elsewhere."""
    ini_files = files_in(folder / _INFO, [".ini"])
    infos = _infos(ini_files)
    paths = files_in(folder / _PROTOTYPES, SOURCES + HEADERS)
    texts = {path: read_text(path, "the source") for path in paths}
    declared = {name for text in texts.values() for name in _DECLARED.findall(text)}
    own = [op_type for op_type in infos if op_type in declared]
    skipped = [name for name in infos if name not in own and find_op(CUSTOM + name) is None]
    if skipped:
        cause = (
            f"{_PROTOTYPES}/ has no REG_OP for {', '.join(skipped)}, and no plugin that was loaded "
            f"before has a prototype.{suggestion(skipped[0], declared - infos.keys(), cutoff=0.7)}"
        )
        if len(skipped) == len(infos):
            raise AscendError(cause)
        warnings.warn(f"Operators of {str(folder)!r} are skipped: {cause}", stacklevel=1)
    files = {*ini_files, *texts}

    def opened(built: Built) -> Library:
        files.update(built.inputs)
        library = Library(built.path)
        library.path = folder  # for errors
        return library

    records = {}
    if own:
        built = _build_prototypes(folder / _PROTOTYPES, texts, own)
        prototypes, compiled = opened(built), [texts[p] for p in built.inputs & texts.keys()]
        for op_type in own:
            with at(op_type):
                records[op_type] = _operator(op_type, infos[op_type], prototypes, compiled)
    kernels = opened(_build_kernels(folder / KERNELS))
    exports = {name: _kernel(kernels, name) for name in infos if name not in skipped}
    if unlisted := sorted({name for _, name, *_ in kernels.exports} - infos.keys()):
        cause = f"no .ini file has a section for {', '.join(unlisted)}."
        warnings.warn(f"Kernels of {str(folder)!r} are skipped: {cause}", stacklevel=1)
    for op_type, export in exports.items():
        op, inference = records.get(op_type) or (get_op(CUSTOM + op_type), None)
        if inference is not None:
            op = register_from(op, {"__file__": str(folder)})
        _add_kernel(op, infos[op_type], inference, kernels, export)
    return Loaded({get_op(CUSTOM + op_type) for op_type in exports}, files, skipped)


def _infos(ini_files: Iterable[Path]) -> dict[str, OpInfo]:
    infos: dict[str, OpInfo] = {}
    for path in ini_files:
        for op_type, info in read_op_info(path).items():
            if (first := infos.setdefault(op_type, info)) != replace(info, path=first.path):
                raise AscendError(f"{first.path} and {path} differ about {op_type}.")
    if not infos:
        raise AscendError(f"no .ini file in {_INFO}/aicpu_kernel names an operator.")
    return infos


def _build_prototypes(folder: Path, texts: Texts, op_types: Sequence[str]) -> Built:
    """The files of other operators are left out: they may need more of CANN than there is here."""
    registered = {path: set(_REGISTERED.findall(text)) for path, text in texts.items()}
    sources = [path for path in texts if path.suffix.lower() in SOURCES]
    chosen = [path for path in sources if registered[path].intersection(op_types)]
    for op_type in op_types:
        homes = [path for path in texts if op_type in registered[path]]
        homes = [path for path in homes if op_type in _DECLARED.findall(texts[path])]
        if not any(home == path or home.name in texts[path] for home in homes for path in chosen):
            chosen.append(min(homes, key=lambda path: len(path.parts)))
    spares = [path for path in sources if not registered[path]]
    return build_library(chosen, include_folders(folder), spares)


def _build_kernels(folder: Path) -> Built:
    sources = files_in(folder, SOURCES)
    if not (chosen := [path for path in sources if path.parent == folder]):
        raise AscendError(f"{KERNELS}/ has no {' or '.join(SOURCES[:2])} file.")
    inner = [
        path
        for path in sources
        if path not in chosen and folder / "third_party" not in path.parents
    ]
    # A project may have its own copy of the vendor's header, which only declares these functions.
    spares = [*inner, own_header("cpu_kernel_utils.h")]
    return build_library(chosen, include_folders(folder), spares)


def _export(library: Library, kind: str, op_type: str) -> int | None:
    found = [n for n, export in enumerate(library.exports) if export[:2] == (kind, op_type)]
    # A header's REG_OP comes once for each source that includes it.
    if len({repr(library.exports[n]) for n in found} if kind == "prototype" else found) > 1:
        raise AscendError(f"it has more than one {kind.replace('infer', 'inference')} registered.")
    return found[0] if found else None


def _kernel(kernels: Library, op_type: str) -> int:
    with at(op_type):
        if (export := _export(kernels, "kernel", op_type)) is None:
            hint = suggestion(op_type, [name for _, name, *_ in kernels.exports])
            raise AscendError(f"{KERNELS}/ has no REGISTER_CPU_KERNEL for it.{hint}")
    return export


def _operator(
    op_type: str, info: OpInfo, prototypes: Library, compiled: Sequence[str]
) -> tuple[OpDef, Inference]:
    def function(kind: str) -> Function | None:
        export = _export(prototypes, kind, op_type)
        return None if export is None else Function(export, prototypes.exports[export][2])

    if (prototype := _export(prototypes, "prototype", op_type)) is None:
        raise AscendError(
            "its REG_OP is in a comment or an #if, or in a header that is not included."
        )
    if (infer := function("infer")) is None:
        raise AscendError("it has no INFER_FUNC_REG or COMMON_INFER_FUNC_REG.")
    declaration = read_clauses(prototypes.exports[prototype][2])
    inference = Inference(prototypes, infer, function("verify"), declaration.symbols)
    inputs = [
        replace(port, value_depend=_value_depend(op_type, port, compiled))
        for port in _narrowed("input", declaration.inputs, info)
    ]
    outputs = [
        replace(port, shape_depends_on_compute=info.sets_shapes)
        for port in _narrowed("output", declaration.outputs, info)
    ]
    op = OpDef(
        op_type,
        inputs,
        outputs,
        attrs=declaration.attrs,
        infer_shape=lambda node: inference(node).shapes,
        infer_dtype=lambda node: inference(node).dtypes,
    )
    return op, inference


def _value_depend(op_type: str, port: Port, compiled: Sequence[str]) -> str | None:
    """REG_OP does not say which values inference reads, so its sources have to."""
    own = (text for text in compiled if op_type in _REGISTERED.findall(text))
    if any(port.name in _VALUE_READ.findall(text) for text in own):
        return "required"
    reads = {name.rstrip("0123456789") for text in compiled for name in _VALUE_READ.findall(text)}
    return "optional" if reads & {"", port.name.rstrip("0123456789")} else None


def _narrowed(side: str, ports: Sequence[Port], info: OpInfo) -> list[Port]:
    """The `.ini` file has the dtypes that the kernel takes, of those that the prototype allows."""
    narrowed = list(ports)
    for _, key, dtypes in (each for each in info.ports if each.side == side):
        places = [n for n, port in enumerate(ports) if key in (n, port.name)]
        if not places:
            raise AscendError(f"{info.path.name} has an {side} {key!r}, and REG_OP has none.")
        port = ports[places[0]]
        if not (common := [d for d in dict.fromkeys(dtypes) if d in (port.dtype_list or dtypes)]):
            raise AscendError(f"{info.path.name} and REG_OP share no dtype for {port.name!r}.")
        narrowed[places[0]] = replace(port, dtype_list=common)
    return narrowed


def _add_kernel(
    op: OpDef, info: OpInfo, inference: Inference | None, kernels: Library, export: int
) -> None:
    def compute(context: KernelContext) -> int:
        if inference is None:
            return run_block(kernels, export, context, {})
        node = context._node
        status = run_block(kernels, export, context, inference(node).attrs)
        for port, desc, array in zip(
            context._outputs.ports, node.outputs, context.outputs, strict=True
        ):
            if array is not None and desc.is_static and array.size > desc.size:
                raise AscendError(
                    f"it gave {port.name!r} the shape {array.shape}, and its range ends at {desc}"
                )
        return status

    # REGISTER_CPU_KERNEL may have our settings too. The .ini file comes first.
    axis, size = kernels.exports[export][2:]
    axis = axis if info.block_axis is None else info.block_axis
    size = size if info.workspace_size is None else info.workspace_size
    op.ai_cpu_kernel(**kernel_options(axis, size))(compute)
