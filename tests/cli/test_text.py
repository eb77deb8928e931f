"""Columns of free text."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.test_table_commands import results, run
from sklearn.feature_extraction.text import TfidfVectorizer

import widemargin

TOPICS = {"food": ["soup", "crème"], "sport": ["goal", "race"], "travel": ["train", "hotel"]}


@pytest.fixture
def posts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, common = np.random.default_rng(0), [f"{a}{b}o" for a in "bcdfg" for b in "aeiou"]
    labels = random.choice([*TOPICS], 240)
    texts = [", ".join([*random.choice(common, 7), random.choice(TOPICS[label])]) for label in labels]
    frame = pd.DataFrame({"post": texts, "label": labels})
    frame.loc[3, "post"] += '\n"quoted"'
    frame.to_csv("posts.csv", index=False)
    return frame


def test_text_and_a_label(posts):
    summary = results("train posts.csv -t label --holdout 0.3 -o model.wm --report page.html")
    assert (summary["parameters"]["kernel"], summary["held_out"]["accuracy"]) == ("linear", 1)
    assert {label: set(words[:2]) for label, words in summary["strongest_words"].items()} == {
        label: set(words) for label, words in TOPICS.items()
    }
    assert "crème" in Path("page.html").read_text(encoding="utf-8")
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(posts.post)
    assert abs(widemargin.load("model.wm").transform(posts) - expected).max() < 1e-15
    Path("new.csv").write_text('post\nWhat a GOAL\n"hotel, unheard-of"\n""\n')
    assert run("predict model.wm new.csv").stdout.split()[:3] == ["prediction", "sport", "travel"]
    assert results("evaluate model.wm posts.csv")["accuracy"] == 1
    assert "'post'" in run("export model.wm -o model.onnx", 1).stderr


@pytest.mark.parametrize(("target", "kernel"), [("label", "linear"), ("ring", "rbf")])
def test_text_beside_other_columns(posts, target, kernel):
    posts["size"] = np.random.default_rng(1).normal(size=240)
    posts["name"] = [f"Ann Marie Van Smith{row}" for row in range(240)]
    posts["ring"] = abs(posts["size"]) > 0.7
    posts[["post", "size", "name", target]].to_csv("posts.csv", index=False)
    summary = results(f"train posts.csv -t {target} --holdout 0.3")
    assert [column["use"] for column in summary["columns"]] == ["text", "numbers", "left out"]
    assert summary["parameters"]["kernel"] == kernel and summary["held_out"]["accuracy"] > 0.85
    assert results(f"train posts.csv -t {target} --text name --no-tune")["columns"][2]["use"] == "text"


def test_machines_that_keep_only_w(posts):
    summary = results(
        "train posts.csv -t label --machine linear-svc --holdout 0.3 -o model.wm --report page.html"
    )
    assert (summary["machine"], summary["support_vectors"]) == ("LinearSVC", 0)
    assert set(summary["strongest_words"]["food"][:2]) == set(TOPICS["food"])
    assert results("evaluate model.wm posts.csv")["accuracy"] == 1
    assert "means nothing" in run("train posts.csv -t label --machine linear-svc --gamma 1", 1).stderr
    x = np.linspace(0, 1, 5000)
    pd.DataFrame({"x": x, "y": 30 * x + np.sin(999 * x)}).to_csv("line.csv", index=False)
    assert (
        results("train line.csv -t y --machine linear-svr --epsilon 0.5 -o line.wm")["held_out"]["r2"] > 0.99
    )
    assert Path("line.wm").stat().st_size < 10_000
