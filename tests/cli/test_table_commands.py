import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import svm
from sklearn.datasets import dump_svmlight_file
from typer.testing import CliRunner

import widemargin
from widemargin.cli.main import app
from widemargin.tables import training


def run(command, status=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def results(command):
    return json.loads(run(f"{command} --json").stdout)


@pytest.fixture
def trees(tmp_path, monkeypatch):
    """Height tells the kind, and height and soil tell the price."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    kind = np.arange(90) % 3
    frame = pd.DataFrame(
        {
            "id": np.arange(90),
            "height": (10 * kind + random.normal(size=90)).round(2),
            "width": random.normal(size=90).round(2),
            "soil": random.choice(["clay", "sand"], 90),
            "kind": np.array(["Oak", "silver birch", "Élm"])[kind],
        }
    )
    frame["price"] = 5000 + 100 * frame.height + 800 * (frame.soil == "clay")
    frame.loc[::20, "width"] = np.nan
    frame.to_csv("trees.csv", index=False)
    return frame


def test_from_a_file_to_labels(trees):
    printed = run("train trees.csv --target Kind --drop price -o model.wm").stdout
    for phrase in "Classification", "an identifier", "5 missing values", "baseline 33.33%", "optimal":
        assert phrase in printed
    new = trees.iloc[::-1, ::-1].drop(columns="kind").rename(columns=str.upper)
    new.loc[5, "SOIL"] = "peat"
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    assert "'peat'" in run("predict model.wm new.csv -o out.csv --keep id --scores").stderr
    out = pd.read_csv("out.csv")
    assert list(out) == ["ID", "prediction", "score_Oak", "score_silver birch", "score_Élm"]
    assert out.ID.tolist() == list(range(89, -1, -1))
    assert out.prediction.tolist() == trees.kind[::-1].tolist()
    assert widemargin.load("model.wm").predict(new).tolist() == out.prediction.tolist()
    assert results("evaluate model.wm trees.csv")["accuracy"] == 1


def test_regression_speaks_the_targets_units(trees):
    summary = results("train trees.csv -t price --epsilon 20 -o model.wm")
    assert summary["held_out"]["r2"] > 0.98
    assert summary["parameters"]["epsilon"] == pytest.approx(20)
    run("predict model.wm trees.csv -o out.csv")
    errors = pd.read_csv("out.csv").prediction - trees.price
    scores = results("evaluate model.wm trees.csv")
    assert scores["mae"] == pytest.approx(errors.abs().mean()) and scores["mae"] < 40
    assert scores["baseline"]["rmse"] == pytest.approx(trees.price.std(ddof=0))


def test_given_values_give_scikit_learns_model(trees):
    trees[["height", "id", "price"]].to_csv("plain.csv", index=False)
    flags = "--numeric id --no-scale -C 50 --gamma 0.01 --epsilon 5 --tol 1e-8"
    run(f"train plain.csv -t price {flags} -o model.wm")
    peer = svm.SVR(C=50, gamma=0.01, epsilon=5, tol=1e-8).fit(trees[["height", "id"]], trees.price)
    expected = peer.predict(trees[["height", "id"]])
    assert widemargin.load("model.wm").predict(trees) == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize(
    ("flags", "machine"),
    [
        ("-t kind --hard-margin --kernel linear", "SVC"),
        ("-t kind --kernel poly --degree 2 --coef0 1 -C 1,10 --no-tune --multi-class ovr", "SVC"),
        ("-t kind --kernel laplacian --class-weight Oak=2 --reduction mean", "SVC"),
        ("-t kind --sigma 2 --class-weight balanced", "SVC"),
        ("-t kind --machine nu-svc --gamma 0.3", "NuSVC"),
        ("-t price --nu 0.5 -C 4", "NuSVR"),
        ("-t price --kernel linear", "SVR"),
        ("--machine one-class --nu 0.1", "OneClassSVM"),
    ],
)
def test_flags_reach_every_machine(trees, flags, machine):
    summary = results(f"train trees.csv {flags} --holdout 0.3 -o model.wm")
    assert (summary["machine"], summary["certificate"]["status"]) == (machine, "optimal")
    scores = results("evaluate model.wm trees.csv")
    assert scores.get("accuracy", scores.get("r2", 1 - scores.get("outlier_share", 1))) >= 0.9
    assert len(run("predict model.wm trees.csv").stdout.splitlines()) == 91


def test_probabilities_and_no_header(trees):
    trees.assign(kind=np.where(trees.height > 5, "+1", "-1"))[["kind", "height"]].to_csv(
        "bare.csv", index=False, header=False
    )
    run("train bare.csv -t 1 --probability --no-tune -o model.wm")
    pd.Series([0, None, 20]).to_csv("new.csv", index=False, header=False)
    run("predict model.wm new.csv --probabilities -o out.csv")
    out = pd.read_csv("out.csv", dtype={"prediction": str})
    assert out.prediction.tolist() == ["-1", "+1", "+1"]
    assert (out["probability_+1"] > 0.5).tolist() == [False, True, True]


def test_a_handful_of_rows(trees):
    trees[:6].to_csv("few.csv", index=False)
    for target in "price", "kind":
        assert results(f"train few.csv -t {target}")["held_out"]["rows"] == 6


def test_libsvm_text(trees):
    dump_svmlight_file(trees[["height", "price"]], trees.id % 3, "sparse", zero_based=False)
    run("train sparse --no-tune -C 100 -o model.wm")
    assert results("evaluate model.wm sparse")["accuracy"] == 1


def test_no_scored_row_is_seen_by_its_preprocessing_or_search(trees, monkeypatch):
    seen = []
    fit_preprocessing, choose = training.fit_preprocessing, training.choose
    transform = training.TableModel.transform

    def fitting(data, rows, *rest):
        seen.append(set(rows))
        return fit_preprocessing(data, rows, *rest)

    def choosing(recipe, data, rows, *rest):
        assert set(rows) == seen[-1]
        return choose(recipe, data, rows, *rest)

    def transforming(model, table):
        assert set(table.positions) == set(range(90)) - seen[-1]
        return transform(model, table)

    monkeypatch.setattr(training, "fit_preprocessing", fitting)
    monkeypatch.setattr(training, "choose", choosing)
    monkeypatch.setattr(training.TableModel, "transform", transforming)
    assert results("train trees.csv -t soil --drop price -C 1,100 --no-tune")["held_out"]["accuracy"] < 0.7
    assert [len(rows) for rows in seen] == [72] * 5 + [90]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train trees.csv -o out", "--target; the columns are 'id'"),
        ("train trees.csv -t sort -o out", "no column 'sort'"),
        ("train absent.csv -t kind -o out", "absent.csv: No such file"),
        ("train trees.csv -t kind -o trees.csv", "overwrite"),
        ("train trees.csv -t kind -o absent/out", "absent/out"),
        ("train trees.csv -t kind --task regression -o out", "line 2, column 'kind'"),
        ("train trees.csv -t kind --epsilon 1 -o out", "--epsilon means nothing to SVC"),
        ("train trees.csv -t soil --nu 0.999 -o out", "Error: The specified nu is infeasible"),
        ("train trees.csv -t kind -C 0 -o out", "positive"),
        ("train trees.csv -t kind --scoring best -o out", "--scoring"),
        ("train trees.csv -t soil --drop price --kernel linear --hard-margin -o out", "means of lines"),
        ("predict trees.csv trees.csv -o out", "trees.csv"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(trees, tmp_path, command, message):
    before = (tmp_path / "trees.csv").read_bytes()
    assert message in run(command, status=1).stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_mistakes_with_a_model(trees, tmp_path):
    run("train trees.csv -t kind --no-tune -o model.wm")
    trees.drop(columns="height").to_csv("short.csv", index=False)
    trees.drop(columns="kind").to_csv("new.csv", index=False)
    assert "no column 'height'" in run("predict model.wm short.csv -o out.csv", 1).stderr
    assert "--probability" in run("predict model.wm new.csv --probabilities -o out.csv", 1).stderr
    assert "overwrite" in run("predict model.wm new.csv -o model.wm", 1).stderr
    assert "lacks the target" in run("evaluate model.wm new.csv", 1).stderr
    trees.to_csv("bare.csv", index=False, header=False)
    assert "--no-header" in run("predict model.wm bare.csv -o out.csv", 1).stderr
    assert results("evaluate model.wm bare.csv --no-header") == results("evaluate model.wm trees.csv")
    assert not (tmp_path / "out.csv").exists()


def test_export(trees, tmp_path):
    run("train trees.csv -t kind --drop price,width --no-tune -o model.wm")
    run("export model.wm -o model.onnx")
    inputs = {"height": trees.height.to_numpy(), "soil": trees.soil.to_numpy(object)}
    (labels,) = onnxruntime.InferenceSession("model.onnx").run(["prediction"], inputs)
    assert labels.tolist() == trees.kind.tolist()
    assert "can't hold" in run("export model.wm -o model.txt", 1).stderr

    run("train trees.csv -t price --drop kind,soil,width --no-scale --no-tune -o plain.wm")
    run("export plain.wm -o plain.onnx --format libsvm")
    assert (tmp_path / "plain.onnx").read_text().startswith("svm_type epsilon_svr")


def test_an_estimator_saved_from_python(trees):
    X, y = trees[["height"]], trees.id % 3
    widemargin.save(widemargin.SVC().fit(X, y), "named.wm")
    widemargin.save(widemargin.SVC().fit(X.to_numpy(), y), "plain.wm")
    dump_svmlight_file(X, y, "sparse", zero_based=False)
    assert results("evaluate plain.wm sparse")["accuracy"] == 1
    assert run("predict named.wm trees.csv").stdout.split() == ["prediction", *map(str, y)]


def test_the_report(trees, tmp_path):
    run("train trees.csv -t kind --drop price --holdout 0.3 --report page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert all(phrase in page for phrase in ("silver birch", "an identifier", "The search", "Certificate"))


def test_demo():
    printed = run("demo").stdout
    assert printed.count("optimal:") == 2 and "accuracy" in printed and "R²" in printed


def test_help_imports_nothing_heavy():
    code = "import sys, widemargin.cli.main; print(*{'numpy', 'numba', 'duckdb', 'sklearn'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.parametrize(
    ("command", "unloaded"),
    [
        ("train absent.csv -t kind", "numpy"),
        ("train trees.csv -t kind -C ten", "numpy"),
        ("predict trees.csv trees.csv -o absent/out.csv", "numpy"),
        ("train trees.csv -t knid", "sklearn numba"),
    ],
)
def test_a_slip_is_reported_before_the_heavy_imports(trees, command, unloaded):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import widemargin.__main__"
    done = subprocess.run([sys.executable, "-c", code, *command.split()], capture_output=True, text=True)
    assert done.stderr.startswith("Error: ") and "typer" in done.stdout.split()
    assert not set(unloaded.split()) & set(done.stdout.split())
