"""The signatures by which built-in operators are declared."""

from tvm import relax

from op_strategies import Attr, Port
from op_strategies.prototype.schema import schema, stock


def test_a_port_follows_the_first_with_its_letter():
    made = schema("Mix(a: T, at, b?: T, c: U) -> ys...: T, n: V", ["float16"], ["int8"])
    assert made.type == "Mix"
    assert made.inputs == [
        Port("a", ["float16"]),
        Port("at"),
        Port("b", param_type="optional", follow="a"),
        Port("c", ["int8"]),
    ]
    assert made.outputs == [Port("ys", param_type="dynamic", follow="a"), Port("n")]


def test_an_attribute_is_given_by_its_default_or_its_type():
    attrs = {"n": 0, "on": False, "at": (1, 2), "name": str, "scales": list[float] | None}
    assert schema("Mix(x) -> y", **attrs).attrs == [
        Attr("n", "int", 0),
        Attr("on", "bool", False),
        Attr("at", "list_int", (1, 2)),
        Attr("name", "string", required=True),
        Attr("scales", "list_float"),
    ]


def test_a_stock_binding_renames_attributes_both_ways():
    binding = stock("squeeze", axes="axis")
    call = binding.make(relax.Var("x"), axes=(0, 2))
    assert call.op.name == binding.names == "relax.squeeze"
    assert list(call.attrs.axis) == list(binding.read(call)["axes"]) == [0, 2]
