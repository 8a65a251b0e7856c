"""The file of ATC's `--keep_dtype`: on each line a node's name, or `OpType::` and a type."""

import os
import re
from collections.abc import Iterable, Mapping

from op_strategies.base.atomic import replacing
from op_strategies.base.errors import AscendError, suggestion
from op_strategies.base.reading import read_text
from op_strategies.prototype.registry import facts_of_type

_TYPE = "OpType::"


def read_keep_dtype(path: str | os.PathLike[str], types: Mapping[str, str]) -> frozenset[str]:
    """The nodes that the file names. `types` holds the type of each node of the model."""
    nodes: set[str] = set()
    for number, line in enumerate(read_text(path, "the --keep_dtype file").split("\n"), 1):
        bare = re.split(r"(?:^|\s)#", line)[0].strip()
        entry = next((name for name in (line, line.strip()) if name in types), bare)
        place = f"Line {number} of {os.fspath(path)!r}"
        if entry in types:
            nodes.add(entry)
        elif entry.lower().startswith(_TYPE.lower()):
            if not (found := _of_type(entry[len(_TYPE) :].strip(), types)):
                known = ", ".join(sorted(set(types.values())))
                raise AscendError(f"{place}: no node has the type of {entry!r}. There are {known}.")
            nodes |= found
        elif entry:
            hint = suggestion(entry[:200], [*types, *(_TYPE + each for each in types.values())])
            raise AscendError(f"{place}: the model has no node {entry[:200]!r}.{hint}")
    return frozenset(nodes)


def _of_type(name: str, types: Mapping[str, str]) -> set[str]:
    plain = name.removesuffix("D").removesuffix("V2").removesuffix("V3")  # SoftmaxV2, ReduceMeanD

    def is_meant(kind: str) -> bool:
        cann = facts_of_type(kind).cann
        return kind in (name, plain) or name in (*cann.aliases, *cann.becomes)

    return {node for node, kind in types.items() if is_meant(kind)}


def write_keep_dtype(path: str | os.PathLike[str], nodes: Iterable[str]) -> None:
    lines = list(nodes)
    for name in lines:
        if "\n" in name or "\r" in name or "\0" in name:
            raise AscendError(f"A --keep_dtype file has a name a line, so cannot hold {name!r}.")
    with replacing(path) as draft:
        draft.write_text("".join(f"{name}\n" for name in lines), "utf-8")
