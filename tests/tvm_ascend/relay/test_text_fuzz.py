"""Random programs read back from their text, and damaged text is refused in good order."""

import random
import re

import numpy as np
import pytest
import tvm
from tvm import relay

from op_strategies.base.errors import InternalError
from tvm_ascend import AscendError

SHAPE = (2, 4)
NAMES = ["x", "x", "x1", "0", "", "in.1", "t", "t.0", "a/b:0", "a b", '"', "*/", "é", "a-1", "fn"]
PIECES = [
    *"(){}[],;:=.%@?-\"'\\#",
    "/*",
    "*/",
    "//",
    "->",
    "let ",
    "fn ",
    "None",
    "1e999",
    "9" * 30,
]
TOKEN = re.compile(r"[\w.%@+/]+|\s+|.")


class Programs:
    def __init__(self, seed):
        self.random, self.mod = random.Random(seed), tvm.IRModule()

    def var(self):
        return relay.var(self.random.choice(NAMES), shape=SHAPE)

    def function(self, depth, outer=()):
        params = [self.var() for _ in range(self.random.randint(1, 3))]
        function = relay.Function(params, self.body([*outer, *params], depth))
        attrs = [{}, {"Composite": self.random.choice(NAMES)}, {"Primitive": 1, "a b": [0.5, None]}]
        return function.with_attr(self.random.choice(attrs))

    def body(self, known, depth):
        known = list(known)
        for _ in range(self.random.randint(1, 5)):
            known.append(self.step(known, depth))
        return known[-1]

    def step(self, known, depth):
        choice, number = self.random.choice, self.random.gauss(0, 100)
        a, b = known[-1], choice(known)
        array = np.random.default_rng(self.random.getrandbits(32)).normal(size=(4, 4))

        def let():
            var = self.var()
            return relay.Let(var, b, self.body([*known, var], depth - 1))

        def call(callee, function):
            return callee(*(choice(known) for _ in function.params))

        def local():
            return call(function := self.function(depth - 1, choice([(), known])), function)

        def named():
            function = self.function(depth - 1)
            name = relay.GlobalVar(f"{choice(NAMES)}{len(self.mod.functions)}")
            self.mod[name] = function
            return call(name, function)

        def branch():
            cond = relay.sum(b) < relay.const(number)
            return relay.If(cond, self.body(known, depth - 1), self.body(known, depth - 1))

        flat = [
            lambda: choice([relay.add, relay.multiply, relay.maximum])(a, b),
            lambda: a - relay.const(number),
            lambda: relay.nn.dense(a, relay.const(array)),
            lambda: relay.nn.leaky_relu(a, choice([0.01, 0.25, number])),
            lambda: relay.clip(a, -np.inf, number),
            lambda: relay.nn.softmax(a, choice([0, -1])),
            lambda: relay.split(relay.concatenate([a, b], 0), choice([2, [2]]))[choice([0, 1])],
            lambda: relay.Tuple([a, relay.Tuple([b])])[1][0],
            lambda: (a.astype("int8") + relay.const(3, "int8")).astype("float32"),
            lambda: relay.strided_slice(relay.nn.pad(a, [(1, 0), (0, 0)], number), [0, 0], SHAPE),
            lambda: relay.reshape(relay.transpose(a), (2, -1)),
        ]
        return choice(flat + [let, local, named, branch] * (depth > 0))()

    def module(self):
        function = self.function(2)
        self.mod["main"] = function
        return function, relay.transform.InferType()(self.mod)


def check_round_trip(seed):
    function, mod = (programs := Programs(seed)).module()
    again = relay.parse(mod.astext())
    tvm.ir.assert_structural_equal(again, mod)
    assert [p.name_hint for p in again["main"].params] == [p.name_hint for p in function.params]
    written = relay.parse_expr(function.astext())
    programs.mod["main"] = written
    tvm.ir.assert_structural_equal(relay.transform.InferType()(programs.mod), mod)


def damaged(text, rng):
    tokens = TOKEN.findall(text)
    program = len(TOKEN.findall(text.partition("#[metadata]")[0]))
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(rng.choice([program, len(tokens)]))
        others = [token for token in tokens if token[0].isalnum() == tokens[at][0].isalnum()]
        tokens[at] = rng.choice(
            [" ", tokens[at] * 2, rng.choice(PIECES), *rng.choices(others, k=3)]
        )
    return "".join(tokens)


def outcomes_of_damage(text, seed, count):
    rng, outcomes = random.Random(seed), set()
    for _ in range(count):
        try:
            outcomes.add(type(relay.parse(changed := damaged(text, rng))))
        except AscendError as error:
            assert not isinstance(error, InternalError), changed
            assert re.match(r"from_string:\d+:\d+: ", str(error)), changed
            outcomes.add(AscendError)
    return outcomes


@pytest.mark.parametrize("seed", [*range(25), 959, 1063])
def test_a_random_program_reads_back(seed):
    check_round_trip(seed)


def test_damaged_text_gives_a_module_or_an_error_with_its_place():
    texts = {seed: Programs(seed).module()[1].astext() for seed in range(8)}
    outcomes = set().union(*(outcomes_of_damage(text, seed, 40) for seed, text in texts.items()))
    assert outcomes == {tvm.IRModule, AscendError}
