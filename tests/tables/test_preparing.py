import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from widemargin.preprocessing.cells import as_cells
from widemargin.preprocessing.columns import CategoryColumn, NumberColumn, Preprocessing
from widemargin.preprocessing.encoding import encode
from widemargin.preprocessing.table import Table
from widemargin.tables.column_options import ColumnOptions
from widemargin.tables.columns import Kind
from widemargin.tables.dataset import prepare
from widemargin.tables.fitting import fit_preprocessing
from widemargin.tables.targets import Task
from widemargin.training import splitting

COUNT = 60
NOISE = np.random.default_rng(0).normal(size=COUNT).round(3).tolist()
LABELS = ["no", "yes"] * 30


def prepared(target=LABELS, asked=(), task=None, notes=None, **columns):
    columns = {"noise": NOISE, **columns, "y": target}
    texts = {name: as_cells(list(map(str, cells))) for name, cells in columns.items()}
    tell = ([] if notes is None else notes).append
    return prepare(Table(texts, np.arange(COUNT) + 2), ColumnOptions("y", task, dict(asked)), tell)


@pytest.mark.parametrize(
    ("cells", "kind", "detail"),
    [
        (["?", "#DIV/0!", *NOISE[2:]], Kind.NUMBERS, "2 missing values"),
        (["red", "green", "blue"] * 20, Kind.CATEGORIES, "'red'"),
        (["1", "2", "3+"] * 20, Kind.CATEGORIES, "because of '3+'"),
        (["A11", "A12", "A13"] * 20, Kind.CATEGORIES, "'A11'"),
        (range(100, 160), Kind.LEFT_OUT, "identifier"),
        ([f"C-{row}" for row in range(COUNT)], Kind.LEFT_OUT, "identifier"),
        ([f"a remark about row {row} here" for row in range(COUNT)], Kind.TEXT, "TF-IDF"),
        (["2024-01-05", "2024-02-11", "2024-03-01"] * 20, Kind.LEFT_OUT, "dates"),
        (["5 Jan 2024", "11.02.2024", "3/1/24"] * 20, Kind.LEFT_OUT, "dates"),
        ([f"Patient {row}" for row in range(COUNT)], Kind.LEFT_OUT, "identifier"),
        ([f"{row} {'ABCDEFGH'[row % 8]} Road" for row in range(COUNT)], Kind.LEFT_OUT, "identifier"),
        ([f"Store {row % 15}" for row in range(COUNT)], Kind.CATEGORIES, "'Store 0'"),
        ([7] * COUNT, Kind.LEFT_OUT, "same"),
        ([""] * COUNT, Kind.LEFT_OUT, "empty"),
    ],
)
def test_decisions(cells, kind, detail):
    decision = prepared(x=cells).decisions["x"]
    assert decision.kind is kind
    assert detail in decision.detail


@pytest.mark.parametrize(
    "cells",
    [
        ["oops", *NOISE[1:]],
        ["unknown"] * 40 + NOISE[40:],
        [f"{abs(value)} mm" for value in NOISE],
        ["two"] + [1, 2, 3] * 19 + [1, 2],
    ],
)
def test_a_number_column_with_words_is_never_silently_categories(cells):
    with pytest.raises(ValueError, match=r"line 2, column 'x'.*--categorical"):
        prepared(x=cells)
    assert prepared(x=cells, asked={"x": Kind.CATEGORIES}).decisions["x"].kind is Kind.CATEGORIES


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (LABELS, Task.CLASSIFICATION),
        ([1, 2, 3] * 20, Task.CLASSIFICATION),
        ([0.5, 1.5] * 30, Task.CLASSIFICATION),
        (NOISE, Task.REGRESSION),
        ([row * row for row in range(COUNT)], Task.REGRESSION),
    ],
)
def test_the_task_follows_the_target(target, task):
    assert prepared(target).task is task


def test_labels_keep_their_commonest_spelling():
    assert prepared(["+1", "-1"] * 29 + ["1.0", "-1"]).target.labels == ("-1", "+1")
    assert set(prepared(["YES", "No", *["Yes", "No"] * 29]).target.labels) == {"Yes", "No"}
    assert len(prepared(["Aa", "AA", "aa"] * 20).target.labels) == 3


def test_rows_without_a_target_and_totals_are_left_out_aloud():
    notes = []
    data = prepared(["?", "", *NOISE[2:]], notes=notes, noise=["a", "b"] * 29 + ["a", "Total"])
    assert data.table.positions.tolist() == list(range(4, 61))
    assert "totals" in notes[0] and "2 rows" in notes[1]


def test_a_copy_of_the_target_is_left_out_unless_asked_for():
    notes, alive = [], [0, 1] * 30
    assert "alive" not in prepared(alive=alive, notes=notes).table.columns
    assert "leak" in notes[0]
    assert "alive" in prepared(alive=alive, asked={"alive": Kind.NUMBERS}).table.columns
    assert "cents" not in prepared(NOISE, noise=LABELS, cents=[100 * value for value in NOISE]).table.columns


def test_a_column_that_settles_the_target_is_pointed_out():
    notes = []
    assert "ward" in prepared(ward=["a", "b", "c", "d"] * 15, notes=notes).table.columns
    assert "--drop 'ward'" in notes[0]


def test_preprocessing_learns_from_the_given_rows_alone():
    data = prepared(x=[1, 2, 6, "?"] + [1000.5] * 56, colour=["red", "red", "", "Red"] + ["blue"] * 56)
    _, x, colour = fit_preprocessing(data, np.arange(4)).columns
    assert (x.fill, x.centre, x.scale) == (2, 2.75, np.std([1, 2, 6, 2]))
    assert colour.levels == ("", "red")


def test_encoding_by_hand():
    columns = NumberColumn("body_mass", 3, 1, 2, marks_holes=True), CategoryColumn("ward", ("", "1", "East"))
    frame = pd.DataFrame({"Ward": ["EAST ", None, 1.0, "west"], "other": 0, "Body Mass": [5, None, 1, -1]})
    expected = [[2, 0, 0, 0, 1], [1, 1, 1, 0, 0], [0, 0, 0, 1, 0], [-1, 0, 0, 0, 0]]
    for rows in frame, frame.to_dict("list"), frame.convert_dtypes(), frame[["Body Mass", "Ward"]].to_numpy():
        assert encode(Preprocessing(columns), rows).tolist() == expected
    with pytest.raises(ValueError, match="no column 'ward'"):
        encode(Preprocessing(columns), {"body_mass": [1]})


def test_a_matrix_may_count_its_features_from_zero_or_one():
    known = Preprocessing((NumberColumn("1", scale=2), NumberColumn("3", scale=4)), indexed=True)
    for rows in [[2, 9, 8]], csr_array([[0, 2, 9, 8]]):
        assert encode(known, rows).toarray().tolist() == [[1, 2]]


def test_folds_test_each_row_once_and_train_on_every_class():
    classes = np.array([0] * 20 + [1] * 2 + [2])
    folds = splitting.folds(classes, 5, 0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(22))
    assert all(set(classes[train]) == {0, 1, 2} and not set(train) & set(test) for train, test in folds)
