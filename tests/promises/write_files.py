"""Run by a release: writes into FOLDER a file of every format that it stores or generates."""

import gzip
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import relay_passes
import tvm_ascend
from op_strategies.platform import isa
from op_strategies.platform.soc import get_soc
from tests.promises import models
from tvm_ascend import es
from tvm_ascend.runtime.library import library_path

TREE = Path(tvm_ascend.__file__).parents[1]
CHIPS = ("910b2", "310p3", "310b1")
SIZES = ("l1_bytes", "l0a_bytes", "l0b_bytes", "l0c_bytes", "ub_bytes", "l2_bytes", "memory_bytes")


def command(*words):
    line = [sys.executable, "-m", "tvm_ascend.cli", *map(str, words)]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout


def pack(path, folder):
    (folder / f"{path}.gz").write_bytes(gzip.compress(Path(path).read_bytes(), mtime=0))


def write_chip(folder):
    """Every key and every timing constant, and none with the value that it would inherit."""
    soc = get_soc("910b2")
    lines = ["version = 1", 'like = "910b2"', "cube_cores = 3", "vector_cores = 6"]
    lines += ["clock_mhz = 1234", "saturates = true"]
    lines += [f"{key} = {getattr(soc, key) * 2}" for key in SIZES]
    timing = {key: value for key, value in soc.timing.items() if key != "calibrated"}
    lines += ["", "[timing]", *(f"{k} = {round(v * 0.75 or 0.5, 6)}" for k, v in timing.items())]
    (folder / "chip.toml").write_text("\n".join([*lines, ""]))


def write_saved_models(folder):
    inputs = models.inputs_of(models.network())
    for soc in (*CHIPS, folder / "chip.toml"):
        name = Path(soc).stem
        model = tvm_ascend.compile(
            models.network(), None, soc, "origin" if soc != "310p3" else "fp16"
        )
        model.save(f"{name}.so")
        pack(f"{name}.so", folder)
        np.savez_compressed(folder / f"{name}.outputs.npz", **model.run(inputs))
        if soc == "310p3":
            Path("launches.json").write_text(model.profile().launches.to_json())
            pack("launches.json", folder)


def write_image_words(folder):
    """Images hold these names, and positions in these lists."""
    lists = ("PIPES", "UNITS", "ROUNDINGS", "COMPARISONS", "PAD_VALUES")
    choices = {n: [getattr(word, "name", word) for word in getattr(isa, n)] for n in lists}
    opcodes = {
        opcode: [[operand.name for operand in found.operands], list(found.params)]
        for opcode, found in isa.INSTRUCTIONS.items()
    }
    lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in {"": choices, **opcodes}.items())
    (folder / "image_words.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_commands_files(folder):
    onnx.save(models.network(), model := folder / "network.onnx")
    command("compile", model, "--emit", "pto", "-o", "pto")
    shutil.copy("pto/manifest.json", folder / "pto_manifest.json")
    command("profile", model, "--trace", folder / "trace.json", "--trace-limit", 20)
    os.mkdir("inputs")
    np.savez("inputs/first.npz", **models.inputs_of(models.network()))
    options = ["--soc", "310p3", "--precision", "fp16", "--keep-fp32", "softmax", "--opt-level", 3]
    command("run", model, "--inputs", "inputs", "-o", "results", *options)
    job = json.loads(Path("results/tvm-ascend-job.json").read_text())
    (folder / "job.json").write_text(json.dumps({**job, "inputs": "INPUTS"}, indent=2) + "\n")


def write_generated_code(folder):
    def port(name):
        return {"name": name, "format": ["ND", "ND"], "type": ["fp16", "float"]}

    scale = {"name": "scale", "param_type": "optional", "type": "float", "default_value": 1.0}
    ports = {"input_desc": [port("x"), port("y")], "output_desc": [port("z")], "attr": [scale]}
    for name, options in (("CoreAdd", []), ("CpuAdd", ["--ai-cpu"])):
        Path(f"{name}.json").write_text(json.dumps([{"op": name, **ports}]))
        command("op", "new", f"{name}.json", "-o", folder / "generated/project", *options)
    command("es", "generate", "CoreAdd.json", "-o", folder / "generated/es")


def write_with_own_operators(folder):
    """A saved model that calls a Python kernel, the dump of that call, and a graph file."""
    for name in ("core_add.py", "cpu_add.py"):
        relay_passes.load_plugin(folder / "generated/project" / name)
    model = tvm_ascend.compile(models.with_own_operators())
    model.save("own_operators.so")
    pack("own_operators.so", folder)
    with tvm_ascend.dumping("dumps"):
        model.run(models.inputs_of(models.with_own_operators()))
    (dump,) = Path("dumps").iterdir()
    shutil.copy(dump, folder / "dump.npz")

    core_add = runpy.run_path(str(folder / "generated/es/es_CoreAdd.py"))["CoreAdd"]
    builder = es.GraphBuilder("stored")
    x = builder.input("x", (4, 40))
    left, right = es.Split(x @ models.values((40, 16)) + 1.0, axis=1, split=(8, 8))
    builder.build({"y": es.Softmax(core_add(left, right, scale=2.0))}).save(folder / "graph.json")


def write_binaries(folder):
    """The C++ tutorials, built against the release's headers. They hold no search path."""
    flags = [*command("--cflags").split(), "-Os", "-s", f"-ffile-prefix-map={TREE}=."]
    sources = [
        TREE / "tutorials/cpp" / name for name in ("matmul_add_to_gemm.cc", "blend_blocks.cc")
    ]
    subprocess.run(["c++", "-shared", "-fPIC", *sources, "-o", "plugin.so", *flags], check=True)
    pack("plugin.so", folder)
    shutil.copy(TREE / "tutorials/cpp/prototypes.py", folder / "generated")
    shutil.copy(TREE / "tutorials/cpp/network.py", folder / "generated")
    libraries = [f"-L{library_path().parent}", "-ltvm_ascend_es"]
    program = ["cc", TREE / "tutorials/cpp/network.c", "-o", "network_c", *flags, *libraries]
    subprocess.run(program, check=True)
    pack("network_c", folder)


def main(folder):
    shutil.rmtree(folder / "generated", ignore_errors=True)
    with tempfile.TemporaryDirectory() as room:
        os.chdir(room)
        os.environ["XDG_CACHE_HOME"] = room
        write_chip(folder)
        write_saved_models(folder)
        write_image_words(folder)
        write_commands_files(folder)
        write_generated_code(folder)
        write_with_own_operators(folder)
        write_binaries(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
