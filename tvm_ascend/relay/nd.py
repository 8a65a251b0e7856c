"""`tvm.nd`: the earlier names of TVM's tensors."""

from typing import Any

import tvm
from tvm.runtime import Tensor as NDArray
from tvm.runtime import cpu, cuda, empty, from_dlpack
from tvm.runtime import tensor as array

from tvm_ascend.tags import TARGET_KEY

__all__ = ["NDArray", "array", "cpu", "cuda", "device", "empty", "from_dlpack"]


def device(dev_type: Any, dev_id: int = 0) -> tvm.runtime.Device:
    """`dev_type` may also be a target, or its text. An Ascend target's tensors are on the CPU."""
    text = str(dev_type).lstrip()
    if text.startswith("{"):
        dev_type = tvm.target.Target(text).get_target_device_type()
    elif text.replace("/", " ").partition(" ")[0] in ("llvm", "c", TARGET_KEY):
        dev_type = "cpu"
    return tvm.runtime.device(dev_type, dev_id)
