import subprocess

import pytest

from tests.tvm_ascend.cann.compiler import build

PROGRAM = r"""
#include <iostream>
#include <unordered_set>
#include "graph/operator_reg.h"
namespace ge {
REG_OP(Join)
    .INPUT(x, TensorType::ALL())
    .DYNAMIC_INPUT(more, TensorType::ALL())
    .DYNAMIC_OUTPUT(y, TensorType::ALL())
    .ATTR(axis, Int, 3)
    .ATTR(pads, ListInt, {1, 2})
    .REQUIRED_ATTR(mode, String)
    .OP_END_FACTORY_REG(Join)
}
using namespace ge;

int main() {
  Operator source("source", "Data");
  auto join = op::Join("join").create_dynamic_input_more(2).set_attr_mode("all");
  join.set_input_x(source, "early").set_input_x(source, 0).set_dynamic_input_more(1, source, "z");
  join.create_dynamic_output_y(2).update_dynamic_output_desc_y(1, TensorDesc(Shape({4})));
  join.UpdateOutputDesc("y1", TensorDesc(Shape({5}), FORMAT_FRACTAL_NZ));
  for (const Operator::Link& link : join.Links()) {
    std::cout << link.port << link.dynamic_index << link.output
              << (link.source.Identity() == source.Identity()) << ' ';
  }
  const TensorDesc y = join.Descriptions().at(0).desc;
  std::cout << join.Descriptions().size() << y.GetShape().GetDim(0) << GetFormatName(y.GetFormat())
            << y.GetFormat() << ' ' << join.GetInputsSize() << join.get_attr_pads().at(1)
            << join.get_attr_mode() << std::unordered_set<AscendString>{"a", "b", "a"}.size();
  op::Join copy = join;
  copy.set_attr_axis(7);
  std::cout << ' ' << join.get_attr_axis();
}
"""


@pytest.mark.parametrize(("is_cann", "axis"), [(False, 3), (True, 7)])
def test_an_operator_keeps_its_links_and_only_the_vendors_copies_share(tmp_path, is_cann, axis):
    if is_cann:
        (tmp_path / "tvm_ascend").mkdir()
        (tmp_path / "tvm_ascend" / "cann.h").write_text("")
    program = build(tmp_path / "operator.cc", PROGRAM, f"-I{tmp_path}")
    printed = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    assert printed == f"x-11 more1z1 15FRACTAL_NZ29 32all2 {axis}"
