"""Eager Style functions for your own operators."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tvm_ascend.cli.options import Json
from tvm_ascend.cli.terminal import print_json, say


def generate(
    source: Annotated[
        Path, Argument(help="A JSON prototype, a header of REG_OP declarations, or a plugin.")
    ],
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to write.")],
    as_json: Json = False,
) -> None:
    """Write an Eager Style function for each prototype."""
    from tvm_ascend.tools.operators.es_generate import generate

    paths = generate(source, output)
    if as_json:
        print_json({"files": [str(path) for path in paths]})
    else:
        say(f"Wrote {len(paths)} files to {output}.")


COMMANDS = {"generate": generate}
