import pytest

from op_strategies.base.errors import AscendError
from relay_passes import load_plugin
from relay_passes.custom.plugins import active_passes

PLUGIN = "from relay_passes import custom_pass\ncustom_pass({!r})(lambda graph, context: None)\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(path, text=None):
        file = tmp_path / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(PLUGIN.format(file.stem) if text is None else text)
        return file

    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path))
    return write


def names():
    return [declared.name for declared in active_passes()]


def test_vendors_and_files_load_in_text_order_and_all_else_is_skipped(write, tmp_path):
    for path in ("b/{}/first.py", "a/{}/p9.py", "a/{}/p10.py", "a/{}/Z.py", "B/{}/upper.py"):
        write("vendors/" + path.format("custom_fusion_passes"))
    for path in ("a/{}/sub.py/x.py", "a/{}/x.py.bak", "a/{}/x.txt", "a/deep/{}/x.py", "config.ini"):
        write("vendors/" + path.format("custom_fusion_passes"), "raise RuntimeError")
    (tmp_path / "vendors/a/custom_fusion_passes/link.py").symlink_to(write("elsewhere/target.txt"))
    (tmp_path / "vendors/c").symlink_to(write("other/custom_fusion_passes/linked.py").parents[1])
    load_plugin(write("asked.py"))
    assert names() == ["upper", "Z", "target", "p10", "p9", "first", "linked", "asked"]
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_file_runs_once_until_it_changes_and_its_passes_go_with_it(write, capsys):
    file = write("vendors/a/custom_fusion_passes/p.py", "print('ran')\n" + PLUGIN.format("Old"))
    load_plugin(file)
    assert names() == names() == ["Old"]
    assert capsys.readouterr().out == "ran\n"
    other = write("vendors/a/custom_fusion_passes/q.py")
    assert names() == ["Old", "q"]
    other.write_text(PLUGIN.format("New"))
    assert names() == ["Old", "New"]
    other.unlink()
    assert names() == ["Old"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def broken(:", "SyntaxError"),
        (PLUGIN.format("Half") + "import no_such_module", "no_such_module.*line 3"),
        ("raise SystemExit", "SystemExit"),
    ],
)
def test_a_plugin_that_fails_to_load_is_named_and_leaves_nothing(write, text, cause):
    file = write("vendors/a/custom_fusion_passes/bad.py", text)
    for _ in range(2):
        with pytest.raises(AscendError, match=f"bad.py' failed to load: .*{cause}"):
            names()
    file.unlink()
    assert names() == []


def test_missing_files_and_other_kinds_are_named(write, tmp_path):
    with pytest.raises(AscendError, match=r"gone\.py.*no such file"):
        load_plugin(tmp_path / "gone.py")
    with pytest.raises(AscendError, match=r"does not end in \.py"):
        load_plugin(write("notes.txt"))


def test_two_passes_of_one_name_are_refused(write):
    write("vendors/a/custom_fusion_passes/same.py")
    write("vendors/b/custom_fusion_passes/same.py")
    with pytest.raises(AscendError, match=r"named 'same': in .*/a/.* and in .*/b/"):
        names()
