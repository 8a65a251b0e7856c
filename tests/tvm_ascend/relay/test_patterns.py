import numpy as np
import pytest
import tvm
from tvm import relay
from tvm.ir import assert_structural_equal
from tvm.relay import nn
from tvm.relay.dataflow_pattern import (
    DFPattern,
    DFPatternCallback,
    FunctionPattern,
    dominates,
    has_attr,
    has_dtype,
    is_constant,
    is_expr,
    is_let,
    is_op,
    is_tuple,
    is_tuple_get_item,
    is_var,
    rewrite,
    wildcard,
)
from tvm.relay.op import OpPattern
from tvm.relay.testing import run_infer_type
from tvm.relay.transform import MergeComposite

import tvm_ascend
from op_strategies.base.errors import AscendError
from tests import small_models
from tests.manual import listings
from tests.tvm_ascend.relay.programs import function_of, normal, run
from tvm_ascend.runtime.regions import launch_count

x, y, z = (relay.var(name, shape=(4, 4)) for name in "xyz")
A, B, C = is_var("x"), is_var("y"), is_var("z")
DENSE = is_op("nn.dense")(wildcard(), wildcard())
UNARY = has_attr({"TOpPattern": OpPattern.ELEMWISE})(wildcard())
DIAMOND = dominates(DENSE, UNARY, wildcard() + wildcard())
DEPTH = 12_000  # more than Python's limit of recursion


class Rule(DFPatternCallback):
    def __init__(self, pattern, callback, **options):
        super().__init__(**options)
        self.pattern, self.callback = pattern, callback


def repeated(step, value, count=DEPTH):
    for _ in range(count):
        value = step(value)
    return value


def diamond(data, weight):
    product = nn.dense(data, weight)
    return relay.tanh(nn.relu(product)) + relay.exp(product)


def called(build, origin, *args):
    params = [relay.var("p") for _ in args]
    function = relay.Function(params, build(*params))
    return function.with_attr("PartitionedFromPattern", origin)(*args)


def composites(mod):
    found = []
    relay.analysis.post_order_visit(mod["main"], found.append)
    functions = [each for each in found[:-1] if isinstance(each, relay.Function)]
    return [(each.attrs["Composite"], len(each.params)) for each in functions]


@pytest.mark.parametrize(
    ("pattern", "matches", "others"),
    [
        (A + B, [x + y, y + x], [x - y, x + z]),
        (A - B, [x - y], [y - x]),
        (A * B / C, [x * y / z, x * (y / z), (x / z) * y], [x / y * z, z / (x * y)]),
        (A / B * C, [z * (x / y), x * z / y], [x * y / z]),
        ((w := wildcard()) * w, [x * x], [x * y, nn.relu(x) * nn.relu(x)]),
        (A + is_expr(relay.const(2.0)), [x + relay.const(2.0)], [x + relay.const(3.0)]),
        (UNARY, [relay.exp(x), x.astype("int8")], [nn.softmax(x), relay.transpose(x)]),
        (
            has_attr({"alpha": 0.1}),
            [nn.leaky_relu(x, 0.1), nn.leaky_relu(x, np.float32(0.1))],
            [nn.leaky_relu(x, 0.10001), nn.relu(x), x],
        ),
        (has_attr({"axis": None}), [relay.sum(x)], [relay.sum(x, 0), relay.exp(x)]),
        (
            has_attr({"Composite": "f"})(None),
            [relay.Function([x], x).with_attr("Composite", "f")(y)],
            [relay.Function([x], x)(y), relay.exp(y)],
        ),
        (FunctionPattern([A], A + A), [relay.Function([x], x + x)], [relay.Function([x], x * x)]),
        (has_dtype("bool"), [x < y], [x + y, relay.Tuple([x < y]), relay.op.get("less")]),
        (is_tuple_get_item(wildcard(), 1), [relay.split(x, 2)[1]], [relay.split(x, 2)[0]]),
        (
            DIAMOND,
            [diamond(x, y), (d := nn.dense(x, y)) + nn.relu(d)],
            [d + nn.softmax(d), d + nn.dense(x, y), d + nn.relu(x), x + y],
        ),
    ],
)
def test_a_pattern_matches_what_it_describes(pattern, matches, others):
    assert all(map(pattern.match, matches))
    assert not any(map(pattern.match, others))


def test_parameters_come_in_the_patterns_order_and_each_once():
    whole = (is_op("exp")(wildcard()) + wildcard() * wildcard()).partition(y * x + relay.exp(x))
    expected = called(lambda a, b: b * a + relay.exp(a), "multiply_exp_add_", x, y)
    assert_structural_equal(whole, expected)
    assert [param.name_hint for param in whole.op.params] == ["FunctionVar_0_0", "FunctionVar_0_1"]


def test_a_partitioned_function_knows_the_types_of_its_values():
    function = DENSE.partition(run_infer_type(nn.dense(x, relay.const(normal(3, 4))))).op
    shapes = [each.checked_type.concrete_shape for each in (*function.params, function.body)]
    assert shapes == [(4, 4), (3, 4), (4, 3)]


def test_a_constant_is_embedded_unless_a_wildcard_has_matched_it():
    two = relay.const(2.0)
    embedded, passed = ((A * each).partition(x * two) for each in (is_constant(), wildcard()))
    assert_structural_equal(embedded, called(lambda a: a * two, "multiply_", x))
    assert_structural_equal(passed, called(lambda a, b: a * b, "multiply_", x, two))


def test_the_fields_of_any_tuple_become_parameters():
    whole = is_op("concatenate")(is_tuple(None)).partition(relay.concatenate([x, y, x], 0))
    joined = called(lambda a, b: relay.concatenate([a, b, a], 0), "Tuple_concatenate_", x, y)
    assert_structural_equal(whole, joined)


def test_of_overlapping_matches_the_last_is_taken():
    twice = is_op("exp")(is_op("exp")(wildcard()))
    expected = called(lambda a: relay.exp(relay.exp(a)), "exp_exp_", relay.exp(x))
    assert_structural_equal(twice.partition(repeated(relay.exp, x, 3)), expected)


def test_an_inner_value_may_have_another_reader_only_if_that_returns_to_the_match():
    pattern, product = DENSE * wildcard(), nn.dense(x, y)
    assert pattern.partition(escaping := product * z + product) is escaping
    expected = called(lambda a, b, c: nn.dense(a, b) * c, "nn.dense_multiply_", x, y, -product)
    assert_structural_equal(pattern.partition(product * -product), expected)


def test_a_dominator_takes_its_whole_diamond_unless_the_parent_is_read_elsewhere():
    expected = called(diamond, "nn.dense_nn.relu_tanh_exp_add_", -x, y)
    assert_structural_equal(DIAMOND.partition(diamond(-x, y)), expected)
    whole = diamond(x, y)
    assert DIAMOND.partition(both := relay.Tuple([whole, whole.args[1].args[0]])) is both


def test_a_variable_beside_a_dominators_path_becomes_a_parameter():
    whole = is_op("exp")(wildcard()).dominates(DENSE).partition(relay.exp(nn.dense(x, y) * z))
    assert whole.args == [x, y, z]
    assert not relay.analysis.free_vars(whole.op)


def test_a_let_is_not_parted_from_the_readers_of_its_variable():
    v, let = is_var("z"), relay.Let(z, x, z + z)
    assert is_let(v, wildcard(), wildcard()).partition(let) is let
    assert is_let(v, wildcard(), v + v).partition(let).args == [x]


def test_a_callback_sees_the_match_as_it_was_and_its_inputs_rewritten():
    operand, seen = wildcard(), []

    def record(pre, post, node_map):
        seen.append([pre.args[0], post.args[0], node_map[operand][0]])
        return relay.tanh(post.args[0])

    result = rewrite(Rule(is_op("exp")(operand), record), relay.exp(inner := relay.exp(x)))
    assert seen == [[x, x, x], [inner, result.args[0], result.args[0]]]


def test_a_rewrite_that_never_ends_is_refused_unless_it_is_to_be_done_once():
    rule = Rule(is_op("exp")(A), lambda pre, post, node_map: -post, rewrite_once=True)
    assert_structural_equal(rule.rewrite(relay.exp(x)), -relay.exp(x))
    rule.rewrite_once = False
    with pytest.raises(AscendError, match="after 100 rounds"):
        rule.rewrite(relay.exp(x))


def test_a_function_with_new_parameters_is_no_change():
    def renamed(pre, post, node_map):
        return relay.Function([p := relay.var("p", shape=(4, 4))], relay.exp(p))

    function = relay.Function([x], relay.exp(x))
    result = rewrite(Rule(FunctionPattern(None, wildcard()), renamed), function)
    assert_structural_equal(result, function)


def test_required_types_reach_weights_and_calls_of_global_functions():
    mod, seen = tvm.IRModule({"half": relay.Function([x], relay.split(x, 2)[0])}), []

    def record(pre, post, node_map):
        seen.extend(each.checked_type.concrete_shape for each in (*pre.args, pre))
        return post

    product = nn.dense(relay.GlobalVar("half")(y), relay.var("w"), units=3)
    rewrite(Rule(DENSE, record, require_type=True), product, mod)
    assert seen == [(2, 4), (3, 4), (2, 3)]


def test_a_pattern_can_recur_along_a_deep_program_with_shared_values():
    more = wildcard()
    sums = more + more
    more.redirect_to(sums | A)
    assert sums.match(repeated(lambda value: value + value, x))
    assert not sums.match(repeated(lambda value: value + value, y))


def test_a_pattern_that_is_its_own_first_choice_ends():
    again = wildcard()
    again.redirect_to(again | A)
    assert again.match(x) and not again.match(y)


def test_a_dominators_path_may_be_long():
    pattern = UNARY.dominates(DENSE, UNARY)
    assert pattern.partition(repeated(nn.relu, nn.dense(x, y))).args == [x, y]
    assert pattern.partition(without := repeated(nn.relu, x)) is without


def test_a_pattern_prints_a_repeated_part_by_its_number():
    assert str(is_op("exp")(A) + A).splitlines() == [
        "Main pattern:",
        "(id 0): CallPatternNode(Op(add), [(id 2): CallPatternNode(Op(exp), [VarPattern(x)]), "
        "(invoke pattern id 4)])",
        "Auxiliary patterns:",
        "VarPattern(x)",
    ]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: is_op("exp")(x), "must be a pattern, not Var"),
        (lambda: is_op("nn.rellu"), "nn.rellu"),
        (lambda: rewrite(DFPatternCallback(), x), "pattern of DFPatternCallback must be"),
        (lambda: MergeComposite([("a", A), (A, "b")]), "Row 1 of the pattern table"),
        (lambda: relay.op.register_pattern("exp", 5), "one of OpPattern's, not 5"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(AscendError, match=message):
        mistake()


def test_composites_go_by_priority_and_check_and_run_on_the_ai_core():
    data, first, second = normal(4, 32), normal(16, 32), normal(8, 16)
    layers = function_of(
        lambda a, b, c: nn.relu(nn.dense(nn.relu(nn.dense(a, b)), c)), data, first, second
    )
    table = [
        ("wide", is_op("nn.relu")(DENSE), lambda call: call.checked_type.shape[1] == 16),
        ("relu", is_op("nn.relu")(wildcard())),
        ("late", is_op("nn.relu")(DENSE)),
    ]
    mod = MergeComposite(table)(tvm.IRModule.from_expr(layers))
    assert sorted(composites(mod)) == [("relu", 1), ("wide", 2)]
    result, on_core = run(mod["main"], data, first, second)
    expected = np.maximum(np.maximum(data @ first.T, 0) @ second.T, 0)
    np.testing.assert_allclose(result, expected, atol=1e-4)
    assert on_core


def test_an_imported_models_relax_calls_keep_their_shapes_and_axes_inside():
    model = small_models.parse(
        """net (float[4, 32] x) => (float[2, 32] y) {
            part = Slice (x, start, stop)
            y = Relu (part)
        }""",
        start=np.array([1]),
        stop=np.array([3]),
    )
    table = [("slice", is_op("nn.relu")(is_op("relax.strided_slice")(None)))]
    mod = MergeComposite(table)(relay.frontend.from_onnx(model)[0])
    assert composites(mod) == [("slice", 1)]
    inputs, before = {"x": normal(4, 32)}, launch_count()
    small_models.assert_matches(tvm_ascend.compile(mod).run(inputs), model, inputs)
    assert launch_count() > before


def test_the_manuals_example_runs(capsys):
    page = (listings.ROOT / "docs" / "relay-patterns.md").read_text(encoding="utf-8")
    exec(page.partition("```python\n")[2].partition("```")[0], {})
    text = capsys.readouterr().out
    assert "nn.dense(%FunctionVar_0_0" in text and "negative" not in text


def test_a_pattern_is_made_of_a_test_parts_and_choices():
    pair = DFPattern(lambda expr: isinstance(expr, relay.Call), parts=[A, B])
    either = DFPattern(choices=[pair, C])
    candidates = [x + y, z, y - x, relay.Tuple([x, y]), x]
    assert [either.match(each) for each in candidates] == [True, True, False, False, False]
