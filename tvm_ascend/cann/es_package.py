"""What `add_es_library` runs: python -m tvm_ascend.cann.es_package NAME OUTPUT [SOURCE...].

It writes the C++ functions of the operators that the sources declare, and the wheel that makes
`ge.es.<name>` importable. The Python functions need no files: they come from the registry.
"""

import re
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

from op_strategies.base.atomic import replacing, write_all
from op_strategies.base.errors import AscendError
from op_strategies.base.reading import read_text
from op_strategies.prototype.spellings import identifier
from tvm_ascend.cann import eager_code
from tvm_ascend.cann.reg_op import read_header

PLUGIN_GROUP = "ge.es.plugins"


def write_package(name: str, output: Path, sources: Sequence[Path]) -> None:
    ops = {op.name: op for path in _declaring(sources) for op in read_header(path)}
    if sources and not ops:
        raise AscendError(f"The sources of {name} have no REG_OP declaration.")
    headers = dict(map(eager_code.cpp_header, ops.values()))
    if ops:
        headers[f"{name}_ops.h"] = eager_code.gathering(list(headers))
    write_all({output / "include" / identifier(name) / k: v.encode() for k, v in headers.items()})
    (output / "whl").mkdir(parents=True, exist_ok=True)
    info = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[{PLUGIN_GROUP}]\n{name.removeprefix('es_')} = ge.es.all\n",
        "RECORD": "",
    }
    path = output / "whl" / f"{name}-1.0.0-py3-none-any.whl"
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as wheel:
        for member, text in info.items():
            wheel.writestr(f"{name}-1.0.0.dist-info/{member}", text)


def _declaring(sources: Sequence[Path]) -> list[Path]:
    """Those of the sources, and of the headers that they include from beside them, with REG_OP."""
    found, declaring = [path.resolve() for path in sources], []
    for path in found:
        text = read_text(path, "the source")
        declaring += [path] * bool(re.search(r"^\s*REG_OP\s*\(", text, re.M))
        for name in re.findall(r'^\s*#\s*include\s*"([^"\0]+)"', text, re.M):
            if (header := (path.parent / name).resolve()).is_file() and header not in found:
                found.append(header)
    return declaring


if __name__ == "__main__":
    try:
        write_package(sys.argv[1], Path(sys.argv[2]), list(map(Path, sys.argv[3:])))
    except AscendError as error:
        sys.exit(f"Error: {error}")
