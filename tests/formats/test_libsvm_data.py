import bz2
import gzip
import lzma

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from widemargin.formats import libsvm_data
from widemargin.formats.libsvm_data import LibsvmFormatError, format_rows, read_libsvm

CLEAN = b"+1 1:0.5 3:-2\n-1\n2.5 2:1e-3\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="data", **options):
        (tmp_path / name).write_bytes(content)
        return read_libsvm(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "data"),
        (CLEAN[:-1], "data"),
        (b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n"), "data"),
        (CLEAN.replace(b"\n", b"\r").replace(b" ", b"\t"), "data"),
        (b"# caf\xe9: 1\n\n  1 qid:4 1:.5  3:-2.#x:y\n-1 # none\n \n25E-1 2:+0.001 \n\n", "data"),
        (gzip.compress(CLEAN, mtime=0), "data.gz"),
        (bz2.compress(CLEAN), "data.bz2"),
        (lzma.compress(CLEAN), "data.XZ"),
    ],
)
def test_every_spelling_gives_the_same_rows(read, content, name):
    rows, labels = read(content, name)
    assert labels.tolist() == [1, -1, 2.5]
    assert rows.toarray().tolist() == [[0, 0.5, 0, -2], [0, 0, 0, 0], [0, 0, 0.001, 0]]


def test_numbers_are_rounded_as_python_rounds_them(read):
    random = np.random.default_rng(0)
    values = random.normal(size=2000) * 10.0 ** random.integers(-30, 30, 2000)
    words = [f"%.{index % 20}{'efg'[index % 3]}" % value for index, value in enumerate(values)]
    words += ["1e-320", "9007199254740993", "0." + "0" * 400 + "1e401", "1e-99999999999999999999"]
    rows, labels = read("".join(f"{word} 7:{word}\n" for word in words).encode())
    assert labels.tolist() == rows.data.tolist() == [float(word) for word in words]


def test_blocks_join_into_what_scikit_learn_reads_and_are_written_back_exactly(tmp_path, read, monkeypatch):
    monkeypatch.setattr(libsvm_data, "BLOCK_CHARACTERS", 100)
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 9)) * (random.random((60, 9)) < 0.3)
    dump_svmlight_file(X, random.normal(size=60), str(tmp_path / "peer"))
    expected, targets = load_svmlight_file(tmp_path / "peer", zero_based=True)
    rows, labels = read_libsvm(tmp_path / "peer")
    for data in (rows, labels), read("".join(format_rows(map(str, labels), rows)).encode()):
        assert np.array_equal(data[0].toarray(), expected.toarray())
        assert np.array_equal(data[1], targets)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("yes 1:1", "expected a number, but found 'yes'"),
        ("1,2 1:1", "expected a number"),
        ("1 2 3", "expected index:value"),
        ("1 1:0,5", "found '1:0,5'"),
        ("1 1:nan", "finite"),
        ("1 1:1e", "expected index:value"),
        ("1 -1:1", "expected index:value"),
        ("1 1:1e999", "too large"),
        ("1 2:1 2:1", "must increase"),
        ("1 99999999999999999999:1", "at most"),
        ("1:1", "no label"),
    ],
)
@pytest.mark.parametrize("block", [4, 1000])
def test_a_bad_line_is_named_with_its_cause(read, monkeypatch, line, cause, block):
    monkeypatch.setattr(libsvm_data, "BLOCK_CHARACTERS", block)
    with pytest.raises(LibsvmFormatError, match=f"at line 5: .*{cause}"):
        read(f"1 1:1\n\n# note\n2 1:1\n{line}\n1 1:1\n".encode())


def test_labels_may_be_optional(read):
    rows, labels = read(b"1:2\n3 2:4\n", require_labels=False)
    np.testing.assert_array_equal(labels, [np.nan, 3])
    assert rows.toarray().tolist() == [[0, 2, 0], [0, 0, 4]]


def test_empty_and_cut_files_are_refused(read):
    with pytest.raises(ValueError, match="no rows"):
        read(b"\n# nothing\n")
    with pytest.raises(ValueError, match="damaged"):
        read(gzip.compress(CLEAN)[:-9], "data.gz")
