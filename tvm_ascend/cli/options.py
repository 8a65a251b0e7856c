"""The options that commands share.

A command takes a whole group, such as `ModelOptions`, by naming its class as a parameter's type.
"""

import dataclasses
import functools
import inspect
import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from typer import Argument, Option

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import DEFAULT_SOC, soc_names
from tvm_ascend.cann.atc import values as atc_values


def option(metavar: str, meaning: str, *names: str, default: Any = None, **limits: Any) -> Any:
    """Declares an option, as the default of its parameter. With `default=...` it is required."""
    return Option(default, *names, metavar=metavar, help=meaning, **limits)


def flag(name: str, meaning: str, default: bool | None = False) -> Any:
    return Option(default, name, help=meaning)


def output_option(metavar: str, meaning: str, default: Any = None) -> Any:
    return option(metavar, meaning, "-o", "--output", default=default)


def _atc(name: str, metavar: str, meaning: str) -> Any:
    return option(metavar, f"As in ATC: {meaning}", f"--{name}")


JSON = flag("--json", "Print JSON, for programs to read.")
INPUTS = option("FILES", "An .npz file, or .npy, .pb or .bin files as A,B or NAME=A,NAME=B.")


@dataclass(frozen=True, kw_only=True)
class AtcOptions:
    """The options of the vendor's compiler that have no other spelling here."""

    input_shape: str | None = _atc(
        "input_shape", "SHAPES", '"a:1,3,224,224;b:-1,8", over those of the file.'
    )
    dynamic_batch_size: str | None = _atc(
        "dynamic_batch_size", "SIZES", '"1,4,8" for the -1 of each input.'
    )
    dynamic_image_size: str | None = _atc(
        "dynamic_image_size", "SIZES", '"224,224;448,448" for its two.'
    )
    dynamic_dims: str | None = _atc("dynamic_dims", "SIZES", '"1,32;4,64" for every -1 in turn.')
    keep_dtype: Path | None = _atc("keep_dtype", "FILE", "nodes to hold in fp32, one a line.")
    out_nodes: str | None = _atc("out_nodes", "NODES", '"node:0;tensor" become the outputs.')
    output_type: str | None = _atc(
        "output_type", "TYPES", 'FP16 for all outputs, or "node:0:FP16".'
    )

    @property
    def edits_the_file(self) -> bool:
        return bool(self.input_shape or self.out_nodes or self.output_type)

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

    path: Path = Argument(metavar="MODEL", help="An ONNX file, PyTorch's .pt2, or a saved model.")
    shape: list[str] | None = option(
        "NAME:SIZES", "The shape of an input, as x:1,3,224,224 or x:1~8,3,224,224. Repeatable."
    )
    soc: str | None = option(
        "CHIP", f"{', '.join(soc_names())}, or a TOML file. Default: {DEFAULT_SOC}."
    )
    precision: str | None = option("origin|fp16", "Default: origin, the model's own dtypes.")
    keep_fp32: list[str] | None = option("NODE...", "Under fp16, hold these nodes in fp32.")
    records: Path | None = option("FILE", "Use the tilings that `tune` found.")
    opt_level: int | None = option(
        "N", "0 turns the rewrites and fusion off. Default: 2.", min=0, max=4
    )
    disable_pass: list[str] | None = option("NAME", "Skip this pass. Repeatable.")
    plugin: list[Path] | None = option(
        "PATH", "Load custom passes or operators, or build a project. Repeatable."
    )
    pass_summary: bool | None = flag(
        "--pass-summary", "Say what each pass rewrote and declined.", None
    )
    check_passes: bool | None = flag(
        "--check-passes", "Stop at a pass that changes the values.", None
    )
    max_trips: int | None = option("N", "Stop a Loop that goes on for longer.", min=1)
    dim: list[str] | None = option(
        "NAME=SIZE", "A free dimension, as batch=1, or its range, as length=0~512. Repeatable."
    )

    @property
    def shapes(self) -> dict[str, tuple[int | str, ...]]:
        """A size that is text is a range, or -1."""
        shapes: dict[str, tuple[int | str, ...]] = {}
        for text in self.shape or ():
            # The name may hold colons itself, and a scalar has no sizes.
            name, _, listed = text.rpartition(":")
            if not name or (sizes := atc_values.sizes_in(listed)) is None:
                raise AscendError(f"--shape {text!r} is not of the form x:1,3,224,224.")
            if name in shapes:
                raise AscendError(f"--shape is given twice for {name!r}.")
            shapes[name] = sizes
        declared = atc_values.input_sizes(self.input_shape or "")
        if self.listed_shapes:  # which fill in the free sizes
            declared = {n: s for n, s in declared.items() if None not in self.declared_shapes[n]}
        return declared | shapes

    @property
    def dims(self) -> dict[str, str]:
        dims: dict[str, str] = {}
        for text in self.dim or ():
            name, _, size = (part.strip() for part in text.rpartition("="))
            if not name:
                raise AscendError(f"--dim {text!r} is not of the form batch=1 or length=0~512.")
            if name in dims:
                raise AscendError(f"--dim is given twice for {name!r}.")
            dims[name] = size
        return dims


def command_line(command: str, options: ModelOptions, *more: str) -> str:
    """What to type in a shell for `command` to get these options."""
    path = str(options.path)
    words = ["tvm-ascend", command, os.path.join(".", path) if path.startswith("-") else path]
    for name, given in vars(options).items():
        if name != "path" and given is not None:
            for value in given if isinstance(given, list) else [given]:
                words += [flag_of(name)] if value is True else [flag_of(name), str(value)]
    return shlex.join([*words, *more])


def flag_of(field: str) -> str:
    """ATC's options have underscores, and ours hyphens."""
    return f"--{field if field in vars(AtcOptions()) else field.replace('_', '-')}"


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
