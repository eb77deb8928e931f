"""What the commands say about a model, checked against scikit-learn's metrics on `predict`'s output."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.test_table_commands import results, run
from sklearn import metrics

import widemargin
from widemargin.tables import training


@pytest.fixture
def claims(tmp_path, monkeypatch):
    """A tenth are fraud, which the amount and the channel hint at."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 2)).round(3), columns=["amount", "noise"])
    frame["channel"] = random.choice(["web", "post", "phone"], 600)
    risk = frame.amount + (frame.channel == "web") + random.normal(size=600)
    frame["y"] = np.where(risk > risk.quantile(0.9), "fraud", "honest")
    frame.to_csv("claims.csv", index=False)
    return frame


def predicted(flags=""):
    run(f"predict model.wm claims.csv -o out.csv {flags}")
    return pd.read_csv("out.csv")


def test_the_scores_of_two_classes(claims):
    trained = results(
        "train claims.csv -t y --kernel linear -C 1,2 --scoring f1 --class-weight fraud=3 -o model.wm"
    )
    assert trained["held_out"]["f1"] == trained["held_out"]["per_class"]["fraud"]["f1"]
    scores, out, is_fraud = (
        results("evaluate model.wm claims.csv"),
        predicted("--scores"),
        claims.y == "fraud",
    )
    assert (scores["positive_class"], scores["tuned_for"]) == ("fraud", "f1")
    assert scores["f1"] == pytest.approx(metrics.f1_score(is_fraud, out.prediction == "fraud"))
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(is_fraud, -out.score))
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(is_fraud, -out.score))
    expected = metrics.classification_report(claims.y, out.prediction, output_dict=True)
    for label, own in scores["per_class"].items():
        assert [own[key] for key in ("precision", "recall", "rows")] == pytest.approx(
            [expected[label][key] for key in ("precision", "recall", "support")]
        )
    for importance in trained["importance"], scores["importance"]:
        assert list(importance["columns"]) == ["amount", "channel", "noise"]
        assert abs(importance["columns"]["noise"]) < 0.02


def test_the_scores_of_many_classes_with_one_that_is_new(claims):
    run("train claims.csv -t channel --no-tune --scoring f1_macro --holdout 0 -o model.wm")
    claims.loc[:9, "channel"], claims.loc[0, "channel"] = "fax", None
    claims.to_csv("claims.csv", index=False)
    scores, out, truth = (
        results("evaluate model.wm claims.csv"),
        predicted("--scores")[1:],
        claims.channel[1:],
    )
    areas = [
        metrics.roc_auc_score(truth == label, out[f"score_{label}"]) for label in ("phone", "post", "web")
    ]
    assert scores["roc_auc"] == pytest.approx(np.mean(areas))
    assert scores["f1_macro"] == pytest.approx(metrics.f1_score(truth, out.prediction, average="macro"))
    assert (scores["per_class"]["fax"]["rows"], scores["per_class"]["fax"]["recall"]) == (9, 0)


def test_a_regressors_tuned_metric_is_in_its_units(claims):
    claims.assign(amount=1000 * claims.amount).to_csv("claims.csv", index=False)
    scores = results("train claims.csv -t amount --no-tune --scoring neg_mean_absolute_error")["held_out"]
    assert scores["neg_mean_absolute_error"] == -scores["mae"] < -500


def test_a_rare_class_is_pointed_out_and_a_threshold_finds_it(claims):
    assert "rare class: 'fraud'" in run("train claims.csv -t y --no-tune -o model.wm").stderr
    out = predicted("--scores --threshold 1")
    assert ((out.prediction == "honest") == (out.score >= 1)).all()
    run("train claims.csv -t y --no-tune --probability --holdout 0 -o model.wm")
    out = predicted("--probabilities --threshold fraud=0.08")
    assert ((out.prediction == "fraud") == (out.probability_fraud >= 0.08)).all()
    recall = results("evaluate model.wm claims.csv --threshold fraud=0.08")["recall"]
    assert recall == (out.prediction[claims.y == "fraud"] == "fraud").mean()
    assert recall > results("evaluate model.wm claims.csv")["recall"]
    assert "between 0 and 1" in run("predict model.wm claims.csv --threshold 2", 1).stderr


@pytest.mark.parametrize(("normal", "odd"), [(1, -1), (-1, 1), ("fine", "broken")])
def test_a_one_class_model_is_scored_on_labels(claims, normal, odd):
    summary = results("train claims.csv --machine one-class --drop y,channel -o model.wm")
    assert summary["parameters"]["nu"] == 0.05 and summary["held_out"]["outlier_share"] < 0.1
    claims.loc[:29, "amount"] += 8
    claims.assign(label=[odd] * 30 + [normal] * 570).to_csv("claims.csv", index=False)
    scores, flagged = results("evaluate model.wm claims.csv --target label"), predicted().prediction == -1
    assert (scores["recall"], scores["precision"]) == (1, 30 / flagged.sum()) and scores["roc_auc"] > 0.99
    assert results(f"evaluate model.wm claims.csv --target label --outlier={normal}")["roc_auc"] < 0.01


def test_the_report_leads_with_what_a_colleague_asks(claims):
    run("train claims.csv -t y --no-tune --probability --holdout 0.5 --report page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    order = "Scores", "Each class", "Columns that matter", "ROC curve", "Precision and recall", "Calibration"
    places = [page.index(f"<h2>{heading}</h2>") for heading in (*order, "Certificate")]
    assert places == sorted(places) and "Recall is poor" in page and "binned by their probability" in page


def test_a_table_too_large_to_fit_is_sampled_aloud(claims, monkeypatch):
    monkeypatch.setattr(training, "MOST_UNSAMPLED_ROWS", 200)
    monkeypatch.setattr(training, "MOST_NESTED_ROWS", 200)
    monkeypatch.setattr(training, "MOST_WORK", 1)
    assert "sample of 200 of the 600. --fit-rows 600" in run("train claims.csv -t y --no-tune").stderr
    for flags, rows in (
        ("--fit-rows 600", 600),
        ("--fit-rows 300", 300),
        ("-C 1", 600),
        ("--kernel linear", 600),
    ):
        assert results(f"train claims.csv -t y --no-tune {flags}")["fitted_rows"] == rows


@pytest.mark.parametrize("target", ["y", "channel", "amount"])
def test_the_final_model_is_optimal_for_all_rows_in_their_order(claims, monkeypatch, target):
    monkeypatch.setattr(training, "MOST_NESTED_ROWS", 200)
    run(f"train claims.csv -t {target} --no-tune --no-scale -o model.wm")
    model = widemargin.load("model.wm")
    assert widemargin.audit(model.estimator, model.transform(claims), claims[target]).kkt_violation <= 1e-3
