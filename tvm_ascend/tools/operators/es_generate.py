"""From a file of prototypes to a folder of Eager Style functions."""

from collections import Counter
from pathlib import Path

from op_strategies.base.atomic import write_all
from op_strategies.base.errors import AscendError
from op_strategies.prototype import OpDef, all_ops
from op_strategies.prototype.json_file import read_prototypes
from relay_passes.custom import load_plugin
from tvm_ascend.cann import eager_code, op_classes
from tvm_ascend.cann.reg_op import read_header
from tvm_ascend.es import python_code

_HEADERS = (".h", ".hpp", ".hh", ".inc")


def read_source(source: Path) -> list[OpDef]:
    suffix = source.suffix.lower()
    if suffix == ".json":
        return read_prototypes(source)
    if suffix in _HEADERS:
        return read_header(source)
    if suffix not in (".py", ".so") and not source.is_dir():
        raise AscendError(f"{str(source)!r} is not a .json prototype, a .h header or a plugin.")
    before = set(all_ops())
    load_plugin(source)
    if not (added := [op for op in all_ops() if op not in before]):
        raise AscendError(f"The plugin {str(source)!r} registers no new operator.")
    return added


def generate(source: Path, folder: Path) -> list[Path]:
    """Write the files, in place of those that an earlier run wrote, and return their paths."""
    ops = read_source(source)
    texts = [*python_code.modules(ops).items(), *eager_code.headers(ops)]
    if source.suffix.lower() not in _HEADERS:  # which serves a pass as it is
        texts.append(("op_proto.h", op_classes.users_header(ops)))
    # Some file systems ignore letter case.
    names = Counter(name.lower() for name, _ in texts)
    if clashes := [name for name, count in names.items() if count > 1]:
        raise AscendError(f"{source}: two files would both be called {clashes[0]}.")
    files = {folder / name: text.encode() for name, text in texts}
    for path in files:
        if path.exists() and b"tvm-ascend es generate" not in path.read_bytes()[:400]:
            raise AscendError(f"{str(path)!r} exists, and was not generated. Move it away.")
    write_all(files)
    return list(files)
