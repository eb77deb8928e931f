"""Pipelines in model files, in ONNX and under audit. The truth is what scikit-learn's own objects answer."""

import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from formats import model_catalogue
from formats.model_catalogue import FOUR, NAMES, TABLE, TARGETS, TWO, X, answers
from formats.pipeline_catalogue import MAKERS, TEXTS, UNSEEN, fitted
from formats.test_saving import assert_same, rewrite
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from widemargin import SVC, SVR, LinearSVC, ModelFileError, OneClassSVM, audit, load, save, save_onnx

onnxruntime = pytest.importorskip("onnxruntime")
RELEASED = Path(__file__).parent / "saved"


def new_rows(name):
    return UNSEEN if name == "columns" else fitted(name)[1]


@pytest.mark.parametrize("name", MAKERS)
def test_a_pipeline_comes_back_and_can_be_audited_and_fitted_again(name, tmp_path):
    model, rows, y = fitted(name)
    save(model, tmp_path / "model.wm")
    loaded = load(tmp_path / "model.wm")
    assert_same(answers(model, new_rows(name)), answers(loaded, new_rows(name)))
    assert audit(loaded, rows, y).kkt_violation < 1e-6
    assert_same(answers(model, rows), answers(clone(loaded).fit(rows, y), rows))


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/pipelines/*.wm")), ids=lambda path: path.stem)
def test_a_released_pipeline_gives_its_answers_with_this_scikit_learn(path):
    recorded = json.loads(path.with_name("answers.json").read_text(encoding="utf-8"))[path.stem]
    for method, actual in answers(load(path), new_rows(path.stem)).items():
        assert actual[:7].ravel().tolist() == pytest.approx(recorded[method], abs=1e-7)


def run(session, rows):
    if isinstance(rows, pd.DataFrame):
        columns = {each.name: rows[each.name] for each in session.get_inputs()}
        feed = {
            name: cells.to_numpy() if cells.dtype == float else cells.fillna("").to_numpy(object)
            for name, cells in columns.items()
        }
        return session.run(None, feed)
    return session.run(None, {"X": rows})


@pytest.mark.parametrize("name", [name for name in MAKERS if name != "curved"])
def test_onnxruntime_gives_a_pipelines_answers(name, tmp_path):
    model, rows = fitted(name)[0], new_rows(name)
    save_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for batch in rows, rows[2:3], rows[6:7]:  # among texts, these two have no word
        for actual, (method, expected) in zip(
            run(session, batch), answers(model, batch).items(), strict=True
        ):
            if expected.dtype.kind == "f":
                assert_allclose(actual, expected, rtol=0, atol=1e-9, strict=True)
            elif name != "counts":  # whose rows lie on the boundary
                assert actual.tolist() == expected.tolist(), method


def test_a_category_that_the_encoder_would_refuse_scores_nan_in_onnx(tmp_path):
    save_onnx(make_pipeline(OneHotEncoder(), SVR()).fit(NAMES[FOUR, None], TARGETS), tmp_path / "model.onnx")
    (values,) = run(onnxruntime.InferenceSession(tmp_path / "model.onnx"), np.array([["b"], ["new"]], object))
    assert np.isnan(values).tolist() == [False, True]


class Scaler(StandardScaler):
    pass


@pytest.mark.parametrize("write", [save, save_onnx])
@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ((KMeans(2), SVC()), "KMeans"),
        ((Scaler(), SVC()), "Scaler"),
        ((FunctionTransformer(lambda rows: rows), SVC()), "<lambda>"),
        ((StandardScaler(), svm.SVC()), "sklearn.svm"),
    ],
)
def test_other_parts_are_refused_by_name(write, steps, name, tmp_path):
    with pytest.raises((TypeError, ValueError), match=name):
        write(make_pipeline(*steps).fit(X, TWO), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "change",
    [
        lambda part: part.update({"class": "load"}),
        lambda part: part["parameters"].update(input="filename"),
        lambda part: part["parameters"].update(tokenizer={"$named": "eval"}),
        lambda part: part["attributes"].update(transform=1),
    ],
)
def test_a_changed_pipeline_is_refused(change, tmp_path):
    save(make_pipeline(TfidfVectorizer(), SVC()).fit(TEXTS, TWO), path := tmp_path / "model.wm")
    rewrite(
        path,
        lambda document, _: change(
            document["pipeline"]["$part"]["parameters"]["steps"][0]["$tuple"][1]["$part"]
        ),
    )
    with pytest.raises(ModelFileError):
        load(path)


@pytest.mark.parametrize(
    ("machine", "y", "method"),
    [
        (SVC(), TWO, "decision_function"),
        (SVC(kernel="laplacian", probability=True), NAMES[FOUR], "predict_proba"),
        (SVR(), TARGETS, "predict"),
        (LinearSVC(), FOUR, "decision_function"),
        (OneClassSVM(), None, "decision_function"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_skl2onnx_converts_our_estimators(machine, y, method, dtype):
    skl2onnx = pytest.importorskip("skl2onnx")
    import widemargin.skl2onnx  # noqa: F401

    model, rows = make_pipeline(StandardScaler(), machine).fit(X, y), (X + 0.1).astype(dtype)
    session = onnxruntime.InferenceSession(
        skl2onnx.to_onnx(model, rows[:1], target_opset=20).SerializeToString()
    )
    *labels, values = run(session, rows)
    expected = getattr(model, method)(rows)
    assert_allclose(values if expected.ndim == 2 else values[:, -1], expected, atol=1e-4)
    for found in labels:
        assert found.tolist() == model.predict(rows).tolist()


@pytest.mark.parametrize("name", ["svc_text_labels", "svr_linear", "svccv", "one_class"])
def test_a_pickle_names_only_the_estimators_of_our_classes(name):
    skops = pytest.importorskip("skops.io")
    model, rows = model_catalogue.fitted(name)
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(model)) if isinstance(text, str)]
    homes = {type(each).__module__ for each in (model, getattr(model, "best_estimator_", model))}
    assert {text for text in texts if text.startswith("widemargin")} == homes
    untrusted = skops.get_untrusted_types(data=(data := skops.dumps(model)))
    assert {kind.rpartition(".")[0] for kind in untrusted if not kind.startswith("sklearn")} == homes
    assert_same(answers(model, rows), answers(skops.loads(data, trusted=untrusted), rows))


@pytest.mark.parametrize(("name", "y"), [("table_classes", NAMES[FOUR]), ("table_values", 50 + 7 * TARGETS)])
def test_a_table_model_works_with_scikit_learns_tools(name, y):
    model, frame = model_catalogue.fitted(name)[0], pd.DataFrame(TABLE).assign(ignored=X[:, 3])
    predicted = model.predict(frame)
    assert model.score(frame, y) == pytest.approx(
        r2_score(y, predicted) if y.dtype == float else np.mean(predicted == y)
    )
    assert audit(model, frame, y).kkt_violation < 1e-6
    importances = permutation_importance(model, frame, y, n_repeats=2, random_state=0).importances_mean
    assert importances[0] > importances[-1] == 0
    found = partial_dependence(model, frame, ["prediction"], grid_resolution=3)
    respond = getattr(model, "predict_proba", model.predict)
    expected = [respond(frame.assign(prediction=value)).mean(axis=0) for value in found["grid_values"][0]]
    assert_allclose(found["average"].T.ravel(), np.ravel(expected))
    assert clone(model).fit(frame, y).score(frame, y) == pytest.approx(model.score(frame, y))


@pytest.mark.parametrize("machine", [SVC(), LinearSVC()])
def test_a_randomised_pca_is_audited_on_the_rows_that_it_gave_in_the_fit(machine):
    X = np.random.default_rng(0).normal(size=(200, 60))
    model = make_pipeline(PCA(5, svd_solver="randomized", random_state=0), machine).fit(X, X[:, 0] > 0)
    assert audit(model, X, X[:, 0] > 0).primal == pytest.approx(model[-1].certificate_.primal, rel=1e-9)
    model.set_params(pca__random_state=None).fit(X, X[:, 0] > 0)
    with pytest.raises(ValueError, match="random_state"):
        audit(model, X, X[:, 0] > 0)
