"""A random graph that knows its values: ONNX Runtime runs each node as it is added."""

import math
import random

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

F32, BF16 = np.dtype("float32"), np.dtype(ml_dtypes.bfloat16)
SMALL = [1, 1, 2, 3, 3, 4, 5, 7, 8]
MEDIUM = [9, 11, 13, 15, 16, 17, 24, 31, 32, 33, 47, 63, 64, 65]
LARGE = [97, 127, 128, 129, 255, 256, 257, 300, 511, 513, 1021, 2049, 4099, 8193, 32771, 70001]
INTEGERS = ["int8", "uint8", "int16", "int32", "int32", "int64"]
ANY = [*INTEGERS, "bool"]


class Invalid(Exception):
    """The reference refuses the node, or it is too large."""


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def make_model(nodes, inputs, outputs, weights, opset):
    graph = helper.make_graph(nodes, "g", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def session(model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options)


class Value:
    """A tensor: its exact value, and its value with rounding after each node."""

    def __init__(self, name, exact, rough, fixed=False):
        self.name, self.exact, self.rough, self.fixed = name, exact, rough, fixed
        self.shape, self.dtype, self.rank = list(exact.shape), exact.dtype, exact.ndim


class Graph:
    """A model under construction, with the options to compile it with."""

    def __init__(self, seed, doubles=False):
        self.random = r = random.Random(seed)
        self.arrays = np.random.default_rng(seed)
        self.options = {
            "soc": r.choice(["910b2", "910b2", "310p3", "310b1"]),
            "precision": r.choice(["origin", "origin", "fp16"]),
            "opt_level": r.choice([0, 3, 3]),
        }
        # Values are float32 here. `storage` is their type in the model, and `coarse` the least
        # precise one that they pass through.
        self.storage = r.choice([F32] * 7 + [np.dtype("float16")] * 2 + [BF16])
        if doubles:
            self.storage = np.dtype("float64")
        soc, precision = self.options["soc"], self.options["precision"]
        half = precision == "fp16" or soc != "910b2"
        self.coarse = (
            self.storage if self.storage.itemsize < 4 else np.dtype("f2" if half else "f4")
        )
        self.special = soc == "910b2" and r.random() < 0.1  # inputs hold NaN or infinity
        self.empty = r.random() < 0.04
        self.opset = r.choice([18, 19, 21])
        self.nodes, self.inputs, self.weights, self.values, self.extra = [], [], [], [], []
        self.peak = 0.0

    def chance(self, p):
        return self.random.random() < p

    def word(self, words):
        return self.random.choice(words.split())

    def dim(self, large=0.1):
        if self.empty and self.chance(0.25):
            return 0
        return self.random.choice(
            LARGE if self.chance(large) else MEDIUM if self.chance(0.4) else SMALL
        )

    def shape(self, low=1, high=5, limit=300_000):
        rank = self.random.randint(low, high)
        while True:
            shape = [self.dim(0.2) for _ in range(rank)]
            if math.prod(max(d, 1) for d in shape) <= limit:
                return shape

    def data(self, shape, dtype=F32, scale=1.0, positive=False, special=False):
        dtype = np.dtype(dtype)
        if math.prod(shape) > 3_000_000:
            raise Invalid
        if dtype.kind == "b":
            return np.asarray(self.arrays.random(shape) < 0.5)
        if dtype.kind in "iu":
            top = min(np.iinfo(dtype).max, self.random.choice([5, 127, 2**15, 2**26, 2**62]))
            low = 1 if positive else 0 if dtype.kind == "u" else -top - 1
            return np.asarray(self.arrays.integers(low, top, shape, endpoint=True)).astype(dtype)
        x = np.asarray(self.arrays.standard_normal(shape)) * scale
        x = np.asarray(abs(x) + 0.25 if positive else x).astype(self.coarse).astype(F32)
        if special and x.size:
            for _ in range(self.random.randint(1, 3)):
                x.flat[self.random.randrange(x.size)] = self.random.choice(
                    [np.nan, np.inf, -np.inf, 0.0]
                )
        return x

    def add(self, exact, rough=None, fixed=False):
        value = Value(f"t{len(self.values)}", exact, exact if rough is None else rough, fixed)
        self.values.append(value)
        return value

    def input(self, shape, dtype=F32, **how):
        return self.feed(self.data(shape, dtype, special=self.special, **how))

    def feed(self, array):
        self.inputs.append(self.add(array))
        return self.inputs[-1]

    def const(self, array, dtype=None, fixed=False):
        array = np.asarray(array, dtype)
        if array.dtype == F32 and not fixed:
            array = array.astype(self.storage).astype(F32)
        self.weights.append(self.add(array, fixed=fixed))
        return self.weights[-1]

    def ints(self, values):
        return self.const(values, "int64")

    def either(self, shape, dtype=F32, p=0.6, **how):
        if self.chance(p):
            return self.const(self.data(shape, dtype, **how))
        return self.input(shape, dtype, **how)

    def partner(self, shape, grow=0.1):
        """A shape that broadcasts with `shape`."""
        if self.chance(0.25):
            return list(shape)
        keep = self.random.choice([0.0, 0.3, 0.6])
        other = [d if self.chance(keep) else 1 for d in shape]
        if self.chance(grow):
            other = [
                self.random.choice([2, 3, 17]) if d == 1 else o
                for d, o in zip(shape, other, strict=True)
            ]
            return [self.random.choice([1, 2])] * self.random.randint(0, 1) + other
        return other[self.random.randint(0, len(other)) if self.chance(0.5) else 0 :]

    def axis(self, x):
        if not x.rank:
            raise Invalid
        return self.random.randrange(-x.rank, x.rank)

    def axes(self, x):
        picked = self.random.sample(range(x.rank), self.random.randint(min(1, x.rank), x.rank))
        return [a - x.rank if self.chance(0.3) else a for a in picked]

    def op(self, kind, *args, outs=1, **attributes):
        """Adds a node if the reference can run it, so that every model is valid."""
        used = {a.name: a for a in args if a is not None}
        names = [f"t{len(self.values) + i}" for i in range(outs)]
        attributes = {k: v for k, v in attributes.items() if v is not None}
        node = helper.make_node(
            kind, [a.name if a else "" for a in args], names, f"{kind}@{names[0]}", **attributes
        )
        model = make_model(
            [node],
            [
                helper.make_tensor_value_info(n, onnx_type(a.dtype), a.shape)
                for n, a in used.items()
            ],
            [helper.make_empty_tensor_value_info(n) for n in names],
            [],
            self.opset,
        )
        try:
            try:
                runner = session(model)
            except ort.capi.onnxruntime_pybind11_state.NotImplemented:
                runner = ReferenceEvaluator(model)
            exact = runner.run(None, {n: a.exact for n, a in used.items()})
            rough = runner.run(None, {n: a.rough for n, a in used.items()})
        except Exception as error:
            raise Invalid from error
        if any(np.size(e) > 3_000_000 for e in exact):
            raise Invalid
        results = []
        for e, q in zip(map(np.asarray, exact), map(np.asarray, rough), strict=True):
            if e.dtype == F32:
                q = np.asarray(q.astype(self.coarse).astype(F32))
                self.peak = max(self.peak, float(abs(e[np.isfinite(e)]).max(initial=0)))
            results.append(self.add(e, q))
        self.nodes.append(node)
        return results[0] if outs == 1 else results

    def finish(self, outputs):
        def stored(v):
            return v.exact.astype(self.storage) if v.dtype == F32 and not v.fixed else v.exact

        def info(v, shape):
            return helper.make_tensor_value_info(v.name, onnx_type(stored(v).dtype), shape)

        for node in self.nodes:
            for attribute in node.attribute:
                if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT:
                    attribute.i = onnx_type(self.storage)
        model = make_model(
            self.nodes,
            [info(v, v.shape) for v in self.inputs],
            [info(v, [None] * v.rank) for v in outputs],
            [numpy_helper.from_array(stored(v), v.name) for v in self.weights],
            self.opset,
        )
        try:
            onnx.checker.check_model(model, full_check=True)
        except Exception as error:
            raise Invalid from error
        return model, {v.name: stored(v) for v in self.inputs}
