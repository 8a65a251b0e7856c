"""The three kinds of pass, and how they are registered."""

import enum
import functools
import inspect
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

from op_strategies.base.errors import AscendError, warn
from op_strategies.platform.soc import DEFAULT_SOC, Soc, get_soc
from relay_passes import custom
from relay_passes.custom import Stage
from relay_passes.custom.cann import descs, fusion
from relay_passes.custom.cann.support import option
from relay_passes.custom.stages import CustomPass, declare

from ..error import refusing, stand_in
from ..graph import Graph, Node
from ..graph.graph import unwrapped
from .patterns import Inputs, MatchResult, Pattern, PatternMatcherConfig

_Pass = TypeVar("_Pass", bound=type["FusionBasePass"])
_NOT_CHANGED = 1343242304  # a status that is no failure
_SOC: ContextVar[Soc | None] = ContextVar("soc", default=None)


class PassStage(enum.StrEnum):
    BEFORE_INFER_SHAPE = "BeforeInferShape"
    AFTER_INFER_SHAPE = "AfterInferShape"
    AFTER_BUILTIN_FUSION_PASS = "AfterBuiltinFusionPass"
    AFTER_ORIGIN_GRAPH_OPTIMIZE = "AfterOriginGraphOptimize"


@stand_in
class PassContext:
    def __init__(self, context: custom.CustomPassContext) -> None:
        self._context, self._name = context, context.pass_name

    def get_pass_name(self) -> str:
        return self._name

    def set_pass_name(self, name: str) -> None:
        self._name = name

    def get_error_message(self) -> str:
        return self._context.error_message

    def set_error_message(self, message: str) -> None:
        self._context.set_error_message(message)

    def get_option_value(self, key: str) -> str:
        if (value := option(key)) is None:
            raise AscendError(f"The option {key!r} is not set.")
        return value


class FusionBasePass:
    def run(self, graph: Graph, context: PassContext) -> bool | int | None:
        """It is called for the model's graph, and then for each subgraph."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `run`.")


class _Rewriting(FusionBasePass):
    """Each of its two methods may take `context` as a last argument."""

    def meet_requirements(self, place: Any, /) -> bool:
        return True

    def replacement(self, place: Any, /) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a method `replacement`.")

    def _rewrite(self, place: Any, shown: Any, root: custom.Node, context: PassContext) -> None:
        if not _called(self.meet_requirements, shown, context):
            return context._context.decline(root, "meet_requirements returned False")
        names = list(inspect.signature(self.replacement).parameters)
        if names[:1] == ["inputs"]:
            inputs = Inputs(f"{type(self).__name__}_replacement")
            more = [context] if names[1:] == ["context"] else [shown, context][: len(names) - 1]
            replacement = inputs._graph(self.replacement(inputs, *more))
        else:
            replacement = _called(self.replacement, shown, context)
        fusion.replace(place, unwrapped(replacement))


def _called(method: Callable[..., Any], *arguments: Any) -> Any:
    return method(*arguments[: len(inspect.signature(method).parameters)])


class PatternFusionPass(_Rewriting):
    """It has methods that are marked `@pattern`, or else a method `patterns`."""

    matcher_config: PatternMatcherConfig | None = None

    def __init__(self, matcher_config: PatternMatcherConfig | None = None) -> None:
        self.matcher_config = matcher_config

    def patterns(self) -> Iterable[Pattern | Graph]:
        members = {k: v for cls in reversed(type(self).__mro__) for k, v in vars(cls).items()}
        marked = {name: each for name, each in members.items() if hasattr(each, "_is_pattern")}
        if not marked:
            raise NotImplementedError(f"{type(self).__name__} has no pattern.")
        for name, method in marked.items():
            inputs = Inputs(f"{type(self).__name__}_{name}_pattern")
            yield inputs._pattern(method(self, inputs))

    def run(self, graph: Graph, context: PassContext) -> None:
        config = self.matcher_config or PatternMatcherConfig()
        options = {"values": config._values, "attrs": config._attrs}
        for given in list(self.patterns()):
            own = given if isinstance(given, Pattern) else Pattern(given)
            for match in fusion.matches(graph._graph, own._graph, context._context, **options):
                self._rewrite(match, MatchResult(own, match), match.root, context)


class DecomposePass(_Rewriting):
    op_types: list[str] | None = None

    def run(self, graph: Graph, context: PassContext) -> None:
        if not self.op_types:
            raise AscendError("A DecomposePass needs op_types: see register_decompose_pass.")
        for node in fusion.nodes_of_types(graph._graph, self.op_types, context._context):
            self._rewrite(node, Node(node), node, context)


def current_soc() -> Soc:
    return _SOC.get() or get_soc(DEFAULT_SOC)


def _run(cls: type[FusionBasePass], graph: custom.Graph, context: custom.CustomPassContext) -> int:
    instance, token = cls(), _SOC.set(context._soc)
    try:
        for each in (graph, *graph.subgraphs):
            status = instance.run(Graph._of(each), PassContext(context))
            if status is False or (status is not True and status not in (None, 0, _NOT_CHANGED)):
                return -1 if status is False else status
    finally:
        _SOC.reset(token)
    if doubt := descs.settle(graph):
        warn(f"In {context.pass_name!r}, {doubt}")
    return 0


@refusing
def register_fusion_pass(
    *, name: str, stage: PassStage, kind: str | None = None
) -> Callable[[_Pass], _Pass]:
    if not isinstance(name, str) or not name or not isinstance(stage, PassStage):
        raise AscendError("A pass needs a name, and a PassStage as its stage.")

    def decorate(cls: _Pass) -> _Pass:
        if not (isinstance(cls, type) and issubclass(cls, FusionBasePass)):
            raise TypeError(f"The pass {name!r} has to be a subclass of FusionBasePass.")
        # Errors name the file that has the class's methods.
        own = next(filter(inspect.isfunction, vars(cls).values()), cls.run)
        run = functools.update_wrapper(functools.partial(_run, cls), own)
        declare(CustomPass(name, Stage[stage.name.removesuffix("_PASS")], run, is_cann=True))
        return cls

    return decorate


def register_decompose_pass(
    *, name: str, stage: PassStage, op_types: Iterable[str]
) -> Callable[[_Pass], _Pass]:
    def decorate(cls: _Pass) -> _Pass:
        cls.op_types = [op_types] if isinstance(op_types, str) else list(op_types)  # type: ignore[attr-defined]
        return register_fusion_pass(name=name, stage=stage)(cls)

    return decorate
