import gzip

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from widemargin.tables.writing import write_table

BATCH = {"=name": pa.array(["=1+1", "-3", "a,b", "+"]), "value": np.array([0.1, -2, 1 / 3, 4])}


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    assert write_table(tmp_path / "out.csv", [BATCH]) == 4
    expected = "'=name,value\n'=1+1,0.1\n-3,-2\n\"a,b\",0.3333333333333333\n+,4\n"
    assert (tmp_path / "out.csv").read_text() == expected


def test_the_suffix_chooses_the_format(tmp_path):
    write_table(tmp_path / "out.tsv.gz", [BATCH], verbatim=True)
    assert gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()).startswith(b"=name\tvalue\n=1+1\t0.1\n")
    write_table(tmp_path / "out.parquet", [BATCH, BATCH])
    rows = duckdb.read_parquet(str(tmp_path / "out.parquet")).fetchall()
    assert rows == 2 * list(zip(*(cells.tolist() for cells in BATCH.values()), strict=True))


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


def test_parquet_takes_what_csv_takes_and_keeps_the_files_mode(tmp_path):
    (path := tmp_path / "out.parquet").touch(mode=0o600)
    columns = {"Prediction": ['"' + "x" * 3_000_000], "prediction": [""]}
    write_table(path, [{name: pa.array(cells) for name, cells in columns.items()}])
    assert parquet.read_table(path).to_pydict() == columns
    assert path.stat().st_mode & 0o777 == 0o600
