"""Writes a model's kernels as a folder of PTO C++, with its weights and a manifest of launches."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from op_strategies.base.atomic import keep_permissions, writing
from op_strategies.base.errors import AscendError
from op_strategies.base.file_use import note_output
from op_strategies.base.reading import GIB, check_version, read_bytes
from op_strategies.platform import isa
from op_strategies.platform.soc import Soc
from op_strategies.prototype import TensorDesc
from tvm_ascend.codegen.plan import CompiledKernel, Place, RegionPlan
from tvm_ascend.emit.pto.printer import HEADER, print_kernel, symbol_of
from tvm_ascend.runtime.launches import Extent, LaunchList, LaunchRecord

FORMAT, VERSION = "tvm-ascend-pto", 1
MANIFEST = "manifest.json"
_WEIGHTS = "weights.bin"

_Key = tuple[str, tuple[str, ...], tuple[tuple[int, int], ...]]  # a launch: image, nodes, extents


def require_pto_target(folder: str | os.PathLike[str], soc: Soc) -> None:
    """Refuse a chip or a destination that cannot work, before the long work."""
    if not soc.split_cores:
        raise AscendError(f"PTO C++ is for the 910B chips, and not for {soc.name}.")
    folder = Path(folder)
    with writing(folder):
        if not folder.parent.is_dir():
            raise FileNotFoundError(f"there is no folder {str(folder.parent)!r}")
        if folder.exists() and (others := set(os.listdir(folder)) - _earlier_files(folder)):
            raise AscendError(
                f"Cannot replace {str(folder)!r}: it holds {min(others)!r}, which is not from an "
                "earlier output. Choose a new or empty folder."
            )
        for name in _earlier_files(folder):
            note_output(folder / name)


def write_folder(
    folder: str | os.PathLike[str], plans: Sequence[RegionPlan], steps: LaunchList
) -> None:
    """`plans` still have their weights. An earlier output is replaced whole, or not at all."""
    if not plans:
        raise AscendError("Nothing in this model runs on the AI Core, so it has no PTO C++.")
    require_pto_target(folder, plans[0].soc)
    kernels = {launch.kernel.image: launch.kernel for plan in plans for launch in plan.launches}
    for program in (kernel.program for kernel in kernels.values() if kernel.program.is_recorded):
        raise AscendError(
            f"{program.name} is written in Ascend C, and has no PTO C++. Its own project builds it."
        )
    symbols = {
        image: f"{symbol_of(kernel.program)}_{number}"
        for number, (image, kernel) in enumerate(kernels.items())
    }
    with writing(Path(folder)), _replacing(Path(os.path.realpath(folder))) as draft:
        shutil.copyfile(Path(__file__).with_name(HEADER), draft / HEADER)
        for image, symbol in symbols.items():
            source = print_kernel(kernels[image].program, symbol)
            (draft / f"{symbol}.cpp").write_text(source, "utf-8")
        weights = _write_weights(draft / _WEIGHTS, plans)
        places = {
            (each.kernel.image, each.nodes, tuple(p.counted for p in each.places)): each.places
            for plan in plans
            for each in plan.launches
        }
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "soc": steps.soc,
            "files": sorted(os.listdir(draft)),
            "arena_bytes": max(plan.arena_bytes for plan in plans),
            "kernels": {symbols[image]: _describe(kernel) for image, kernel in kernels.items()},
            "launches": [_launch(record, symbols, weights, places) for record in steps.records],
        }
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", "utf-8")


def _write_weights(path: Path, plans: Iterable[RegionPlan]) -> dict[str, int]:
    """Returns the offset of each, by the name that launch records give its block."""
    offsets = {}
    with path.open("wb") as file:
        for plan in plans:
            for number, weight in enumerate(plan.weights):
                file.write(bytes(-file.tell() % isa.MAX_BURST_BYTES))
                offsets[f"weight:{plan.symbol}:{number}"] = file.tell()
                file.write(weight.reshape(-1).view("uint8").data)
    return offsets


def _describe(kernel: CompiledKernel) -> dict[str, Any]:
    def tensor(desc: TensorDesc) -> dict[str, Any]:
        pitch = {"image_pitch": desc.image_pitch} if desc.image_pitch else {}
        return {"dtype": desc.dtype, "shape": desc.shape, "format": desc.format.name, **pitch}

    program, workload = kernel.program, kernel.workload
    return {
        "units": list(program.programs),
        "cores": program.cores,
        "inputs": list(map(tensor, workload.operands)),
        "outputs": list(map(tensor, workload.outputs)),
        "workspace_bytes": [workspace.desc.nbytes for workspace in program.workspaces],
    }


def _launch(
    record: LaunchRecord,
    symbols: dict[str, str],
    weights: dict[str, int],
    places: Mapping[_Key, Sequence[Place]],
) -> dict[str, Any]:
    """A record has the extents that L2 is counted in, and the plan those in memory."""

    def argument(extent: Extent, place: Extent | Place) -> dict[str, Any]:
        block = "weights" if extent.block in weights else extent.block
        offset = weights.get(extent.block, 0) + place.offset
        return {"in": block, "offset": offset, "bytes": place.nbytes}

    what = {"kernel": symbols[record.image]} if record.image else {"ai_cpu": record.name}
    extents = (*record.inputs, *record.outputs, *record.workspaces)
    counted = tuple((extent.offset, extent.nbytes) for extent in extents)
    own = places[record.image, record.nodes, counted] if record.image else extents
    return {**what, "nodes": record.nodes, "arguments": list(map(argument, extents, own))}


def _earlier_files(folder: Path) -> set[str]:
    if not (folder / MANIFEST).is_file():
        return set()
    with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
        manifest = json.loads(read_bytes(folder / MANIFEST, "the manifest", GIB, is_input=False))
        if manifest["format"] == FORMAT:
            check_version(repr(str(folder)), manifest["version"], VERSION)
            return {MANIFEST, *manifest["files"]}
    return set()


@contextlib.contextmanager
def _replacing(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".tvm-ascend-", dir=folder.parent) as room:
        draft, earlier = Path(room, "draft"), Path(room, "earlier")
        draft.mkdir()
        yield draft
        for path in (*draft.iterdir(), draft):
            keep_permissions(folder / path.relative_to(draft), path)
        try:
            if folder.exists():
                folder.rename(earlier)
            draft.rename(folder)
        finally:
            if earlier.exists() and not folder.exists():
                earlier.rename(folder)
