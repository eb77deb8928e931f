"""Tables and options that could give a wrong answer without a word."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from cli.test_table_commands import results, run

import widemargin
from widemargin.tables.leaks import agreement, equal_rows, find_copies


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
    assert len(set(find_copies(equal_rows(columns), agreement(columns)))) == 400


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
        "-t y --nu 0.1,0.2 --scoring neg_mean_squared_error",
        "-t a --scoring accuracy",
        "-t a --scoring neg_mean_absolute_percentage_error",
    ],
)
def test_a_scorer_must_suit_the_target(noise, flags):
    assert "Error: --scoring" in run(f"train noise.csv {flags}", 1).stderr


def test_an_infinite_cost_among_others_is_refused_at_once_for_the_sigmoid(noise):
    printed = run("train noise.csv -t y -C 1,inf --kernel sigmoid", 1).stderr
    assert "indefinite" in printed and "Warning" not in printed


def test_a_first_row_of_missing_values_is_no_title(noise):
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


def test_two_columns_of_a_model_never_resolve_to_one(noise):
    frame = pd.DataFrame({"t": noise.a, "T": noise.b, "y": noise.b > 0})
    frame.to_csv("data.csv", index=False)
    frame.to_parquet("data.parquet")
    scores = [results(f"train data.{kind} -t y --no-tune -o model.wm") for kind in ("csv", "parquet")]
    assert scores[0]["held_out"]["accuracy"] == scores[1]["held_out"]["accuracy"] > 0.9
    frame[["t"]].to_csv("new.csv", index=False)
    assert "no column 'T'" in run("predict model.wm new.csv", 1).stderr
    run("train data.csv -t T --drop y --no-tune -o model.wm")
    assert "lacks the target 'T'" in run("evaluate model.wm new.csv", 1).stderr
    noise.rename(columns={"a": "net pay", "b": "net_pay"}).to_csv("data.csv", index=False)
    run("train data.csv -t y --no-tune -o model.wm")
    noise.rename(columns={"a": "Net Pay"}).to_csv("new.csv", index=False)
    assert "could be 'net pay' or 'net_pay'" in run("predict model.wm new.csv", 1).stderr


def test_a_score_holds_for_new_customers(noise):
    """A customer's rows are alike and have one label, which nothing tells."""
    frame = pd.concat([noise.assign(customer_id=range(100))] * 5)
    frame[list("abcd")] += np.random.default_rng(1).normal(0, 0.01, (500, 4))
    frame.to_csv("data.csv", index=False)
    summary = results("train data.csv -t y -C 100 --gamma 0.01,30 --holdout 0.5")
    assert summary["held_out"]["accuracy"] < 0.65


@pytest.mark.parametrize(("factor", "is_noted"), [(1000, True), (0.001, True), (1.01, False)])
def test_a_column_in_other_units_is_named(noise, factor, is_noted):
    noise.assign(b=noise.b + 10).to_csv("data.csv", index=False)
    run("train data.csv -t a --no-tune -o model.wm")
    noise.assign(b=(noise.b + 10) * factor).to_csv("new.csv", index=False)
    assert ("'b' outside its range" in run("predict model.wm new.csv").stderr) == is_noted


def test_digits_count_as_written_among_words(noise):
    versions = np.array(["1.1", "1.10", "beta", "1.10"] * 25)
    noise.assign(v=versions, y=versions == "1.1").to_csv("data.csv", index=False)
    assert results("train data.csv -t v --no-tune")["classes"] == ["1.1", "1.10", "beta"]
    assert results("train data.csv -t y --no-tune -o model.wm")["held_out"]["accuracy"] > 0.9
    run("export model.wm -o model.onnx")
    inputs = {name: noise[name].to_numpy() for name in "abcd"} | {"v": versions.astype(object)}
    (scores,) = onnxruntime.InferenceSession("model.onnx").run(["scores"], inputs)
    assert scores == pytest.approx(widemargin.load("model.wm").decision_function(inputs))


@pytest.mark.parametrize("flag", ["--max-time 1e-9", "--max-iter 1"])
def test_advice_names_the_commands_own_flags(noise, flag):
    printed = run(f"train noise.csv -t y --holdout 0 {flag}").stderr
    assert f"Raise {flag.split()[0]}" in printed
    assert not any(word in printed for word in ("StandardScaler", "warm_start", "max_", "Cs"))
