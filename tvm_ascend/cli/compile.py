"""`tvm-ascend compile`."""

import enum
import functools
from collections.abc import Sequence
from pathlib import Path

from typer import Option

from op_strategies.base.atomic import require_writable, write_all
from op_strategies.base.errors import AscendError
from tvm_ascend.build import plan_model
from tvm_ascend.cli.models import Compilation, compiling
from tvm_ascend.cli.options import JSON, ModelOptions, option, output_option
from tvm_ascend.cli.terminal import print_json, remark, say
from tvm_ascend.emit import pto
from tvm_ascend.emit.onnx.export import ATC_OPSET, write_onnx
from tvm_ascend.emit.tiles import format_model
from tvm_ascend.es.graph_file import is_graph_file
from tvm_ascend.model import variants_of
from tvm_ascend.runtime.dispatch import MAX_VARIANTS
from tvm_ascend.runtime.signature import require_sizes
from tvm_ascend.tools.inputs.tensor_files import as_inputs, read_arrays


class Emit(enum.Enum):
    LIBRARY = "library"
    ONNX = "onnx"
    PTO = "pto"
    TILES = "tiles"


# What follows the model's name in the default output.
ENDINGS = {
    Emit.LIBRARY: ".so",
    Emit.ONNX: ".emitted.onnx",
    Emit.PTO: "-pto",
    Emit.TILES: ".tiles.txt",
}


def command(
    options: ModelOptions,
    output: Path | None = output_option("PATH", f"Default: NAME{', '.join(ENDINGS.values())}."),
    inputs: list[Path] | None = option(
        "FILE", "Compile for the shapes of these inputs. Repeatable."
    ),
    emit: Emit = Option(
        Emit.LIBRARY, help="A saved model, ONNX, a folder of PTO C++, or the kernels as text."
    ),
    as_json: bool = JSON,
) -> None:
    """Compile a model and save it as one shared library."""
    output = output or Path(options.path.stem + ENDINGS[emit])
    if emit is Emit.LIBRARY:
        if output.suffix.lower() == ".om":
            raise AscendError("Only ATC writes .om files. Give it the file of --emit onnx.")
        soc, precision = _save_library(options, inputs or (), output)
    elif inputs:
        raise AscendError(f"--emit {emit.value} takes --shape, and not --inputs.")
    elif len(options.listed_shapes) > 1:
        raise AscendError(f"--emit {emit.value} is for one set of shapes, and several are listed.")
    else:
        write = {Emit.ONNX: _write_onnx, Emit.PTO: _write_pto, Emit.TILES: _write_tiles}[emit]
        if emit is not Emit.PTO:  # which is a folder
            require_writable(output)
        with compiling(options) as work:
            soc, precision = work.chosen.soc.name, work.chosen.precision
            write(work, output)
    if as_json:
        print_json({"output": str(output), "soc": soc, "precision": precision})
    else:
        say(f"Wrote {output}, for {soc} with precision {precision}.")


def _save_library(
    options: ModelOptions, inputs: Sequence[Path], output: Path
) -> tuple[str | None, str]:
    require_writable(output)
    if len(inputs) > MAX_VARIANTS:
        raise AscendError(f"A saved model holds at most {MAX_VARIANTS} sets of input shapes.")
    examples = [read_arrays(path) for path in inputs]
    with compiling(options) as work:
        model = work.model(every_shape=True)
        for example in examples:
            model.compile_for(as_inputs(example, model.inputs))
        if not examples and not options.listed_shapes:
            require_sizes(work.sized(model))
            if not variants_of(model):
                raise AscendError(
                    "No compilation serves these ranges, so there is nothing to save.\n"
                    "Give each dimension one size, or list the shapes with --inputs FILE.npz"
                )
        work.show(f"Saving {output}")
        model.save(output)
    return model.soc, model.precision


def _write_onnx(work: Compilation, output: Path) -> None:
    file = None if is_graph_file(work.options.path) else work.file
    module = functools.partial(work.module, by_shapes=True)
    checks = bool(work.options.check_passes)
    written = write_onnx(module, file, work.chosen, output, checks_passes=checks)
    if written.needs:
        remark(f"Note: The model needs opset {written.opset}, for {written.needs}.")
    if written.opset > ATC_OPSET:
        remark(f"Note: ATC may read no opset above {ATC_OPSET}.")
    if written.data is not None:
        remark(f"Note: The weights are in {written.data}. Keep it beside the model.")


def _write_pto(work: Compilation, folder: Path) -> None:
    pto.require_pto_target(folder, work.chosen.soc)
    plans, outline = plan_model(work.module(), work.chosen)
    if not outline.is_straight:
        raise AscendError(
            "The model has control flow, or sizes that depend on its data, "
            "so it has no fixed list of launches to write."
        )
    work.show(f"Writing {folder}")
    pto.write_folder(folder, plans, outline.launches)


def _write_tiles(work: Compilation, output: Path) -> None:
    stages = work.imported().modules(work.chosen)
    texts = (format_model(*plan_model(mod, work.chosen)) for mod in stages)
    write_all({output: "\n".join(texts).encode()})
