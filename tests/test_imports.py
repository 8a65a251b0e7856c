"""What import-linter's layers cannot see: cycles inside a layer, and imports by name."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
PACKAGES = ("op_strategies", "relay_passes", "tvm_ascend")
MAY_IMPORT_BY_NAME = {
    "op_strategies/__init__.py": "`import tvm` loads it, so its public names wait until asked for",
    "tvm_ascend/__init__.py": "the same",
    "op_strategies/catalogue.py": "a new file in ops/ needs no entry in a list",
    "tvm_ascend/frontend/converters/__init__.py": "nor does a new file of converters",
    "tvm_ascend/hooks/relay.py": "it is the importer of tvm.relay",
    "tvm_ascend/hooks/old_names.py": "it stands in for a module of TVM only if that is absent",
}


def files_using(*names):
    def uses(path):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        used = {
            ast.unparse(n) for n in nodes if isinstance(n, ast.Name | ast.Attribute | ast.alias)
        }
        return not used.isdisjoint(names)

    paths = (path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    return {path.relative_to(ROOT).as_posix() for path in paths if uses(path)}


def test_no_modules_import_each_other():
    """Imports inside functions and under TYPE_CHECKING count. The error lists a cycle."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "tvm_ascend.model" in graphlib.TopologicalSorter(imports).static_order()


def test_imports_by_name_are_the_listed_ones():
    found = files_using("importlib.import_module", "import_module", "pkgutil", "__import__")
    assert found == MAY_IMPORT_BY_NAME.keys()


def test_only_the_hooks_change_tvm_or_the_interpreter():
    changes = ("register_error", "register_global_func", "register_tag")
    owners = ("", "tvm.", "tvm.target.", "tvm_ffi.")
    found = files_using(
        *(owner + change for owner in owners for change in changes),
        *("sys.meta_path", "sys.setrecursionlimit"),
    )
    assert {str(Path(file).parent) for file in found} == {"tvm_ascend/hooks"}


def test_the_simulators_build_imports_no_dependency(tmp_path):
    """pip builds before it installs them."""
    script, header = ROOT / "tvm_ascend/runtime/native/isa_tables.py", tmp_path / "tables.h"
    subprocess.run([sys.executable, "-S", script, header], env={"PYTHONPATH": ROOT}, check=True)
    assert header.stat().st_size
