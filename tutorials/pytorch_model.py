"""One PyTorch model by each of the four ways in: python pytorch_model.py

It needs the extra [torch].
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
import tvm
from torch import nn
from tvm import relay
from tvm.contrib import graph_executor

import tvm_ascend
from tvm_ascend.torch_backend import profile


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, 16, 3, padding=1)
        self.norm = nn.BatchNorm2d(16)
        self.head = nn.Linear(16, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.head(self.norm(self.conv(image)).relu().mean((2, 3)))


torch.manual_seed(0)
module, image = Classifier().eval(), torch.randn(2, 3, 32, 32)


def report(title: str, found: np.ndarray, given: torch.Tensor) -> None:
    print(f"{title}: error {np.abs(found - module(given).detach().numpy()).max():.1e}")


# 1. A module with an example. Inputs have the names of its arguments, and kernels of its layers.
model = tvm_ascend.compile(module, example_inputs=(image,), precision="fp16")
report("module", model.run({"image": image})["output"], image)
for kernel in model.profile().kernels:
    print(f"  {kernel.unit:7} {', '.join(kernel.nodes)}")

# 2. A .pt2 file with a free batch, which every command takes too. Loading one may run its code.
batch = torch.export.Dim("batch", max=8)
program = torch.export.export(module, (image,), dynamic_shapes={"image": {0: batch}})
with tempfile.TemporaryDirectory() as folder:
    torch.export.save(program, path := Path(folder, "net.pt2"))
    model = tvm_ascend.compile(path, shapes={"image": ((1, 8), 3, 32, 32)}, precision="fp16")
five = torch.randn(5, 3, 32, 32)
report("file", model.run({"image": five})["output"], five)

# 3. torch.compile, which takes and returns tensors.
compiled = torch.compile(module, backend="ascend", options={"precision": "fp16"})
with torch.no_grad():
    report("torch.compile", compiled(image).numpy(), image)
    print(f"  estimated latency {profile(compiled, image).latency_us:.1f} us")

# 4. A trace, as Relay's scripts have it.
traced = torch.jit.trace(module, image)
mod, params = relay.frontend.from_pytorch(traced, [("input0", image.shape)])
lib = relay.build(mod, target="ascend", params=params)
runner = graph_executor.GraphModule(lib["default"](tvm.cpu()))
runner.run(input0=image.numpy())
report("Relay", runner.get_output(0).numpy(), image)
