"""What is replayed. This runs against both commits, so it keeps to release 0.1.0's public names.

A case returns a compiled model and its inputs.
"""

import runpy
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tvm
from tvm import relay
from tvm.relay import testing

import relay_passes
import tvm_ascend
from tests.fuzz.cases import generate
from tests.fuzz.families import FAMILIES
from tests.replay import networks

TUTORIALS = Path(tvm_ascend.__file__).parents[1] / "tutorials"  # each commit runs its own
TARGETS = (("910b2", "origin"), ("910b2", "fp16"), ("310p3", "fp16"), ("310b1", "fp16"))
SEEDS_PER_FAMILY = 8


def _tutorial(path):
    return runpy.run_path(str(TUTORIALS / path))


def _with_seeded_inputs(model):
    random = np.random.default_rng(0)
    return model, {
        spec.name: (random.random(spec.shape) * (1 if "float" in spec.dtype else 2)).astype(
            spec.dtype
        )
        for spec in model.inputs
    }


def _compiled(network, soc, precision, **options):
    return _with_seeded_inputs(tvm_ascend.compile(network(), None, soc, precision, **options))


def _with_plugins(folder, names, network, soc, precision):
    for name in names:
        relay_passes.load_plugin(TUTORIALS / folder / f"{name}.py")
    return _compiled(network, soc, precision)


def _through_relay(workload, passes, soc, precision):
    mod, params = workload()
    with tvm.transform.PassContext(opt_level=3), tempfile.TemporaryDirectory() as folder:
        if passes:
            mod["main"] = relay.build_module.bind_params_by_name(mod["main"], params)
            mod = tvm.transform.Sequential([getattr(relay.transform, p)() for p in passes])(mod)
        target = tvm_ascend.target(soc, precision)
        library = relay.build(mod, target=target, params={} if passes else params)
        library.export_library(path := f"{folder}/model.so")
        return _with_seeded_inputs(tvm_ascend.load(path))


def _random_graph(family, seed):
    case = generate(seed, [family])
    return tvm_ascend.compile(case.model, **case.graph.options), case.feeds


def _from_file(path, soc, precision):
    if not (inputs := path.with_suffix(".inputs.npz")).exists():
        return _compiled(lambda: path, soc, precision)
    return tvm_ascend.compile(path, None, soc, precision), dict(np.load(inputs))


def _on(targets, name, case):
    return {
        f"{name}-{soc}-{precision}": partial(case, soc, precision) for soc, precision in targets
    }


def all_cases(files):
    """By name: the cases that need no file, then those of users' ONNX files."""
    image = {"image_shape": (3, 64, 64), "num_classes": 10}
    resnet = partial(testing.resnet.get_workload, **image)
    mobilenet = partial(testing.mobilenet.get_workload, num_classes=10)
    transforms = (
        *("InferType", "SimplifyInference", "FoldConstant", "SimplifyExpr", "FoldScaleAxis"),
        *("FoldExplicitPadding", "EliminateCommonSubexpr", "DeadCodeElimination"),
    )
    passes = ("matmul_add_to_gemm", "batch_matmul_to_reduce", "tile_concat", "abs_before_sqrt")
    ops = ("add_custom", "swi_glu", "less_blocks", "unique")

    def densenet():
        return _tutorial("seeded_densenet.py")["densenet121"]()

    def eager_style():
        return _tutorial("eager_style.py")["network"]()

    def from_onnx():
        return relay.frontend.from_onnx(networks.encoder())

    first, two = TARGETS[:1], TARGETS[::2]
    cases = _on(two, "onnx/densenet121", partial(_compiled, densenet))
    for network in (networks.encoder, networks.decoder, networks.segmenter, networks.control_flow):
        cases |= _on(TARGETS, f"onnx/{network.__name__}", partial(_compiled, network))
    cases |= _on(first, "onnx/encoder_O0", partial(_compiled, networks.encoder, opt_level=0))
    cases |= _on(two, "es/classifier", partial(_compiled, eager_style))
    cases |= _on(TARGETS[:2], "relay/resnet18", partial(_through_relay, resnet, ()))
    cases |= _on(TARGETS[3:], "relay/mobilenet", partial(_through_relay, mobilenet, ()))
    cases |= _on(first, "relay/transformed", partial(_through_relay, resnet, transforms))
    cases |= _on(two, "relay/from_onnx", partial(_through_relay, from_onnx, ()))
    with_passes = partial(_with_plugins, "custom_passes", passes)
    cases |= _on(two, "custom/passes", partial(with_passes, networks.for_custom_passes))
    cases |= _on(first, "custom/encoder", partial(with_passes, networks.encoder))
    with_ops = partial(_with_plugins, "custom_ops", ops)
    cases |= _on(
        [*first, ("310p3", "origin")], "custom/ops", partial(with_ops, networks.for_custom_ops)
    )
    for number, (name, family) in enumerate(FAMILIES.items()):
        for seed in range(number * 100, number * 100 + SEEDS_PER_FAMILY):
            cases[f"fuzz/{name}-{seed}"] = partial(_random_graph, family, seed)
    for path in files:
        cases |= _on(TARGETS, f"files/{path.stem}", partial(_from_file, path))
    return cases


def warm_up():
    """Imports all that compiling needs."""
    _compiled(networks.control_flow, *TARGETS[0])
