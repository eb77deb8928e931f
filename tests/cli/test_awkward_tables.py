"""Tables and wishes that could give a wrong answer without a word."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.test_table_commands import results, run

from widemargin.tables.leaks import find_copies


@pytest.fixture
def noise(tmp_path, monkeypatch):
    """Nothing tells the target."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(100, 4)).round(3), columns=list("abcd"))
    frame["y"] = random.choice(["no", "yes"], 100)
    frame.to_csv("noise.csv", index=False)
    return frame


def uses(frame):
    frame.to_csv("data.csv", index=False)
    columns = results("train data.csv -t y --no-tune --holdout 0")["columns"]
    return {column["name"]: column["use"] for column in columns}


@pytest.mark.parametrize("flags", ["", "--holdout 0.5"])
def test_repeated_rows_do_not_raise_the_score(noise, flags):
    pd.concat([noise] * 4).to_csv("data.csv", index=False)
    assert results(f"train data.csv -t y -C 100 --gamma 5,10 {flags}")["held_out"]["accuracy"] < 0.7


def test_rows_that_agree_by_chance_are_no_copies():
    columns = np.random.default_rng(0).integers(0, 3, (5, 400)).astype(float)
    assert len(set(find_copies(columns, 400))) == 400


def test_issued_numbers_are_identifiers_and_measurements_are_not(noise):
    random = np.random.default_rng(1)
    noise["Customer No"] = 10_000 + random.permutation(90_000)[:100]
    noise["record"] = np.cumsum(random.integers(1, 4, 100))
    noise["Reynolds number"] = random.permutation(90_000)[:100]
    noise["dose"] = 3 * np.arange(100)
    left_out = {name for name, use in uses(noise).items() if use == "left out"}
    assert left_out == {"Customer No", "record"}


@pytest.mark.parametrize("sign", ["₹", "R$ ", "US$", "€"])
def test_money_is_numbers(noise, sign):
    assert uses(noise.assign(a=[f"{sign}{abs(value):.2f}" for value in noise.a]))["a"] == "numbers"


def test_times_of_day_are_not_libsvm_text(noise):
    noise.insert(0, "end", "17:30")
    noise.insert(0, "start", "9:15")
    noise.to_csv("data.tsv", sep="\t", index=False)
    assert results("train data.tsv -t y --no-tune")["rows"] == 100


def test_a_scorer_may_need_probabilities(noise):
    assert results("train noise.csv -t y --scoring neg_log_loss -C 1,2 --gamma 1 --holdout 0")["rows"] == 100


@pytest.mark.parametrize(
    "flags",
    [
        "-t y --scoring r2",
        "-t y --nu 0.1,0.2 --scoring f1",
        "-t a --scoring accuracy",
        "-t a --scoring neg_mean_absolute_percentage_error",
    ],
)
def test_a_scorer_must_suit_the_target(noise, flags):
    assert "Error: --scoring" in run(f"train noise.csv {flags}", 1).stderr


def test_an_infinite_cost_among_others_is_refused_at_once_for_the_sigmoid(noise):
    printed = run("train noise.csv -t y -C 1,inf --kernel sigmoid", 1).stderr
    assert "indefinite" in printed and "Warning" not in printed


def test_a_first_row_of_holes_is_no_title(noise):
    noise.insert(0, "soil", ["clay", "sand"] * 50)
    noise.to_csv("data.csv", index=False)
    run("train data.csv -t y --no-tune -o model.wm")
    Path("new.csv").write_text("clay,,,,\nclay,1,2,3,4\nsand,1,2,3,4\n")
    assert "Wrote 3 predictions" in run("predict model.wm new.csv --no-header -o out.csv").stderr


def test_pandas_default_names_are_no_row_to_predict(noise):
    noise.to_csv("data.csv", index=False, header=False)
    run("train data.csv -t last --no-tune -o model.wm")
    pd.read_csv("data.csv", header=None).iloc[:3, :4].to_csv("new.csv", index=False)
    assert "Wrote 3 predictions" in run("predict model.wm new.csv -o out.csv").stderr


def test_a_blank_line_in_a_single_column_is_reported(noise):
    run("train noise.csv -t y --drop b,c,d --no-tune -o model.wm")
    Path("new.csv").write_text("a\n1\n\nNA\n2\n")
    printed = run("predict model.wm new.csv -o out.csv").stderr
    assert "the first at line 3" in printed and "Wrote 3 predictions" in printed


def test_outputs_are_what_their_names_say(noise):
    noise.assign(y=(noise.a > 0) * 1, note="one\rtwo").to_csv("data.csv", index=False, lineterminator="\r\n")
    run("train data.csv -t y --no-tune -o model.wm")
    for name in "out.xlsx", "out.parquet.gz":
        assert "can't write" in run(f"predict model.wm data.csv -o {name}", 1).stderr
        assert not Path(name).exists()
    run("predict model.wm data.csv -o out.parquet")
    assert pd.read_parquet("out.parquet").prediction.dtype == np.int64
    run("predict model.wm data.csv --keep note -o out.csv")
    assert pd.read_csv("out.csv").note.tolist() == ["one\rtwo"] * 100


def test_a_row_of_totals_is_not_scored(noise):
    run("train noise.csv -t a --no-tune -o model.wm")
    text = noise[["y", *"abcd"]].to_csv(index=False)
    Path("summed.csv").write_text(text + "Total,900,900,900,900\n")
    assert results("evaluate model.wm summed.csv") == results("evaluate model.wm noise.csv")
