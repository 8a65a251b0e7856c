from op_strategies.base.reading import read_up_to


def test_a_short_file_is_read_whole_under_any_limit(tmp_path):
    (tmp_path / "short").write_bytes(b"abc")
    assert read_up_to(tmp_path / "short", 3) == read_up_to(tmp_path / "short", 2**60) == b"abc"


def test_an_endless_file_is_seen_to_be_too_large():
    assert 2**20 < len(read_up_to("/dev/zero", 2**20)) <= 2**21
