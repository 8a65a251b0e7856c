"""The options that commands share.

A command takes a whole group, such as `ModelOptions`, by naming its class as a parameter's type.
"""

import dataclasses
import functools
import inspect
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import DEFAULT_SOC, soc_names
from tvm_ascend.cann.atc import values as atc_values

Json = Annotated[bool, Option("--json", help="Print JSON, for programs to read.")]
Inputs = Annotated[
    Path | None,
    Option(
        metavar="FILES", help="An .npz file, or .npy, .pb or .bin files as A,B or NAME=A,NAME=B."
    ),
]


def _atc(name: str, metavar: str, meaning: str) -> Any:
    return Option(f"--{name}", metavar=metavar, help=f"As in ATC: {meaning}")


@dataclass(frozen=True, kw_only=True)
class AtcOptions:
    """The options of the vendor's compiler that have no other spelling here."""

    input_shape: Annotated[
        str | None, _atc("input_shape", "SHAPES", '"a:1,3,224,224;b:-1,8", over those of the file.')
    ] = None
    dynamic_batch_size: Annotated[
        str | None, _atc("dynamic_batch_size", "SIZES", '"1,4,8" for the -1 of each input.')
    ] = None
    dynamic_image_size: Annotated[
        str | None, _atc("dynamic_image_size", "SIZES", '"224,224;448,448" for its two.')
    ] = None
    dynamic_dims: Annotated[
        str | None, _atc("dynamic_dims", "SIZES", '"1,32;4,64" for every -1 in turn.')
    ] = None
    keep_dtype: Annotated[
        Path | None, _atc("keep_dtype", "FILE", "nodes to hold in fp32, one a line.")
    ] = None
    out_nodes: Annotated[
        str | None, _atc("out_nodes", "NODES", '"node:0;tensor" become the outputs.')
    ] = None
    output_type: Annotated[
        str | None, _atc("output_type", "TYPES", 'FP16 for all outputs, or "node:0:FP16".')
    ] = None

    @property
    def declared_shapes(self) -> dict[str, atc_values.Shape]:
        return atc_values.input_shapes(self.input_shape or "")

    @property
    def listed_shapes(self) -> list[dict[str, Any]]:
        """One set of shapes for each choice of a --dynamic option."""
        given = {k: v for k, v in vars(self).items() if k.startswith("dynamic_") and v is not None}
        if len(given) > 1:
            raise AscendError(f"Give only one of {', '.join(f'--{name}' for name in given)}.")
        return atc_values.listed_shapes(*given.popitem(), self.declared_shapes) if given else []


@dataclass(frozen=True)
class ModelOptions(AtcOptions):
    """Which model, and how to compile it. None stands for the default, or a saved model's own."""

    path: Annotated[Path, Argument(metavar="MODEL", help="An ONNX file, or a saved model.")]
    shape: Annotated[
        list[str] | None,
        Option(metavar="NAME:SIZES", help="The shape of an input, as x:1,3,224,224. Repeatable."),
    ] = None
    soc: Annotated[
        str | None,
        Option(
            metavar="CHIP",
            help=f"{', '.join(soc_names())}, or a TOML file. Default: {DEFAULT_SOC}.",
        ),
    ] = None
    precision: Annotated[
        str | None, Option(metavar="origin|fp16", help="Default: origin, the model's own dtypes.")
    ] = None
    keep_fp32: Annotated[
        list[str] | None,
        Option(metavar="NODE...", help="Under fp16, hold these nodes in fp32."),
    ] = None
    records: Annotated[
        Path | None, Option(metavar="FILE", help="Use the tilings that `tune` found.")
    ] = None
    opt_level: Annotated[
        int | None,
        Option(metavar="N", min=0, max=4, help="0 turns the rewrites and fusion off. Default: 2."),
    ] = None
    disable_pass: Annotated[
        list[str] | None, Option(metavar="NAME", help="Skip this pass. Repeatable.")
    ] = None
    plugin: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Load custom passes or operators. Repeatable."),
    ] = None
    pass_summary: Annotated[
        bool | None, Option("--pass-summary", help="Say what each pass rewrote and declined.")
    ] = None
    check_passes: Annotated[
        bool | None, Option("--check-passes", help="Stop at a pass that changes the values.")
    ] = None
    max_trips: Annotated[
        int | None, Option(metavar="N", min=1, help="Stop a Loop that goes on for longer.")
    ] = None

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        for text in self.shape or ():
            # The name may hold colons itself, and a scalar has no sizes.
            match = re.fullmatch(r"(.+):\s*([0-9]{1,18}(?:\s*,\s*[0-9]{1,18})*)?\s*", text, re.S)
            if match is None:
                raise AscendError(f"--shape {text!r} is not of the form x:1,3,224,224.")
            if match[1] in shapes:
                raise AscendError(f"--shape is given twice for {match[1]!r}.")
            shapes[match[1]] = tuple(map(int, match[2].split(","))) if match[2] else ()
        fixed: dict[str, Any] = {n: s for n, s in self.declared_shapes.items() if None not in s}
        return fixed | shapes


def spread_lists(arguments: Sequence[str]) -> list[str]:
    """Repeats `--keep-fp32` before each of its nodes, which end at an option or at a file."""
    spread: list[str] = []
    for word in arguments:
        goes_on = spread[-2:-1] == ["--keep-fp32"] and not word.startswith("-")
        spread += ["--keep-fp32", word] if goes_on and not os.path.isfile(word) else [word]
    return spread


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as typer needs it: with one parameter for each field of each dataclass."""
    declared = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in declared if dataclasses.is_dataclass(p.annotation)
    }
    parameters = [
        part.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for p in declared
        for part in (
            inspect.signature(p.annotation).parameters.values() if p.name in groups else [p]
        )
    ]

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        for name, group in groups.items():
            fields = {field: values.pop(field) for field in inspect.signature(group).parameters}
            values[name] = group(**fields)
        command(**values)

    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {p.name: p.annotation for p in parameters}
    return expanded
