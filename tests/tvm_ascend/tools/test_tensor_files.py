import numpy as np
import onnx
import pytest

from op_strategies.base.errors import AscendError
from tvm_ascend.runtime.signature import Input
from tvm_ascend.tools.inputs.tensor_files import as_inputs, read_arrays

IDS, MASK = np.arange(6).reshape(2, 3), np.float32([[1, 0, 1]])
INPUTS = [Input("ids:0", "int64", ("batch", 3)), Input("mask", "float32", (1, 3))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for stem, array, name in (("ids", IDS, ""), ("mask", MASK, "mask")):
        array.tofile(f"{stem}.bin")
        np.save(stem, array)
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), f"{stem}.pb")
    np.savez("a=b,c.npz", **{"ids:0": IDS, "mask": MASK})
    (tmp_path / "cut.pb").write_bytes((tmp_path / "ids.pb").read_bytes()[:-5])


@pytest.mark.parametrize(
    "files",
    ["a=b,c.npz", "ids.bin,mask.bin", "mask.pb,ids.pb", "mask=mask.npy,ids:0=ids.bin"],
)
def test_every_kind_of_file_gives_the_same_inputs(files):
    found = as_inputs(read_arrays(files), INPUTS)
    np.testing.assert_array_equal(found["ids:0"], IDS, strict=True)
    np.testing.assert_array_equal(found["mask"], MASK, strict=True)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("mask.bin,ids.bin", r"has 12 bytes, and int64 \(batch, 3\) takes a multiple of 24"),
        ("ids.bin", "a file for each input"),
        ("mask.pb,mask=ids.npy", "given twice"),
        ("cut.pb", "not an ONNX TensorProto"),
        ("ids.bin,absent.bin", "'absent.bin': there is no such file"),
    ],
)
def test_files_that_do_not_fit_are_refused(files, message):
    with pytest.raises(AscendError, match=message):
        as_inputs(read_arrays(files), INPUTS)
