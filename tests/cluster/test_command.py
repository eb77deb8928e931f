"""`widemargin train --scheduler`."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import widemargin
from widemargin.cli.main import app
from widemargin.tables import cluster_training


@pytest.fixture
def folder(rows, tmp_path, monkeypatch):
    """Uneven files and an empty one, with missing values, a category, and a very rare class."""
    monkeypatch.setattr(cluster_training, "SAMPLE_ROWS", 500)
    X, labels, amount = (values[::2] for values in rows)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(
        kind=np.array(["no", "yes"])[labels], amount=100 * amount
    )
    frame["colour"] = pd.Series(np.where(X[:, 1] > 0, "red", "blue")).where(X[:, 2] < 2)
    frame.loc[::50, "e"], frame.loc[7, "kind"], frame.loc[[8, 9], "kind"] = np.nan, None, "rare"
    (tmp_path / "data").mkdir()
    for number, part in enumerate([frame[:1000], frame[:0], frame[1000:]]):
        part.to_parquet(tmp_path / "data" / f"{number}.parquet")
    return tmp_path / "data"


def train(client, data, *flags):
    return CliRunner().invoke(
        app, ["train", str(data), "--scheduler", client.scheduler.address, *map(str, flags)]
    )


def test_a_classifier_is_fitted_to_all_rows(client, folder):
    output = folder.parent / "model.wm"
    result = train(
        client, folder, "-t", "kind", "--drop", "amount", "-C", "0.5,2", "--no-tune", "-o", output, "--json"
    )
    assert result.exit_code == 0, result.output
    summary, model = json.loads(result.stdout), widemargin.load(output)
    assert (summary["rows"], summary["classes"]) == (2999, ["no", "rare", "yes"])
    assert summary["held_out"]["accuracy"] > 0.85
    frame = pd.read_parquet(folder).dropna(subset="kind")
    assert widemargin.audit(model.estimator, model.transform(frame), frame.kind).kkt_violation <= 1e-3


def test_a_regressor_is_scored_in_the_target_s_units(client, folder):
    result = train(client, folder / "2.parquet", "-t", "amount", "--no-tune", "--json")
    assert result.exit_code == 0, result.output
    assert 9 < json.loads(result.stdout)["held_out"]["rmse"] < 25  # the noise alone gives 10


def test_a_machine_that_keeps_only_w(client, folder):
    output = folder.parent / "model.wm"
    result = train(client, folder, "-t", "kind", "--machine", "linear-svc", "-C", 1, "-o", output)
    assert result.exit_code == 0 and "Classification on 2,999 rows" in result.output, result.output
    model, frame = widemargin.load(output), pd.read_parquet(folder).dropna(subset="kind")
    found = widemargin.audit(model.estimator, model.transform(frame), frame.kind)
    assert found.gap <= 1e-4 * found.primal


def test_mistakes_are_named(client, folder):
    (text := folder.parent / "table.csv").write_text("a,b\n1,2\n")
    before = (folder / "0.parquet").read_bytes()
    for data, flags, cause in [
        (text, ["-t", "b"], "Parquet"),
        (folder, ["-t", "knid"], "no column"),
        (folder, ["-t", "kind", "--report", folder.parent / "report.html"], "--report"),
        (folder, ["-t", "kind", "-o", folder / "0.parquet"], "overwrite"),
    ]:
        result = train(client, data, *flags)
        assert result.exit_code == 1 and cause in result.output, result.output
    assert (folder / "0.parquet").read_bytes() == before


@pytest.mark.parametrize("cause", ["copies", "customers"])
def test_paths_and_splits_are_as_on_one_machine(client, tmp_path, cause):
    """Nothing tells the target, except a row's copies or its customer's other rows."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 3)), columns=["t", "T", "u"]).assign(y=np.arange(200) % 2)
    for part in range(4):
        if cause == "customers":
            frame = frame.assign(customer_id=range(200), u=frame.u + 1e-6)
        (folder := tmp_path / "run[1]" / f"region={part}").mkdir(parents=True)
        frame.to_parquet(folder / "a.parquet")
    result = train(client, tmp_path / "run[1]", "-t", "y", "-C", 100, "--gamma", 100, "--json")
    summary = json.loads(result.stdout)
    assert [each["name"] for each in summary["columns"] if each["use"] == "numbers"] == ["t", "T", "u"]
    assert (summary["features"], summary["rows"]) == (3, 800) and summary["held_out"]["accuracy"] < 0.7


def test_text(client, tmp_path):
    words = np.random.default_rng(0).choice([f"w{letter}" for letter in "abcdefghijklmnop"], (300, 8))
    frame = pd.DataFrame({"text": map(" ".join, words), "y": (words == "wa").any(axis=1)})
    frame.to_parquet(tmp_path / "posts.parquet", row_group_size=100)
    result = train(client, tmp_path / "posts.parquet", "-t", "y", "-C", "10", "--json")
    assert json.loads(result.stdout)["strongest_words"]["true"][0] == "wa"
