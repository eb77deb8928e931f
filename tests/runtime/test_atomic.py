import os

import pytest

from widemargin.runtime.atomic import atomic_path, refuse_overwriting


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "out.csv"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_a_write_keeps_suffixes_permissions_and_links(tmp_path):
    target, link = tmp_path / "out.csv.gz", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    with atomic_path(link) as temporary:
        assert temporary.name.endswith(".csv.gz")
        temporary.write_text("new")
    assert link.is_symlink()
    assert target.read_text() == "new"
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with atomic_path(tmp_path / "pipe") as path:
        assert path == tmp_path / "pipe"
    assert path.is_fifo()


def test_a_missing_folder_fails_on_entry_and_names_the_output(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent/out"), atomic_path(tmp_path / "absent" / "out"):
        pytest.fail("the work started")


def test_an_output_that_is_an_input_is_refused(tmp_path):
    (tmp_path / "data").touch()
    (tmp_path / "link").symlink_to(tmp_path / "data")
    refuse_overwriting(tmp_path / "other", tmp_path / "data")
    with pytest.raises(ValueError, match="would overwrite"):
        refuse_overwriting(tmp_path / "link", tmp_path / "data")
