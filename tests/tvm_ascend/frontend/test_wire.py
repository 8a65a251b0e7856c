import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from tvm_ascend import AscendError, compile
from tvm_ascend.frontend.wire import parse_without_weights

W = np.arange(8192, dtype="float32")


def adding(*others, weight=None):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, W.shape) for name in "xy")
    weights = [*others, weight or numpy_helper.from_array(W, "w")]
    node = helper.make_node("Add", ["x", "w"], ["y"])
    return helper.make_model(helper.make_graph([node], "net", [x], [y], weights))


SMALL = numpy_helper.from_array(W[:3], "small")
PACKED = TensorProto(name="packed", dims=[16384], data_type=TensorProto.INT4, raw_data=bytes(8192))
DATA = adding(SMALL, PACKED).SerializeToString()


def restored(data):
    model, weights = parse_without_weights(memoryview(data))
    for index, raw in weights.items():
        model.graph.initializer[index].raw_data = bytes(raw)
    return model


def test_a_large_weight_stays_in_the_files_bytes():
    model, weights = parse_without_weights(memoryview(DATA))
    assert list(weights) == [2] and weights[2].obj is DATA and weights[2] == W.tobytes()
    assert not model.graph.initializer[2].raw_data


@pytest.mark.parametrize("data", [DATA, DATA * 2], ids=["one", "joined"])
def test_the_parts_make_what_protobuf_reads(data):
    assert restored(data) == onnx.ModelProto.FromString(data)


@given(
    st.integers(0, 120) | st.integers(8250, 8350) | st.integers(len(DATA) - 80, len(DATA)),
    st.binary(max_size=3),
    st.integers(0, 3) | st.just(len(DATA)),
)
def test_a_damaged_file_is_read_or_refused_as_protobuf_does(at, added, removed):
    data = DATA[:at] + added + DATA[at + removed :]
    try:
        expected = onnx.ModelProto.FromString(data)
    except DecodeError:
        with pytest.raises(DecodeError):
            restored(data)
    else:
        assert restored(data).SerializeToString() == expected.SerializeToString()


def test_a_model_does_not_depend_on_its_file_once_it_is_read(tmp_path):
    free = adding()
    free.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    onnx.save(free, path := tmp_path / "net.onnx")
    model = compile(path)
    path.write_bytes(b"")
    np.testing.assert_array_equal(model.run({"x": W})["y"], 2 * W)


@pytest.mark.parametrize("nbytes", [W.nbytes - 4, W.nbytes + 1, W.nbytes + 4])
def test_a_large_weight_of_the_wrong_length_is_refused(tmp_path, nbytes):
    weight = TensorProto(name="w", dims=W.shape, data_type=1, raw_data=bytes(nbytes))
    onnx.save(adding(weight=weight), tmp_path / "net.onnx")
    with pytest.raises(AscendError, match="data of tensor 'w' is damaged"):
        compile(tmp_path / "net.onnx")
