"""The estimators inside scikit-learn's tools, other processes and threads."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from svm_truth import MACHINES, blobs, problem_for, scores

from widemargin import SVC, SVR

TOOLS = {
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "search": lambda model: GridSearchCV(model, {"C": [0.1, 1]}),
    "bagging": lambda model: BaggingClassifier(
        model, n_estimators=3, bootstrap=False, max_features=3, random_state=0
    ),
    "calibration": lambda model: CalibratedClassifierCV(model, cv=3),
    "one against the rest": OneVsRestClassifier,
    "elimination": lambda model: RFE(model.set_params(kernel="linear")),
}


@pytest.mark.parametrize("wrap", TOOLS.values(), ids=TOOLS)
def test_a_tool_gets_what_it_gets_from_scikit_learn(wrap):
    X, y = blobs(90, 3, spread=2)
    ours, theirs = (wrap(machine(gamma=0.1, tol=1e-8)).fit(X, y) for machine in (SVC, svm.SVC))
    method = "predict_proba" if hasattr(theirs, "predict_proba") else "decision_function"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-4)


def test_ensembles_that_pass_weights():
    X, y = blobs(90, 3, spread=0.5)
    assert BaggingClassifier(SVC(), random_state=0).fit(X, y).score(X, y) > 0.9
    assert AdaBoostClassifier(SVC(C=100), n_estimators=3).fit(X, y).score(X, y) > 0.9


def test_a_precomputed_kernel_is_split_along_both_axes():
    X, y = blobs(60, 2, spread=2)
    assert_array_equal(
        cross_val_score(SVC(kernel="precomputed"), X @ X.T, y), cross_val_score(SVC(kernel="linear"), X, y)
    )


def test_weights_are_routed_as_metadata():
    (X, y), weights = blobs(60, 2), np.arange(60) % 3
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(SVC().set_fit_request(sample_weight=True)).fit(X, y, sample_weight=weights)
    assert_array_equal(routed[-1].dual_coef_, SVC().fit(X, y, weights).dual_coef_)


def test_a_search_on_worker_processes():
    X, y = blobs(90, 3, spread=2)
    apart, here = (GridSearchCV(SVC(), {"C": [0.1, 1]}, n_jobs=n_jobs).fit(X, y) for n_jobs in (2, None))
    assert_array_equal(apart.cv_results_["mean_test_score"], here.cv_results_["mean_test_score"])


class Halved(SVR):
    """Subclasses written for scikit-learn name only some parameters, and add their own."""

    def __init__(self, *, C=1.0, share=0.5):
        super().__init__(C=C, gamma=0.2)
        self.share = share

    def fit(self, X, y):
        return super().fit(X, y * self.share)


def test_a_subclass_with_its_own_parameters():
    X, y = problem_for(SVR, 40)
    model = clone(Halved(C=2)).fit(X, y)
    assert_array_equal(model.predict(X), SVR(C=2, gamma=0.2).fit(X, y / 2).predict(X))


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(
    ("kernel", "store"), [("rbf", np.array), ("linear", np.array), ("poly", sparse.csr_array)]
)
def test_copies_predict_the_same(machine, kernel, store, tmp_path):
    X, y = blobs(60, 3, spread=0.7)
    model = machine(kernel=kernel).fit(store(X + 3), y)
    expected = scores(model, X)
    joblib.dump(model, tmp_path / "model")
    for twin in pickle.loads(pickle.dumps(model)), copy.deepcopy(model), joblib.load(tmp_path / "model", "r"):
        assert_array_equal(scores(twin, X), expected)
        assert twin.certificate_ == model.certificate_


def fitted_scores(seed):
    X, y = blobs(2500, 2 + seed % 2, seed, features=5 + 20 * (seed % 3), spread=3)
    return SVC(kernel="linear" if seed == 3 else "rbf", C=0.1, n_jobs=2).fit(X, y).decision_function(X)


def test_fits_and_predictions_from_several_threads():
    X, y = problem_for(SVR, 2000)
    shared = SVR().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        fits, predictions = pool.map(fitted_scores, range(4)), pool.map(shared.predict, [X] * 4)
    for seed, (found, predicted) in enumerate(zip(fits, predictions, strict=True)):
        assert_array_equal(found, fitted_scores(seed))
        assert_array_equal(predicted, shared.predict(X))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_fits_after_its_parent_has_used_threads():
    expected, context = fitted_scores(2), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: assert_array_equal(fitted_scores(2), expected), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_only_xz_files_need_lzma():
    program = """
import sys
sys.modules["_lzma"] = None
sys.modules.pop("lzma", None)
from widemargin import load_libsvm, save
import widemargin.tables.reading
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_help_prints_in_a_windows_code_page():
    command = [sys.executable, "-m", "widemargin", "train", "--help"]
    assert b"--nu" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
