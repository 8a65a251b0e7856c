"""From a seed to a model, its inputs and its right outputs."""

import random
from dataclasses import dataclass

import onnx

from tests.fuzz.families import WEIGHTS
from tests.fuzz.graph import F32, Graph, Invalid

_PRODUCTS = {"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "RNN", "GRU", "LSTM"}


@dataclass(frozen=True)
class Case:
    graph: Graph
    outputs: list
    model: onnx.ModelProto
    feeds: dict

    def __str__(self):
        options = " ".join(map(str, self.graph.options.values()))
        return f"{self.graph.storage} {options} [{' '.join(n.op_type for n in self.graph.nodes)}]"


def generate(seed, families=tuple(WEIGHTS), doubles=False):
    """The first valid graph for a seed: one of `families`, and for odd seeds up to 6 more."""
    (first,) = random.Random(seed).choices(families, [WEIGHTS[family] for family in families])
    for attempt in range(100):
        g = Graph(seed * 100 + attempt, doubles)
        try:
            x = _continued(g, first(g, None), g.random.randint(1, 6) if seed % 2 else 0)
            if g.peak > (3e4 if g.coarse != F32 else 1e30):
                continue
            if g.options["soc"] == "310p3" and _PRODUCTS & {node.op_type for node in g.nodes}:
                g.options["precision"] = "fp16"  # its cube has no float32
            outputs = list(dict.fromkeys([x, *g.extra]))
            return Case(g, outputs, *g.finish(outputs))
        except Invalid:
            continue
    raise Invalid


def _continued(g, x, count):
    lists = g.nodes, g.inputs, g.weights, g.extra
    for _ in range(count * 4):
        if not count:
            break
        sizes = list(map(len, lists))
        (family,) = g.random.choices(list(WEIGHTS), WEIGHTS.values())
        try:
            y = family(g, x)
        except Invalid:
            for items, size in zip(lists, sizes, strict=True):
                del items[size:]
        else:
            g.extra += [x] * g.chance(0.12)
            x, count = y, count - 1
    return x
