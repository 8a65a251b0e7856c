"""Builds the host side of an Ascend C project, and registers its operators with their kernels."""

import functools
import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import read_text
from op_strategies.plugin.project.ascendc.calls import Host, describe_operators
from op_strategies.plugin.project.ascendc.definitions import read_definitions
from op_strategies.plugin.project.ascendc.implementation import ProjectKernel
from op_strategies.plugin.project.ascendc.kernel_files import (
    KERNELS,
    KernelFile,
    find_kernel,
    kernels_in,
    sources_in,
)
from op_strategies.plugin.project.ascendc.records import (
    Record,
    ports_of,
    read_record,
    socs_of,
    unequal_followers,
)
from op_strategies.plugin.project.compiling import Built, build_program, own_header
from op_strategies.plugin.project.sources import SOURCES, Loaded, files_in, include_folders
from op_strategies.prototype import OpDef, get_op
from op_strategies.prototype.blame import at
from op_strategies.prototype.kernels import add_program
from op_strategies.prototype.opdef import CUSTOM
from op_strategies.prototype.registry import register_from

HOST = "op_host"
_API_HEADER = re.compile(r'^\s*#\s*include\s*["<](opdev/|aclnn)', re.MULTILINE)
_MAPPING = re.compile(r'REGISTER_CUSTOM_OP\s*\(\s*"(\w+)"([^;]*)')
_REGISTRATION = re.compile(r"\b(OP_ADD|IMPL_OP\w*)\s*\(")


def load(folder: Path) -> Loaded:
    """A kernel is compiled when a call needs it."""
    files = {path for part in (HOST, KERNELS) for path in files_in(folder / part)}
    built = _build(folder / HOST, folder / KERNELS)
    kernels = kernels_in(folder / KERNELS)
    scripts = [folder / part / "CMakeLists.txt" for part in ("", HOST, KERNELS)]
    definitions = [each for path in scripts for each in read_definitions(path)]
    operators = {}
    for described in describe_operators(built.path):
        with at(described[0]):
            host = Host(built.path, read_record(described))
            if host.record.type in operators:
                raise AscendError("it has more than one OP_ADD.")
            operators[host.record.type] = host
    if not operators:
        raise AscendError(f"no source in {HOST}/ has an OP_ADD.")
    declared = [(host, *_declare(host, kernels)) for host in operators.values()]
    for host, op, kernel in declared:
        op = register_from(op, {"__file__": str(folder)})
        if kernel is not None:
            own = ProjectKernel(host, folder / KERNELS, kernels, definitions)
            source = f"{kernel.path.name}:{kernel.line}"
            add_program(op, kernel.function, source, own.program, own.tiling, own.condition)
        if host.record.has_check and any(config.needs_check for config in host.record.configs):
            cause = "a call that it would refuse still reaches the kernel."
            warnings.warn(f"SetCheckSupport of {op.name} is not run, so {cause}", stacklevel=1)
    _warn_of_mappings(folder, operators)
    # With a folder's entry among them, a first op_kernel/ or file in it is noticed.
    files |= {folder / KERNELS, folder / HOST, *built.inputs, *filter(Path.is_file, scripts)}
    return Loaded({get_op(CUSTOM + name) for name in operators}, files, [])


def _warn_of_mappings(folder: Path, types: Collection[str]) -> None:
    """A node that the vendor's parser would hand to an operator runs our built-in one instead."""
    for path in files_in(folder / "framework", SOURCES):
        for name, rest in _MAPPING.findall(read_text(path, "the source")):
            mapped = sorted(set(re.findall(r'"ai\.onnx::\d+::(\w+)"', rest)) - {name})
            if mapped and name in types:
                warnings.warn(
                    f"framework/ is not built, so no {' or '.join(mapped)} node becomes {name}. "
                    f"Give the node the type {name}, with that operator's attributes.",
                    stacklevel=1,
                )


def _build(folder: Path, kernels: Path) -> Built:
    sources = [path for path in sources_in(folder) if not _is_api(path, folder)]
    if not sources:
        raise AscendError(f"{HOST}/ has no {' or '.join(SOURCES[:2])} file.")
    main = own_header("tvm_ascend/op_host/main.h")
    # These functions run once for each shape, so the time to compile them is what counts.
    return build_program([*sources, main], [*include_folders(folder), kernels], ["-O0"])


def _is_api(source: Path, folder: Path) -> bool:
    """Whether it is part of the single-operator API, which needs the vendor's runtime."""
    if "op_api" in source.relative_to(folder).parts:
        return True
    text = read_text(source, "the source")
    return bool(_API_HEADER.search(text)) and not _REGISTRATION.search(text)


def _declare(host: Host, kernels: list[KernelFile]) -> tuple[OpDef, KernelFile | None]:
    record = host.record
    with at(record.type):
        if not record.outputs:
            raise AscendError("it has no Output. A kernel may not change its inputs in place.")
        ports, socs = ports_of(record), socs_of(record)
    has_followers = any(param.dtype_of for param in record.inputs)
    declare = functools.partial(
        OpDef,
        record.type,
        *ports,
        attrs=record.attrs,
        socs=socs or (),
        infer_shape=host.infer_shape if record.infers_shapes else None,
        infer_dtype=host.infer_dtype if record.infers_dtypes else None,
        verify=functools.partial(unequal_followers, record) if has_followers else None,
    )
    op = declare()
    kernel = _first_kernel(record, op.kernel_name, kernels)
    return (declare(limits=kernel), None) if isinstance(kernel, str) else (op, kernel)


def _first_kernel(record: Record, name: str, kernels: Sequence[KernelFile]) -> KernelFile | str:
    """That of any of its chips, or why none can be built."""
    settings = [config.settings for config in record.configs] or [{}]
    found = [find_kernel(kernels, name, each) for each in settings]
    kernel = next((each for each in found if not isinstance(each, str)), found[0])
    if not isinstance(kernel, str) and not record.has_tiling:
        return "it has no tiling function. Name one with SetTiling"
    if not isinstance(kernel, str) and record.selects_formats:
        return "its formats depend on SetOpSelectFormat, which is not run"
    return kernel
