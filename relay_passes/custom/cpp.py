"""Passes in C++."""

import warnings

from op_strategies.base.errors import AscendError
from op_strategies.plugin.library import Library
from relay_passes.custom.cann.cpp_session import CannSession
from relay_passes.custom.cpp_session import GraphSession
from relay_passes.custom.graph import Graph
from relay_passes.custom.stages import CustomPass, CustomPassContext, Stage, declare

# By CustomPassStage. With one stream, the stage of streams is just the last one.
_STAGES = (
    *(Stage.BEFORE_INFER_SHAPE, Stage.AFTER_INFER_SHAPE, Stage.AFTER_ORIGIN_GRAPH_OPTIMIZE),
    *(Stage.AFTER_BUILTIN_FUSION, Stage.AFTER_ORIGIN_GRAPH_OPTIMIZE, Stage.AFTER_INFER_SHAPE),
)


def declare_pass(library: Library, export: int, name: str, stage: int, is_cann: bool) -> None:
    if not name:
        raise AscendError("a custom pass needs a name.")
    if stage not in range(len(_STAGES)):
        raise AscendError(f"the stage of {name!r} is {stage}, which is no CustomPassStage.")
    declare(CustomPass(name, _STAGES[stage], _NativePass(library, export, is_cann), is_cann))


class _NativePass:
    def __init__(self, library: Library, export: int, is_cann: bool) -> None:
        self._library, self._export = library, export
        self._session = CannSession if is_cann else GraphSession
        self.__module__ = str(library.path.resolve())  # tells a rebuilt pass from a namesake

    def __call__(self, graph: Graph, context: CustomPassContext) -> int:
        session = self._session(context)
        status = self._library.run(self._export, session, session._handle(graph))
        plugin = f"the plugin {str(self._library.path)!r}"
        if status:
            said = f": {context.error_message}" if context.error_message else "."
            cause = f"{plugin} returned the status {status}{said}"
            context.set_error_message("\n".join([cause, *session._refused[:1]]))
            return status
        unmet = session._finish(graph)
        if doubt := next(iter(session._refused), None) or unmet:
            warnings.warn(f"In {context.pass_name!r} of {plugin}, {doubt}", stacklevel=1)
        return status

    def __repr__(self) -> str:
        return str(self._library.path)
