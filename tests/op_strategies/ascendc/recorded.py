"""Runs the kernels of `kernels/`. A file is compiled once, and the tiling key picks a function."""

import re
from pathlib import Path

import numpy as np

from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.platform.soc import get_soc
from op_strategies.plugin.project.ascendc.launch import Launch, Source, Tensor
from op_strategies.plugin.project.ascendc.recording import record
from op_strategies.prototype import TensorDesc
from tvm_ascend.codegen.image import encode
from tvm_ascend.codegen.verify import verify
from tvm_ascend.runtime.simulator import run_kernel
from tvm_ascend.runtime.timing import check_kernel

_ENTRY = """\
#include <tuple>

#include "{file}"

template <class... Parameters>
static void Call(void (*kernel)(Parameters...), uint8_t** a) {{
  std::tuple<Parameters...> arguments{{reinterpret_cast<Parameters>(*a++)...}};
  std::apply(kernel, arguments);
}}

void tvm_ascend::kernel::Run(uint8_t** a) {{
  switch (TilingKey()) {{ {cases} }}
}}
"""


class Kernels:
    """A kernel takes its inputs, its outputs, the workspace, and `numbers` as int32 values."""

    def __init__(self, name):
        self.path = Path(__file__).with_name("kernels") / name
        self.text = self.path.read_text(encoding="utf-8")
        self.names = re.findall(r"^__global__ .*?void (\w+)\(", self.text, re.MULTILINE)
        cases = (f"case {n}: return ::Call(::{name}, a);" for n, name in enumerate(self.names))
        entry = _ENTRY.format(file=name, cases=" ".join(cases))
        self.source = Source(entry, (self.path.parent,))

    def line_of(self, mark):
        """The file and line that end with the comment `mark`, as in "faults.cpp:12"."""
        lines = enumerate(self.text.splitlines(), 1)
        (number,) = (number for number, line in lines if line.endswith(f"// {mark}"))
        return f"{self.path.name}:{number}"

    def record(self, name, inputs, outputs, numbers=(), *, blocks=1, soc="910b2", fill=b"", **more):
        """`inputs` are arrays, and `outputs` are pairs of a shape and a dtype."""
        tensors = len(inputs) + len(outputs)
        launch = Launch(
            name,
            get_soc(soc),
            blocks,
            tuple(Tensor(f"x{n}", TensorDesc(x.shape, x.dtype.name)) for n, x in enumerate(inputs)),
            tuple(Tensor(f"y{n}", TensorDesc(*y), fill) for n, y in enumerate(outputs)),
            (*range(tensors + 1), np.int32(numbers).tobytes()),
            tiling_key=self.names.index(name),
            **more,
        )
        verify(kernel := record(self.source, launch))
        check_kernel(encode(kernel), launch.soc, budget=0)
        return kernel

    def run(self, name, inputs, outputs, numbers=(), **options):
        kernel = self.record(name, inputs, outputs, numbers, **options)
        results = [np.empty(shape, numpy_dtype(dtype)) for shape, dtype in outputs]
        arrays = [*map(np.ascontiguousarray, inputs), *results]
        run_kernel(encode(kernel), kernel.soc, arrays)
        return results[0] if len(results) == 1 else results
