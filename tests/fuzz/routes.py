"""The ways to run a case. Each returns the outputs by name, and the compiled model or None."""

import contextlib
import copy
import io
import warnings

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from tvm import relay

import tvm_ascend
import tvm_ascend.cli
from relay_passes.custom.stages import CustomPass, Stage, register_pass, unregister_pass
from relay_passes.ir.opaque import CANN
from tests.fuzz.graph import onnx_type, session

_KIB = {"l1": 128, "l0a": 64, "l0b": 64, "l0c": 128, "ub": 64}


def _run(case, model, feeds, **options):
    compiled = tvm_ascend.compile(model, **case.graph.options | options)
    return compiled.run(feeds), compiled


def _command(name, case, folder, *words):
    onnx.save(case.model, source := folder / "model.onnx")
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in case.graph.options.items()]
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.redirect_stderr(text):
        try:
            tvm_ascend.cli.main(list(map(str, [name, source, *flags, *words])))
        except SystemExit as end:
            if end.code:
                kind = tvm_ascend.AscendError if end.code == 2 else RuntimeError
                raise kind(text.getvalue()) from None


def _scalar(name, dtype):
    return helper.make_tensor_value_info(name, onnx_type(dtype), [])


def _hollowed(model):
    """The model without its nodes, a subgraph of them, and the names of its outputs."""
    model, graph = copy.deepcopy(model), copy.deepcopy(model.graph)
    names = [value.name for value in graph.output]
    for value in graph.output:
        value.name += "_inner"
    for node in graph.node:
        for edges in (node.input, node.output):
            edges[:] = [name + "_inner" * (name in names) for name in edges]
    del model.graph.node[:]
    return model, helper.make_graph(graph.node, "body", [], graph.output), names


def plain(case, folder):
    return _run(case, case.model, case.feeds)


def tune(case, folder):
    _command("tune", case, folder, "--trials", 12, "-o", records := folder / "records.jsonl")
    return _run(case, case.model, case.feeds, records=records)


def chip(case, folder):
    """On a chip with other numbers of cores and other buffers."""
    choose = case.graph.random.choice
    lines = ["version = 1", f'like = "{case.graph.options["soc"]}"']
    lines += [f"cube_cores = {choose([1, 3, 7, 256])}"]
    lines += [f"{name}_bytes = {n * choose([1024, 1024, 1544, 65536])}" for name, n in _KIB.items()]
    (soc := folder / "chip.toml").write_text("\n".join(lines))
    return _run(case, case.model, case.feeds, soc=soc)


def dynamic(case, folder):
    """The first input passes through a Compress that keeps all of it."""
    model, feeds = copy.deepcopy(case.model), dict(case.feeds)
    if model.graph.input and feeds[name := model.graph.input[0].name].ndim:
        feeds |= {"mask": np.ones(len(feeds[name]), bool), "whole": feeds.pop(name)}
        model.graph.input[0].name = "whole"
        mask = helper.make_tensor_value_info("mask", onnx_type(bool), feeds["mask"].shape)
        model.graph.input.append(mask)
        model.graph.node.insert(0, helper.make_node("Compress", ["whole", "mask"], [name], axis=0))
    return _run(case, model, feeds)


def ranged(case, folder):
    """Some axes of the inputs get a range. If that cannot be served, the shape is compiled for."""
    model, random, dims = copy.deepcopy(case.model), case.graph.random, {}
    del model.graph.value_info[:]
    axes = [dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim]
    sizes = sorted({dim.dim_value for dim in axes} - {0, 1})
    first = [dim.dim_value for dim in axes[:1] if dim.dim_value in sizes]
    for size in (
        first
        if random.random() < 0.4
        else random.sample(sizes, min(len(sizes), 1 + (random.random() < 0.3)))
    ):
        dims[f"n{size}"] = (
            random.choice([0, 1, 1, size - 1]),
            size + random.choice([0, 1, 7, size, 3 * size]),
        )
        for dim in (dim for dim in axes if dim.dim_value == size):
            dim.dim_param = f"n{size}"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model is compiled for each shape")
        return _run(case, model, case.feeds, dims=dims)


def branch(case, folder):
    """As both branches of an If, of which the second is taken."""
    model, body, names = _hollowed(case.model)
    other = copy.deepcopy(body)
    for node in other.node:
        node.name += "_not_taken"
    model.graph.node.append(
        helper.make_node("If", ["c"], names, then_branch=other, else_branch=body)
    )
    model.graph.input.append(_scalar("c", bool))
    return _run(case, model, {**case.feeds, "c": np.array(False)})


def loop(case, folder):
    """As the body of a Loop of two trips."""
    model, body, names = _hollowed(case.model)
    body.input.extend([_scalar("trip", "int64"), _scalar("going", bool)])
    body.node.append(helper.make_node("Identity", ["going"], ["goes_on"]))
    body.output.insert(0, _scalar("goes_on", bool))
    graph, stacks = model.graph, [f"{name}_stacked" for name in names]
    graph.input.append(_scalar("trips", "int64"))
    graph.initializer.append(numpy_helper.from_array(np.array(1), "last"))
    graph.initializer.append(numpy_helper.from_array(np.array(True), "yes"))
    graph.node.append(helper.make_node("Loop", ["trips", "yes"], stacks, body=body))
    graph.node.extend(helper.make_node("Gather", [f"{n}_stacked", "last"], [n]) for n in names)
    return _run(case, model, {**case.feeds, "trips": np.array(2)})


def emit(case, folder):
    """What `--emit onnx` writes, in ONNX Runtime."""
    _command("compile", case, folder, "--emit", "onnx", "-o", path := folder / "emitted.onnx")
    onnx.checker.check_model(model := onnx.load(path), full_check=True)
    try:
        results = session(model).run(None, case.feeds)
    except Exception:  # ONNX Runtime lacks many kernels for narrow types
        results = ReferenceEvaluator(model).run(None, case.feeds)
    return dict(zip((value.name for value in model.graph.output), results, strict=True)), None


def respell(graph, _context):
    """A private attribute makes a node be built again from its type and attributes in CANN."""
    for node in graph.nodes(subgraphs=True):
        if node.domain == CANN:
            node.set_attr("_seen", True)


def cann(case, folder):
    """Each node goes into the vendor's words and back, before and after the built-in passes."""
    stages = (Stage.BEFORE_INFER_SHAPE, Stage.AFTER_BUILTIN_FUSION)
    with contextlib.ExitStack() as passes:
        for stage in stages:
            register_pass(CustomPass(stage.name, stage, respell, is_cann=True))
            passes.callback(unregister_pass, stage.name)
        return plain(case, folder)


def byoc(case, folder):
    """Through Relay's composites, annotations and regions. A build inlines them again."""
    mod, _ = relay.frontend.from_onnx(case.model)
    options = {name: case.graph.options[name] for name in ("soc", "precision")}
    mod = relay.op.contrib.ascend.partition_for_ascend(mod, **options)
    return _run(case, mod, case.feeds)


# "double" differs from "plain" in its cases, which are of float64.
ROUTES = {route.__name__: route for route in (plain, tune, chip, dynamic, branch, loop, emit)}
ROUTES |= {"double": plain, "ranged": ranged, "cann": cann, "byoc": byoc}
