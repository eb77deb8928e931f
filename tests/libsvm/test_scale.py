from pathlib import Path

import pytest


@pytest.mark.parametrize("flags", ["", "-l 0", "-l -3 -u 0.5 -y -1 2"])
def test_output_and_range_files_are_libsvms_to_the_byte(ours, theirs, files, flags):
    files()
    assert ours(f"scale {flags} -s ours train").out == theirs(f"scale {flags} -s theirs train").out
    assert Path("ours").read_text() == Path("theirs").read_text()
    restored = ours("scale -l 7 -u 8 -r theirs test")
    assert restored.out == theirs("scale -r ours test").out
    assert "feature index 6" in restored.err


def test_absent_entries_count_as_zero_and_constant_features_go(ours):
    Path("data").write_text("1 1:2 2:7 2000000000:1\n2 2:7\n3 1:4 2:7\n")
    assert ours("scale data").out == "1 2000000000:1 \n2 1:-1 2000000000:-1 \n3 1:1 2000000000:-1 \n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-l 1 -u 1 data", "inconsistent lower/upper specification"),
        ("-y 1 0 data", "inconsistent lower/upper specification"),
        ("-s a -r b data", "cannot use -r and -s simultaneously"),
        ("-s data data", "would overwrite"),
        ("-l zero data", "-l needs a number, not 'zero'"),
        ("-z 1 data", "Unknown option: -z"),
        ("absent", "can't open file absent"),
        ("-r data data", "line 1: a range file needs the marker x"),
    ],
)
def test_mistakes_are_named(ours, line, message):
    Path("data").write_text("1 1:2\n")
    assert message in ours(f"scale {line}", status=1).err
    assert Path("data").read_text() == "1 1:2\n"
