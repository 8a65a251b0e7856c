"""Eager Style functions for your own operators."""

from pathlib import Path

from typer import Argument

from tvm_ascend.cli.options import JSON, output_option
from tvm_ascend.cli.terminal import print_json, say


def generate(
    source: Path = Argument(help="A JSON prototype, a header of REG_OP declarations, or a plugin."),
    output: Path = output_option("DIR", "The folder to write.", default=...),
    as_json: bool = JSON,
) -> None:
    """Write an Eager Style function for each prototype."""
    from tvm_ascend.tools.operators.es_generate import generate

    paths = generate(source, output)
    if as_json:
        print_json({"files": [str(path) for path in paths]})
    else:
        say(f"Wrote {len(paths)} files to {output}.")


COMMANDS = {"generate": generate}
