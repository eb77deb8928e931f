"""Groups, copies and time: which rows may be on which side of a split."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from widemargin.preprocessing.cells import as_cells
from widemargin.preprocessing.table import Table
from widemargin.tables.column_options import ColumnOptions
from widemargin.tables.columns import Kind
from widemargin.tables.dataset import prepare

COUNT = 1200
RANDOM = np.random.default_rng(0)
OWNERS = RANDOM.integers(0, 150, COUNT)
DAYS = np.datetime64("2023-01-01") + RANDOM.integers(0, 500, COUNT)
BASE = {"x": RANDOM.normal(size=COUNT), "y": RANDOM.choice(["no", "yes"], COUNT)}


def prepared(columns, tell=lambda note: None, **kinds):
    table = Table({name: as_cells(cells) for name, cells in (BASE | columns).items()}, np.arange(COUNT))
    return prepare(table, ColumnOptions("y", kinds=kinds), tell)


def splits(data):
    found = data.splitter.hold_out(0.2, 0) + data.splitter.folds(5, 0)
    assert len(found) == 6
    return found


def are_apart(values, data):
    return all(not set(values[train]) & set(values[test]) for train, test in splits(data))


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("customer_id", np.arange(150), Kind.GROUP),
        ("PatientID", np.arange(150) % 12, Kind.GROUP),
        ("Customer", np.arange(150), Kind.GROUP),
        ("who", [f"C{owner:05}" for owner in range(150)], Kind.GROUP),
        ("who", [f"Client {owner}" for owner in range(150)], Kind.GROUP),
        ("who", [RANDOM.bytes(8).hex() for _ in range(150)], Kind.GROUP),
        ("who", [f"{'abcde'[owner % 5]}{owner}@example.org" for owner in range(150)], Kind.GROUP),
        ("who", RANDOM.integers(10**7, 10**8, 150), Kind.GROUP),
        ("region_id", [f"R{owner % 4}" for owner in range(150)], Kind.CATEGORIES),
        ("shop", [f"Store {owner % 40}" for owner in range(150)], Kind.CATEGORIES),
        ("key", np.arange(150) % 12, Kind.NUMBERS),
        ("age", 18 + np.arange(150) % 60, Kind.NUMBERS),
        ("income", RANDOM.integers(20_000, 99_000, 150), Kind.NUMBERS),
        ("price", 500 * RANDOM.integers(200, 1900, 150), Kind.NUMBERS),
    ],
)
def test_a_repeated_identifier_is_a_group(name, values, kind):
    notes, cells = [], np.array(values)[OWNERS]
    data = prepared({name: cells}, notes.append)
    assert data.decisions[name].kind is kind
    assert (name not in data.table.columns) == are_apart(cells, data) == (kind is Kind.GROUP)
    assert (f"--categorical {name!r}" in " ".join(notes)) == (kind is Kind.GROUP)


def test_flags_override_the_guess():
    assert not are_apart(OWNERS, prepared({"user_id": OWNERS}, user_id=Kind.CATEGORIES))
    assert are_apart(OWNERS % 6, prepared({"ward": OWNERS % 6}, ward=Kind.GROUP))


def test_crossed_identifiers_do_not_join_all_rows_in_one_group():
    notes = []
    data = prepared({"user_id": OWNERS, "item_id": np.arange(COUNT) % 30}, notes.append)
    assert are_apart(OWNERS, data) and "--group 'item_id'" in notes[1]


def test_rows_without_an_identifier_are_no_group():
    data = prepared({"user_id": np.where(OWNERS < 100, np.nan, OWNERS)})
    assert np.bincount(data.splitter.groups).max() < 30


def test_repeated_rows_of_libsvm_text_stay_together():
    matrix, copies = csr_array(RANDOM.normal(size=(150, 4))), OWNERS
    table = Table({"label": copies % 2}, np.arange(COUNT), matrix=matrix[copies])
    assert are_apart(copies, prepare(table, ColumnOptions("label"), print))


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y-%m-%dT08:00:00Z", "%d.%m.%Y", "%m/%d/%y 9:30", "%b %d, %Y", "%Y%m%d"]
)
def test_time_learns_from_the_past_alone(form):
    data = prepared({"day": [day.strftime(form) for day in DAYS.tolist()]}, day=Kind.TIME)
    assert all(DAYS[train].max() < DAYS[test].min() for train, test in splits(data))
    train, test = splits(data)[0]
    assert len(train) + len(test) == COUNT and len(test) == pytest.approx(240, abs=10)


def test_time_and_a_named_group_both_hold():
    visits = DAYS.astype(int) // 7
    data = prepared({"day": DAYS.astype(int), "visit": visits}, day=Kind.TIME, visit=Kind.GROUP)
    assert are_apart(visits, data)
    assert all(DAYS[train].max() < DAYS[test].min() for train, test in splits(data))


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["01/02/2024", "02/01/2024"], "day or the month first"), (["2024-01-05", "soon"], "line 1.*'soon'")],
)
def test_a_time_in_doubt_is_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        prepared({"day": cells * (COUNT // 2)}, day=Kind.TIME)
