import bz2
import gzip
import lzma
import random
import re

import duckdb
import numpy as np
import pytest

from widemargin.preprocessing.numbers import read_number
from widemargin.preprocessing.spelling import MISSING
from widemargin.tables import tidying
from widemargin.tables.heading import ReadOptions
from widemargin.tables.reading import joined, read_batches

LENGTHS = [1.5 + place / 4 for place in range(24)]
MASSES = [1000 + 125 * place for place in range(24)]
KINDS = ["oak", "elm", "ash"] * 8
BODY = "".join(f"{row[0]},{row[1]},{row[2]}\n" for row in zip(LENGTHS, MASSES, KINDS, strict=True))
CLEAN = "length,body_mass,kind\n" + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(tmp_path, notes):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return joined(read_batches(path, ReadOptions(**options), notes.append))

    return read


def assert_clean(table, names=("length", "body_mass", "kind")):
    length, mass, kind = table.require(names)
    assert len(table.columns) == 3
    assert table.numbers(length, MISSING).tolist() == LENGTHS
    assert table.numbers(mass, MISSING).tolist() == MASSES
    assert [table.text(kind, row) for row in range(len(table))] == KINDS


SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": re.sub(r";(\d)(\d{3});", r";\1.\2;", GERMAN),
    "thousands commas": re.sub(r",(\d)(\d{3}),", r',"\1,\2",', CLEAN),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Trees, by kind; 2024\n\n" + CLEAN,
    "padded title": "Trees;;\n;;\n" + GERMAN,
    "empty rows": CLEAN.replace("elm\n", "elm\n,,\n\n  \n"),
    "spaces and case": " Length , BODY MASS , Kind \n" + BODY.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "mixed line ends": CLEAN.replace("elm\n", "elm\r\n"),
    "padded quotes": re.sub(r",([a-z]+)\n", r',  "\1"\n', CLEAN),
    "all quoted": re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_spreadsheets_save_it_gives_the_clean_table(read, form):
    assert_clean(read(SAVED_AS[form]))


HEADER, HALF = "length,body_mass,kind\n", BODY.index("4.5,")
JOINED = {
    "header again": (HEADER + BODY[:HALF] + HEADER + BODY[HALF:], "header again, the first at line 14"),
    "and a byte-order mark": (HEADER + BODY[:HALF] + "\ufeff" + HEADER.title() + BODY[HALF:], "header again"),
    "a column twice": (re.sub(r"(,\w+)\n", r"\1\1\n", CLEAN), "'kind' is there twice"),
    "units": (HEADER + "m,kg/m3,\n" + BODY, "units or dashes in place of data, the first at line 2"),
    "dashes": (HEADER + "-,-,-\n" + BODY, "1 row with units"),
    "all of them": (
        "".join(f"{HEADER}(m),g,-\n---,---,---\n{part}" for part in (BODY[:HALF], BODY[HALF:])),
        "4 rows",
    ),
}


@pytest.mark.parametrize("form", JOINED)
def test_a_joined_file_gives_the_clean_table_and_a_note(read, notes, form):
    content, note = JOINED[form]
    assert_clean(read(content))
    assert note in " ".join(notes)


@pytest.mark.parametrize("row", ["NA,NA,NA", "heavy,NA,oak", "-,-,oak", "-,3,yew"])
def test_a_first_row_of_data_is_not_taken_for_units(read, row):
    assert len(read(f"{HEADER}{row}\n{BODY}")) == 25


def test_a_line_of_several_megabytes(read):
    table = read(CLEAN.replace(",", "\t").replace("elm", "long " * 600_000, 1))
    assert table.numbers("length", MISSING).tolist() == LENGTHS
    assert len(table.text("kind", 1)) == 2_999_999


def test_tab_separated_text_may_have_stray_quotes(read):
    table = read('label\ttext\nham\t"Hello," he said\nspam\t"Win\nham\tfine\n')
    assert table.columns["text"].to_pylist() == ['"Hello," he said', '"Win', "fine"]


def test_an_irregular_line_far_down_loses_and_repeats_no_row(read, monkeypatch):
    monkeypatch.setattr(tidying, "BATCH_CELLS", 5000)
    rows = [f"{row},{'x' * 100}\n" for row in range(100_000)]
    table = read("a,b\n" + "".join([*rows[:-5], "\n  \n", *rows[-5:]]))
    assert table.numbers("a", MISSING).tolist() == list(range(100_000))
    assert table.line(99_999) == "line 100,003"


def test_parquet_of_any_type(read, tmp_path):
    columns = "1.50::DECIMAL(4, 2) a, true b, DATE '2024-01-05' c, [1, 2] d, NULL::INT e, 0.1::FLOAT f"
    duckdb.sql(f"SELECT {columns}").write_parquet(str(tmp_path / "made.parquet"))
    table = read((tmp_path / "made.parquet").read_bytes(), "data.parquet")
    assert [table.text(name, 0) for name in "abcdef"] == ["1.50", "true", "2024-01-05", "[1, 2]", "", "0.1"]


@pytest.mark.parametrize("text", [BODY, GERMAN.split("\n", 1)[1], "Trees\n" + BODY])
def test_a_file_with_no_header_keeps_its_first_row(read, text):
    assert_clean(read(text), ["column1", "column2", "column3"])


def test_a_missing_value_in_the_first_row_is_no_header(read):
    assert len(read("?,?,oak\n" + BODY)) == 25


def test_words_alone_show_whether_there_is_a_header(read):
    rows = "a,x\nb,y\n" * 10
    assert len(read(rows)) == len(read("first,second\n" + rows)) == 20


def test_numbers_can_be_names(read):
    assert list(read("0,1,kind\n" + BODY).columns) == ["0", "1", "kind"]
    assert list(read("2019,2020\n1,2\n3,4\n", target="2020").columns) == ["2019", "2020"]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_text(read, suffix, module):
    assert_clean(read(module.compress(CLEAN.encode()), f"data.csv.{suffix}"))
    with pytest.raises(ValueError, match="damaged"):
        read(module.compress(CLEAN.encode())[:-20], f"data.csv.{suffix}")


def test_parquet_under_a_name_that_looks_like_a_pattern(read, tmp_path):
    read(CLEAN)
    duckdb.read_csv(str(tmp_path / "data.csv")).write_parquet(str(tmp_path / "made.parquet"))
    assert_clean(read((tmp_path / "made.parquet").read_bytes(), "data[1].parquet"))


def test_libsvm_text_is_recognised_by_its_content(read):
    table = read("+1 1: 0.5 3:\t2\n-1 2:1\n", "heart")
    assert table.columns["label"].to_pylist() == ["1", "-1"]
    assert table.matrix.toarray().tolist() == [[0, 0.5, 0, 2], [0, 0, 1, 0]]


def test_flags_settle_the_rest(read):
    assert_clean(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    assert_clean(read(CLEAN.replace(",", "   "), separator=" "))
    assert_clean(read("a,b,c\n" + CLEAN, skip=1))
    assert read("a;b\n1.234;x\n", decimal=",").numbers("a", MISSING).tolist() == [1234]
    assert read("a;b\n1,234;x\n", decimal=",").numbers("a", MISSING).tolist() == [1.234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("length,kind\n", "no rows"),
        (CLEAN + "\n1,2\n", "line 27 has 2 cells"),
        (CLEAN + "1,2,oak,4\n", "line 26 has 4 cells"),
        (CLEAN + '1,2,"oak\n3,4,elm\n', "line 26: a quote"),
        ("length,length,kind\n" + BODY, "more than one column is called 'length'"),
        (CLEAN.replace("oak", "chêne").encode("cp1252"), "--encoding"),
        (b"PK\x03\x04", "save the table as CSV"),
        (b"PAR1 and no more", "data.csv"),
        ("length;kind\n1.234;oak\n", "--decimal"),
        ("length;kind\n1,234;oak\n", "line 2, column 'length'.*--decimal"),
        (CLEAN + "about 3,2,oak\n", "line 26, column 'length'.*--missing"),
        (CLEAN + "1_0,2,oak\n", "isn't a number"),
        (CLEAN + "inf,2,oak\n", "too large"),
        (CLEAN + "body_mass,length,kind\n", "line 26 is the header again, in another order"),
        ("Title\n\n" + CLEAN + '\n1,2,"two\nlines"\nx,2,oak\n', "line 31, column 'length'"),
    ],
    ids=range(16),
)
def test_what_is_wrong_or_in_doubt_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content).numbers("length", MISSING)


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [("$1,200.50", ".", 1200.5), ("1 200,5 €", ",", 1200.5), ("45%", ".", 0.45), ("−1,5E3", ",", -1500)],
)
def test_formatted_numbers(text, mark, value):
    assert read_number(text, mark) == value


def test_batches_are_bounded_and_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(tidying, "BATCH_CELLS", 600)
    path = tmp_path / "long.csv"
    path.write_text("a,b\n" + "".join(f"{row},x\n" for row in range(3000)))
    batches = list(read_batches(path, ReadOptions(), print))
    assert max(map(len, batches)) == 300
    assert np.concatenate([batch.numbers("a", MISSING) for batch in batches]).tolist() == list(range(3000))


def test_damaged_files_end_in_a_table_or_a_clear_error(read):
    generator, refused = random.Random(0), 0
    for _ in range(60):
        content = bytearray(generator.choice([CLEAN, GERMAN, BODY]).encode()[: generator.randrange(1, 200)])
        for _ in range(generator.randrange(6)):
            content[generator.randrange(len(content))] = generator.choice(b',;"\n\r\t\0\xff :')
        try:
            assert len(read(bytes(content))) > 0
        except ValueError as error:
            assert "data.csv" in str(error)
            refused += 1
    assert 0 < refused < 60
