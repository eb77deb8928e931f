import gzip

import duckdb
import numpy as np
import pytest

from widemargin.preprocessing.cells import TEXT
from widemargin.tables.writing import write_table

BATCH = {"=name": np.array(["=1+1", "-3", "a,b", "+"], dtype=TEXT), "value": np.array([0.1, -2, 1 / 3, 4])}


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    assert write_table(tmp_path / "out.csv", [BATCH]) == 4
    expected = "'=name,value\n'=1+1,0.1\n-3,-2.0\n\"a,b\",0.3333333333333333\n+,4.0\n"
    assert (tmp_path / "out.csv").read_text() == expected


def test_the_suffix_chooses_the_format(tmp_path):
    write_table(tmp_path / "out.tsv.gz", [BATCH], verbatim=True)
    assert gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()).startswith(b"=name\tvalue\n=1+1\t0.1\n")
    write_table(tmp_path / "out.parquet", [BATCH, BATCH])
    rows = duckdb.read_parquet(str(tmp_path / "out.parquet")).fetchall()
    assert rows == 2 * list(zip(*BATCH.values(), strict=True))


def test_a_failure_leaves_the_old_file_and_prints_no_rows(tmp_path, capsys):
    def failing():
        yield BATCH
        raise ValueError

    path = tmp_path / "out.csv"
    path.write_text("old")
    for output in path, None:
        with pytest.raises(ValueError):
            write_table(output, failing())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    assert capsys.readouterr().out == ""
