"""A model after the graph passes, as ONNX for the vendor's compiler.

ATC finds an operator by its domain, the file's opset and its type, and fuses by pattern. So the
file keeps its opset, and a node that the importer would take apart is carried through the passes
as an opaque call. Where that turns out to lose a custom pass's edit, or a node has no form in the
opset, the choice for that node is reversed and the passes run again.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
import tvm

from op_strategies.base.errors import AscendError, InternalError, internal_error, owning_faults
from relay_passes import Graph, Node
from relay_passes.custom.plugins import active_passes
from relay_passes.custom.stages import Edit, noting_edits
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import enclosing_nodes
from relay_passes.ir.passes import sequence
from relay_passes.onnx.export import draft_model, no_form
from relay_passes.onnx.originals import nodes_in
from relay_passes.report import PassReport, kept_fp32, publish, recording
from tvm_ascend.emit.onnx.output import HeldModel
from tvm_ascend.frontend.graph import read_opsets
from tvm_ascend.frontend.keeping import Keeping, KeepingWalk, Protos, Types, TypeSurvey, is_vendors
from tvm_ascend.frontend.onnx_file import OnnxFile
from tvm_ascend.frontend.walk import NEWEST_OPSET, OLDEST_OPSET, walking_with
from tvm_ascend.options import Options
from tvm_ascend.stages import passes_before

ATC_OPSET = 18  # the newest for which CANN's ONNX plugins register an operator as common as Conv
_Load = Callable[[], tvm.IRModule]
_Lacking = Mapping[Node, str]  # the nodes that an opset cannot express, and why


@dataclass(frozen=True)
class Exported:
    opset: int
    needs: str  # why the opset is above the usual one for this model; else empty
    data: Path | None  # the file of external data


def write_onnx(
    load: _Load, file: OnnxFile | None, options: Options, path: Path, *, checks_passes: bool = False
) -> Exported:
    """`load` imports the model, which is `file` unless it comes from no ONNX file."""
    with owning_faults("Writing ONNX"):
        export = _Export(load, file, options, checks_passes)
        held = export.model()
        return Exported(export.opset, export.needs, held.save(path))


@dataclass(frozen=True)
class _Run:
    graph: Graph
    keeping: Keeping
    reports: Sequence[PassReport]


class _Export:
    def __init__(
        self, load: _Load, file: OnnxFile | None, options: Options, checks_passes: bool
    ) -> None:
        self._load, self._file, self._options = load, file, options
        self._protos = Protos(file.model, file.proto) if file else Protos()
        self.opset, self.needs = _usual_opset(file, self._protos), ""
        self._types: Types = {}
        with walking_with(functools.partial(TypeSurvey, types=self._types)):
            mod = load()
        # What the custom passes do to the model as it is simulated, they have to do to the file.
        self._edits: list[Edit] = []
        self._held: set[str] = set()  # in float32, for reasons that a kept node would hide
        self._imported = _nodes_of(mod)
        if active_passes() or checks_passes or options.precision == "fp16":
            with noting_edits() as self._edits, recording(alone=True) as reports:
                _passes(mod, options)
            self._held = kept_fp32(reports).keys() - enclosing_nodes(mod)
        self._opened: set[str] = set()  # the nodes that a custom pass has to see converted
        if active_passes():  # subgraphs that we cannot simulate, they would else never see
            nested = (node.name for node in self._protos.nodes if node.subgraphs)
            self._opened.update(name for name in nested if name not in self._types)
        self._reversed: dict[str, bool] = {}

    def model(self) -> HeldModel:
        failures: list[tuple[_Run, _Lacking]] = []
        while True:
            run = self._faithful_run()
            held, lacking = self._written(run, self.opset)
            if not lacking:
                for report in run.reports:
                    publish(report)
                return held
            failures.append((run, lacking))
            if names := self._unsettled(lacking):
                self._reversed.update({name: name not in run.keeping.kept for name in names})
            else:
                self.opset, self.needs = self._next_opset(failures)
                self._reversed, failures = {}, []

    def _unsettled(self, nodes: Iterable[Node]) -> set[str]:
        """The user's nodes among these that may yet be written the other way."""
        names = {name for node in nodes for name in node.source_nodes}
        return names - self._opened - self._reversed.keys()

    def _passed(self, mod: tvm.IRModule) -> tvm.IRModule:
        present = _nodes_of(mod)
        hidden = self._imported - present  # inside kept nodes
        keep = frozenset((self._options.keep_fp32 - hidden) | (self._held & present))
        return _passes(mod, dataclasses.replace(self._options, keep_fp32=keep))

    def _faithful_run(self) -> _Run:
        """The passes, with no more nodes converted than the custom ones need to do their work."""
        while True:
            choices = self._reversed | dict.fromkeys(self._opened, False)
            narrows = self._options.precision == "fp16"
            keeping = Keeping(self._protos, self._types, self.opset, narrows, choices)
            try:
                with (
                    walking_with(functools.partial(KeepingWalk, keeping=keeping)),
                    noting_edits() as edits,
                    recording(alone=True) as reports,
                ):
                    mod = self._passed(self._load())
            except AscendError as error:
                # A pass may look for a node that lies inside a kept one.
                touched = keeping.kept & {edit.node for edit in self._edits}
                more = touched - self._opened or keeping.kept - self._opened
                if isinstance(error, InternalError) or not (more and active_passes()):
                    raise
                self._opened |= more
                continue
            done = {(edit.pass_name, edit.node) for edit in edits}
            inside = [edit for edit in self._edits if edit.node in keeping.kept]
            lost = [edit for edit in inside if (edit.pass_name, edit.node) not in done]
            if more := {e.node for e in inside if e.is_inside or e in lost} - self._opened:
                self._opened |= more
            elif lost:
                raise AscendError(
                    f"The custom pass {lost[0].pass_name!r} changes steps of node "
                    f"{lost[0].node!r} that have no form in ONNX."
                )
            else:
                return _Run(Graph.from_module(mod), keeping, reports)

    def _written(self, run: _Run, opset: int) -> tuple[HeldModel, _Lacking]:
        draft = draft_model(run.graph, opset, run.keeping.originals, self._protos.weight_names)
        if self._file is not None:
            _carry_over(self._file.proto, draft.model)
            if self._protos.unreadable:  # of element types that came with later IR versions
                draft.model.ir_version = max(draft.model.ir_version, self._file.proto.ir_version)
        held = HeldModel(draft.model, draft.weights, self._file.path if self._file else None)
        if draft.lacking or (complaint := held.complaint(draft.converted)) is None:
            return held, draft.lacking
        named = [name for name in draft.makers if f"node name: {name})" in complaint]
        # ONNX's own definition of an operator may be faulty in this opset, and ours not.
        kept = [draft.makers[name] for name in named if name not in draft.converted]
        if self._unsettled(kept):
            return held, dict.fromkeys(kept, complaint)
        self._refuse_invalid_source()
        if named and "unsupported type" in complaint:
            return held, {draft.makers[named[0]]: f"opset {opset} does not take its element types"}
        raise internal_error("The ONNX checker refuses the file", ValueError(complaint))

    def _refuse_invalid_source(self) -> None:
        if self._file is not None:
            source = onnx.ModelProto()
            source.CopyFrom(self._file.proto)
            if complaint := HeldModel(source, {}, self._file.path).complaint():
                raise AscendError(f"The model is not valid ONNX: {complaint}")

    def _next_opset(self, failures: Sequence[tuple[_Run, _Lacking]]) -> tuple[int, str]:
        """The first that has what one of the runs lacked, and what that is."""
        for opset in range(self.opset + 1, NEWEST_OPSET + 1):
            for run, lacking in failures[-2:]:
                if lacking.keys().isdisjoint(self._written(run, opset)[1]):
                    return opset, next(f"{node}: {reason}" for node, reason in lacking.items())
        node, reason = next(iter(failures[-1][1].items()))
        passes = (e.pass_name for e in self._edits if e.node in self._opened & {*node.source_nodes})
        blame = next((f" The custom pass {name!r} changes it." for name in passes), "")
        raise AscendError(no_form(node, reason) + blame)


def _passes(mod: tvm.IRModule, options: Options) -> tvm.IRModule:
    return sequence(passes_before("RefuseUnknownNodes", options))(mod)


def _nodes_of(mod: tvm.IRModule) -> set[str]:
    return {node for term in ModuleGraph(mod).terms() for node in term.nodes}


def _usual_opset(file: OnnxFile | None, protos: Protos) -> int:
    """A vendor's operator is registered for some opsets only, so it holds the file to its own."""
    if file is None:
        return ATC_OPSET
    opset = max(read_opsets(file.proto.opset_import).get("", ATC_OPSET), OLDEST_OPSET)
    return opset if any(map(is_vendors, protos.nodes)) else min(opset, ATC_OPSET)


def _carry_over(source: onnx.ModelProto, model: onnx.ModelProto) -> None:
    """What only the user's file knows: some outputs' types, and the functions still called."""
    outputs = {value.name: value for value in source.graph.output}
    for value in model.graph.output:
        declared = outputs.get(value.name, value)
        ours, theirs = (each.type.tensor_type.shape.dim for each in (value, declared))
        if not value.HasField("type") and declared.HasField("type"):
            value.type.CopyFrom(declared.type)
        elif len(ours) == len(theirs):
            for size, given in zip(ours, theirs, strict=True):
                if not size.WhichOneof("value"):
                    size.CopyFrom(given)
    model.metadata_props.extend(source.metadata_props)
    functions = {(f.domain, f.name, f.overload): f for f in source.functions}
    domains = {entry.domain for entry in model.opset_import}
    pending = nodes_in(model.graph)
    while pending:
        node = pending.pop()
        if function := functions.pop((node.domain, node.op_type, node.overload), None):
            model.functions.append(function)
            pending += nodes_in(function)
            model.opset_import.extend(e for e in function.opset_import if e.domain not in domains)
            domains.update(entry.domain for entry in function.opset_import)
    # Weights are no inputs from IR version 4 on, and functions came with 8.
    model.ir_version = max(model.ir_version, 8 if model.functions else 4)
