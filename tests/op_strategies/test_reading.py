import pytest

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import MIB, check_version, read_bytes, read_text


def test_a_short_file_is_read_whole_under_any_limit(tmp_path):
    (path := tmp_path / "short").write_bytes(b"abc")
    assert read_bytes(path, "the file", 3) == read_bytes(path, "the file", 2**60) == b"abc"


def test_a_large_or_endless_file_is_refused(tmp_path):
    (large := tmp_path / "large").write_bytes(bytes(MIB + 1))
    for path in (large, "/dev/zero"):
        with pytest.raises(AscendError, match=f"the list '{path}': it is larger than 1 MiB"):
            read_bytes(path, "the list", MIB)


@pytest.mark.parametrize(("name", "cause"), [("gone", "there is no such file"), ("", "directory")])
def test_what_cannot_be_read_is_named(tmp_path, name, cause):
    with pytest.raises(AscendError, match=f"Cannot read the list .*{cause}"):
        read_text(tmp_path / name, "the list")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_text_is_read_as_editors_save_it(tmp_path, encoding):
    (path := tmp_path / "text").write_bytes("\ufeff卷积\r\nb\rc\n".encode(encoding))
    assert read_text(path, "the list") == "卷积\nb\nc\n"


def test_a_comment_in_another_encoding_spoils_only_itself(tmp_path):
    (path := tmp_path / "text").write_bytes("a // 卷积\nb".encode("gbk"))
    first, second = read_text(path, "the header").split("\n")
    assert first.startswith("a // ") and second == "b"


def test_older_versions_pass_and_newer_ones_do_not():
    for version in (1, 2, 3):
        check_version("It", version, 3)
    with pytest.raises(AscendError, match="version 4, and this tvm-ascend reads up to version 3"):
        check_version("It", 4, 3)
