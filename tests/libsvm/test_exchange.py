"""Models between the estimators and LIBSVM."""

from pathlib import Path

import numpy as np
import pytest
from formats.model_catalogue import FOUR, TARGETS, TWO, X, answers, fitted
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, load, load_libsvm, save, save_libsvm, save_onnx
from widemargin.formats.libsvm_model import read_model
from widemargin.preprocessing.columns import NumberColumn, Preprocessing, Target
from widemargin.preprocessing.model import TableModel


def libsvm_predicts(theirs, rows, flags=""):
    dump_svmlight_file(rows, np.zeros(rows.shape[0]), "rows", zero_based=False)
    theirs(f"predict {flags} rows model out")
    return np.loadtxt("out", skiprows=1 if flags else 0)


def assert_same_probabilities(theirs, model, rows):
    order = np.argsort(read_model("model").labels)
    expected = libsvm_predicts(theirs, rows, "-b 1")[:, 1:][:, order]
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=3e-3 if len(order) > 2 else 1e-6)


@pytest.mark.parametrize(
    ("model", "rows", "y"),
    [
        (SVC(probability=True), X, TWO),
        (SVC(kernel="poly", probability=True), sparse.csr_array(X), 5.0 - 3 * FOUR),
        (NuSVC(kernel="linear", probability=True), X, FOUR),
        (OneClassSVM(nu=0.3), X, None),
        (SVR(kernel="sigmoid", gamma=0.1), X, TARGETS),
        (SVR(epsilon=9), X, TARGETS),
        (NuSVR(), X + 1e6, TARGETS),  # LIBSVM's own 8 digits would lose these rows
    ],
)
def test_libsvm_predicts_as_the_exported_estimator_does(theirs, model, rows, y):
    save_libsvm(model.fit(rows, y), "model")
    np.testing.assert_allclose(libsvm_predicts(theirs, rows), model.predict(rows), atol=1e-8)
    if hasattr(model, "predict_proba"):
        assert_same_probabilities(theirs, model, rows)
    returned = answers(load_libsvm("model", n_features=4), rows)
    for name, expected in answers(model, rows).items():
        np.testing.assert_allclose(returned[name], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("flags", "labels"),
    [
        ("-b 1", [-1, 1]),
        ("-b 1 -t 0", [1, 0]),
        ("-b 1 -t 0", [0, 1]),
        ("-b 1 -s 1 -t 1", [7, -2, 30, 0]),
        ("-s 2", [1]),
        ("-b 1 -s 3", None),
        ("-s 4", None),
    ],
)
def test_an_imported_model_predicts_as_libsvm_does_and_goes_back_whole(theirs, files, flags, labels):
    rows = files(labels).test
    theirs(f"train {flags} train model")
    save(load_libsvm("model", n_features=6), "model.wm")
    model = load("model.wm")
    np.testing.assert_allclose(model.predict(rows), libsvm_predicts(theirs, rows), atol=1e-12)
    if hasattr(model, "predict_proba"):
        assert_same_probabilities(theirs, model, rows)
    save_libsvm(model, "again")
    assert load_libsvm("again").predict(rows) == pytest.approx(model.predict(rows), abs=1e-12)
    np.testing.assert_array_equal(read_model("again").prob_a, read_model("model").prob_a)


def test_tied_votes_go_to_the_first_label_of_the_file(theirs):
    header = (
        "svm_type c_svc\nkernel_type linear\nnr_class 3\ntotal_sv 1\nrho -1 1 -1\nlabel 5 9 2\nnr_sv 1 0 0"
    )
    Path("model").write_text(f"{header}\nSV\n0 0 1:1\n")
    model, row = load_libsvm("model"), np.ones((1, 1))
    assert model.classes_.tolist() == [2, 5, 9]
    assert model.predict(row) == libsvm_predicts(theirs, row) == 5
    save_libsvm(model, "model")
    assert libsvm_predicts(theirs, row) == 5
    save_onnx(model, "model.onnx")
    assert pytest.importorskip("onnxruntime").InferenceSession("model.onnx").run(None, {"X": row})[0] == 5


def test_a_score_of_exactly_zero_keeps_its_class(theirs):
    model = SVC(kernel="linear").fit([[-1], [1]], [0, 1])
    save_libsvm(model, "model")
    assert (
        model.predict([[0]])
        == libsvm_predicts(theirs, np.zeros((1, 1)))
        == load_libsvm("model").predict([[0]])
    )


def test_a_precomputed_kernel_travels():
    model, kernel = fitted("svc_precomputed")
    save_libsvm(model, "model")
    assert read_model("model").vectors.data.tolist() == (model.support_ + 1).tolist()
    assert np.array_equal(load_libsvm("model", n_features=60).predict(kernel), model.predict(kernel))


def test_an_unscaled_table_model_keeps_its_indices_and_units(theirs):
    columns = NumberColumn("2"), NumberColumn("4")
    model = TableModel(Preprocessing(columns, Target("y", (), 50.0, 7.0), indexed=True), SVR())
    rows = X * [0, 1, 0, 1]
    model.estimator.fit(model.transform(rows), TARGETS)
    save_libsvm(model, "model")
    np.testing.assert_allclose(libsvm_predicts(theirs, rows), model.predict(rows))


def test_the_width_survives_and_index_zero_is_never_guessed():
    save_libsvm(SVC().fit(X * [1, 1, 1, 0], TWO), "model")
    assert load_libsvm("model").n_features_in_ == 4
    with pytest.raises(ValueError, match="uses 4 features"):
        load_libsvm("model", n_features=3)
    Path("model").write_text(Path("model").read_text().replace(" 1:", " 0:"))
    with pytest.raises(ValueError, match="zero_based=True"):
        load_libsvm("model")
    assert load_libsvm("model", zero_based=True).n_features_in_ == 5


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("svc_text_labels", "32-bit integers"),
        ("svc_against_rest", "Laplacian"),
        ("nu_svc_sparse", "break_ties"),
        ("table_values", "missing values in 'height'"),
        ("table_indexed", "scaling of column '1'"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(name, reason):
    with pytest.raises(ValueError, match=reason):
        save_libsvm(fitted(name)[0], "model")
    assert not Path("model").exists()
