"""A user's ONNX file, and the changes that may be asked for at its inputs and outputs."""

import copy
import functools
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from op_strategies.base.errors import AscendError, suggestion
from relay_passes.onnx.originals import graphs_in
from relay_passes.onnx.schemas import element_type
from tvm_ascend.frontend import OnnxModel
from tvm_ascend.frontend.exported import Exported
from tvm_ascend.frontend.reading import MAX_PROTOBUF_BYTES, parse_model
from tvm_ascend.runtime.signature import refuse_unknown_names


class OnnxFile:
    """The changes are made in memory, so that ONNX Runtime can be given the same model."""

    def __init__(self, path: str | os.PathLike[str], exported: Exported | None = None) -> None:
        """`exported` is what has been made of a file that is not ONNX."""
        self.path = Path(path)  # any external data lies beside it
        self._limits = exported.limits if exported else {}
        weights: Mapping[int, memoryview]
        if exported is None:
            self.proto, weights = parse_model(self.path)
        else:
            self.proto, weights = copy.deepcopy(exported.proto), exported.weights
            if self.proto.ByteSize() + sum(map(len, weights.values())) >= MAX_PROTOBUF_BYTES:
                self._store_apart(weights)
                return
        for index, data in weights.items():
            self.proto.graph.initializer[index].raw_data = bytes(data)

    def _store_apart(self, weights: Mapping[int, memoryview]) -> None:
        folder = tempfile.mkdtemp(prefix="tvm-ascend-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, self.path.name)
        for index, data in weights.items():
            Path(folder, location := f"{index}.data").write_bytes(data)
            tensor = self.proto.graph.initializer[index]
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=location)

    @functools.cached_property
    def model(self) -> OnnxModel:
        return OnnxModel(Exported(self.proto, {}, self._limits), self.path)

    def set_shapes(self, shapes: Mapping[str, Sequence[int | None]]) -> None:
        """Give inputs other sizes than the file declares. None makes a dimension free."""
        graph = self._edited()
        weights = {tensor.name for tensor in graph.initializer}
        inputs = {value.name: value for value in graph.input if value.name not in weights}
        refuse_unknown_names(shapes, list(inputs))
        for name, shape in shapes.items():
            declared = inputs[name].type.tensor_type
            if declared.HasField("shape") and len(declared.shape.dim) != len(shape):
                raise AscendError(
                    f"Input {name!r} has {len(declared.shape.dim)} dimensions, not {len(shape)}."
                )
            declared.shape.SetInParent()
            dims = list(declared.shape.dim) or [declared.shape.dim.add() for _ in shape]
            for dim, size in zip(dims, shape, strict=True):
                if dim.dim_value > 0 and dim.dim_value != size:
                    self._forget_derived_shapes()
                if size is None:
                    dim.ClearField("dim_value")
                else:
                    dim.dim_value = size

    def set_outputs(self, places: Sequence[str]) -> None:
        """Each is "node:index" or a tensor's name. What they do not need is left out."""
        names = list(dict.fromkeys(map(self.tensor_at, places)))
        graph = self._edited()
        declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        outputs = [onnx.ValueInfoProto(name=name, type=declared.get(name)) for name in names]
        del graph.output[:]
        graph.output.extend(outputs)

    def set_output_dtypes(self, dtypes: Mapping[str, str]) -> None:
        """Cast outputs, which keep their names."""
        graph = self._edited()
        outputs = {value.name: value for value in graph.output}
        made = {name for node in graph.node for name in node.output}
        for name, dtype in dtypes.items():
            if name not in outputs:
                raise AscendError(f"{name!r} is no output. The outputs are {list(outputs)}.")
            code = element_type(dtype)
            if (declared := outputs[name].type.tensor_type).elem_type == code:
                continue
            if name not in made:
                raise AscendError(f"No node computes the output {name!r}, so its type is fixed.")
            inner = next(f for n in itertools.count() if (f := f"{name}/{n}") not in made)
            _rename(graph, name, inner)
            graph.node.append(
                onnx.helper.make_node("Cast", [inner], [name], f"{name}/Cast", to=code)
            )
            declared.elem_type = code

    def tensor_at(self, place: str) -> str:
        """The tensor that "node:index" or its own name stands for."""
        nodes = {
            node.name: node.outputs for node in (*self.model.graph.nodes, *self.model.graph.unused)
        }
        tensors = {name for outputs in nodes.values() for name in outputs if name}
        node, _, index = place.rpartition(":")
        is_numbered = index.isascii() and index.isdigit() and len(index) < 10
        if is_numbered and node in nodes and any(nodes[node][int(index) :][:1]):
            return nodes[node][int(index)]
        if place in tensors:
            return place
        places = [f"{name}:{n}" for name, outputs in nodes.items() for n in range(len(outputs))]
        hint = suggestion(place, [*places, *tensors])
        raise AscendError(f"{place!r} is neither NODE:INDEX nor a tensor of the model.{hint}")

    def _edited(self) -> onnx.GraphProto:
        vars(self).pop("model", None)
        return self.proto.graph

    def _forget_derived_shapes(self) -> None:
        for graph in graphs_in(self.proto.graph):
            for value in (*graph.value_info, *graph.output):
                if value.type.HasField("tensor_type"):
                    value.type.tensor_type.ClearField("shape")


def _rename(root: onnx.GraphProto, old: str, new: str) -> None:
    """Everywhere but among the outputs of `root`."""
    for graph in graphs_in(root):
        for names in (names for node in graph.node for names in (node.input, node.output)):
            names[:] = [new if name == old else name for name in names]
        for value in (*graph.value_info, *(() if graph is root else graph.output)):
            if value.name == old:
                value.name = new
