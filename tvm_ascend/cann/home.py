"""The folder that stands in for a CANN installation, and the settings that point to it."""

import hashlib
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from op_strategies.base.errors import AscendError
from op_strategies.plugin.project.compiling import cache_folder
from op_strategies.prototype.registry import cann_forms
from relay_passes.custom.cann.nodes import COLLECTIVES
from relay_passes.custom.plugins import STAND_IN_MARK
from tvm_ascend.cann import eager_code, op_classes
from tvm_ascend.cann.spelling import GENERATED, string

_HERE = Path(__file__).resolve().parent
_ES, _PROTO = "include/es/es_all", "opp/built-in/op_proto/inc"
_SEARCHED = ("include", "include/graph", "include/ge", "include/register", _ES, _PROTO)
# The headers hold all the code, so these are there only for the linker to find.
_LIBRARIES = (
    *("graph", "graph_base", "register", "ge_compiler", "ge_runner", "ge_common", "c_sec"),
    *("eager_style_graph_builder_base", "es_all", "es_math", "es_nn", "metadef", "exe_graph"),
)
_WRITTEN_BY_HAND = ("Const", "If", "While", "Assign")  # in tvm_ascend/es_structure.h
# The vendor's headers of operator classes, as <family>_ops.h. Here each has all of them.
_FAMILIES = (
    *("array", "bitwise", "control_flow", "elewise_calculation", "functional", "math"),
    *("matrix_calculation", "nn", "nn_batch_norm", "nn_calculation", "nn_norm", "nn_pooling"),
    *("nonlinear_fuc", "pad", "reduce", "selection", "split_combination", "state"),
    "transformation",
)
# Other paths by which the vendor's code asks for a header.
_FORWARDS = {
    "ge/es_graph_builder.h": ("ge/es_tensor_holder.h", "ge/es_tensor_like.h"),
    "ge/ge_api.h": ("ge/ge_api_types.h", "ge/ge_api_error_codes.h"),
    "graph/types.h": ("ge_common/ge_common_api_types.h", "ge_common/ge_api_error_codes.h"),
    "ge/fusion/pattern_matcher.h": tuple(
        f"ge/fusion/{name}.h" for name in ("pattern", "match_result", "pattern_matcher_config")
    ),
    "ge/fusion/graph_rewriter.h": tuple(
        f"ge/fusion/{name}.h" for name in ("infer_shape_util", "graph_fuse_inspector_utils")
    ),
    "ge/fusion/pass/fusion_base_pass.h": ("ge/fusion/pass/fusion_pass_reg.h",),
}


def cflags() -> list[str]:
    folder = install()
    return [*(f"-I{folder / each}" for each in _SEARCHED), f"-idirafter{_HERE / 'fallback'}"]


def ldflags() -> list[str]:
    return [f"-L{install() / 'lib64'}", "-pthread"]


def real_toolkit() -> str | None:
    """The folder of a CANN installation that this shell is set up for, if there is one."""
    for variable in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"):
        if (folder := os.environ.get(variable)) and not Path(folder, STAND_IN_MARK).is_file():
            return folder
    return None


def settings(folder: Path) -> str:
    """For a POSIX shell. A folder of plugins that the user has chosen stays."""
    toolkit, chosen = real_toolkit(), os.environ.get("ASCEND_OPP_PATH")
    is_toolkits = (
        toolkit and chosen and Path(chosen).resolve().is_relative_to(Path(toolkit).resolve())
    )
    return ("unset ASCEND_OPP_PATH\n" if is_toolkits else "") + _script(folder)


def _script(folder: Path) -> str:
    home, modules = shlex.quote(str(folder)), shlex.quote(str(_HERE / "stand_ins"))
    return (
        f"export ASCEND_HOME_PATH={home}\n"
        f"export ASCEND_TOOLKIT_HOME={home}\n"
        'export ASCEND_OPP_PATH="${ASCEND_OPP_PATH:-$ASCEND_HOME_PATH/opp}"\n'
        f'case ":${{PYTHONPATH:-}}:" in :{modules}:*) ;;\n'
        f'  *) export PYTHONPATH={modules}"${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac\n'
    )


def install() -> Path:
    """One for each Python environment. Its name stays, as users install plugins into it."""
    digest = hashlib.sha256(os.fsencode(f"{sys.prefix}\0{_HERE}")).hexdigest()[:16]
    folder = cache_folder() / f"cann-{digest}"
    try:
        (folder / "opp" / "vendors").mkdir(parents=True, exist_ok=True)
        # Parallel builds all ask at once, so each file appears whole.
        with tempfile.TemporaryDirectory(dir=folder) as drafts:
            for name, content in dict(_files(folder)).items():
                data = content if isinstance(content, bytes) else os.fsencode(content)
                if not (path := folder / name).is_file() or path.read_bytes() != data:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    Path(drafts, "file").write_bytes(data)
                    Path(drafts, "file").replace(path)
    except OSError as error:
        raise AscendError(
            f"Cannot write the vendor's headers to {str(folder)!r}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that can be written."
        ) from None
    return folder


def _files(folder: Path) -> Iterator[tuple[str, str | bytes]]:
    for source in (_HERE / "include", _HERE / "dialect"):
        for path in sorted(source.rglob("*")):
            name = path.relative_to(source).as_posix()
            if path.is_file() and not (source.name == "include" and name.startswith("es_")):
                yield f"include/{name}", path.read_bytes()
    yield "include/es_graph_builder.h", eager_code.gathering(["ge/es_graph_builder.h"])
    for header, others in _FORWARDS.items():
        yield from ((f"include/{other}", eager_code.gathering([header])) for other in others)
    python = string(os.fsencode(sys.executable).decode(errors="replace"))
    yield STAND_IN_MARK, f"// {GENERATED}\n#pragma once\n\n#define TVM_ASCEND_PYTHON {python}\n"
    yield "include/ge/cmake/python.txt", sys.executable
    yield "set_env.sh", _script(folder)
    yield from ((f"lib64/lib{name}.a", b"!<arch>\n") for name in _LIBRARIES)
    yield from _operator_headers()


def _operator_headers() -> Iterator[tuple[str, str]]:
    forms = [form for _, (_, form) in sorted(cann_forms().items())]
    headers = dict(map(eager_code.cpp_header, forms))
    structure = eager_code.gathering(["tvm_ascend/es_structure.h"])
    headers |= {f"es_{name}.h": structure for name in (*_WRITTEN_BY_HAND, *COLLECTIVES)}
    yield from ((f"{_ES}/{name}", text) for name, text in headers.items())
    for package in ("all", "math", "nn"):
        yield f"{_ES}/es_{package}_ops.h", eager_code.gathering(headers)
    yield f"{_PROTO}/all_ops.h", op_classes.cann_header(forms)
    for family in _FAMILIES:
        yield f"{_PROTO}/{family}_ops.h", eager_code.gathering(["all_ops.h"])
