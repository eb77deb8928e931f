"""SVCCV and SVRCV, against GridSearchCV over independent fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.utils.estimator_checks import check_estimator
from svm_truth import problem_for

from widemargin import SVC, SVCCV, SVR, SVRCV, NuSVC, NuSVR
from widemargin.tuning import trials
from widemargin.tuning.estimators import NuSVCSearch, NuSVRSearch

GRID = {"C": [10, 0.3, 100], "gamma": [0.05, 0.5]}


def classes(count=3, rows=150, features=5):
    weights = [0.7] if count == 2 else None
    return make_classification(
        rows, features, n_informative=3, n_classes=count, weights=weights, flip_y=0.1, random_state=0
    )


def curve(rows=150):
    return make_friedman1(rows, 5, noise=1, random_state=0)


def sum_of_scores(model, X, y, sample_weight=None):
    """Unlike accuracy, it shows any difference between two models."""
    return np.abs(getattr(model, "decision_function", model.predict)(X)).mean()


def agree(X, y, grid=GRID, cv=3, scoring=None, fit=None, atol=1e-7, **settings):
    searcher, plain = (SVRCV, SVR) if "epsilon" in grid else (SVCCV, SVC)
    plural = {f"{name}s": values for name, values in grid.items()}
    ours = searcher(**plural, cv=cv, scoring=scoring, **settings).fit(X, y, **fit or {})
    theirs = GridSearchCV(plain(**settings), grid, cv=cv, scoring=scoring).fit(X, y, **fit or {})
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name in theirs.cv_results_:
        if name.endswith("test_score") and not name.startswith("rank"):
            np.testing.assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], atol=atol)
    return ours, theirs


def test_it_is_the_refitted_model():
    X, y = classes()
    X, y = pd.DataFrame(X, columns=list("abcde")), np.array(["x", "y", "z"])[y]
    ours, theirs = agree(X, y, probability=True)
    assert ours.best_params_ == theirs.best_params_ == {"C": ours.C_, "gamma": ours.gamma_}
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert ours.certificate_.status == "optimal" and list(ours.feature_names_in_) == list("abcde")
    np.testing.assert_array_equal(ours.support_, theirs.best_estimator_.support_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))
    np.testing.assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize(
    "cv", [ShuffleSplit(2, train_size=0.5, test_size=0.2, random_state=0), TimeSeriesSplit(3)]
)
@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_what_depends_on_the_training_rows_is_found_for_each_fold(cv, multi_class):
    X, y = classes()
    X[100:] *= 3
    X[::7], y[::7] = X[1], y[1]
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    grid = {"C": [100, 1000], "gamma": ["scale", "auto", 0.1]}
    settings = {"class_weight": "balanced", "reduction": "mean", "multi_class": multi_class}
    agree(X, y, grid, cv, sum_of_scores, {"sample_weight": weights}, **settings)
    agree(X, y, grid, cv, None, {"sample_weight": weights}, **settings)


@pytest.mark.parametrize(("count", "features"), [(2, 5), (2, 120), (4, 120)])
@pytest.mark.parametrize("cache_size", [1, 200])
def test_random_labels_at_a_size_that_is_steered_in_float32(count, features, cache_size):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(900, features)), random.integers(count, size=900)
    grid = {"C": [0.5, 2, 8], "gamma": [2 / features]}
    agree(X, y, grid, scoring=sum_of_scores, atol=1e-3, cache_size=cache_size, decision_function_shape="ovo")
    assert SVCCV(Cs=grid["C"], gammas=grid["gamma"]).fit(X, y).best_score_ < 1 / count + 0.06


@pytest.mark.parametrize("rows", [100, 900])
def test_regression(rows):
    X, y = curve(rows)
    grid = {"C": [1, 30], "sigma": [0.5, 2], "epsilon": [0.1, 1]}
    ours, theirs = agree(X, y + 1e6, grid, fit={"sample_weight": 1 + X[:, 0]}, atol=1e-4)
    assert ours.epsilon_ == theirs.best_params_["epsilon"]


@pytest.mark.parametrize("rows", [150, 1200])
@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
def test_linear_kernel(form, rows):
    X, y = classes(rows=rows)
    settings = {"kernel": "linear", "decision_function_shape": "ovo"}
    agree(form(X + 100), y, {"C": [0.1, 10]}, scoring=sum_of_scores, atol=2e-3, **settings)


def test_supplied_kernels():
    X, y = classes()
    agree(rbf_kernel(X), y, {"C": [1, 10]}, scoring="f1_macro", kernel="precomputed")
    agree(X, y, {"C": [1, 10]}, scoring=sum_of_scores, kernel=rbf_kernel)


def support_and_training_fit(model, X, y):
    return model.n_support_.sum() + model.C + model.score(X[:9], y[:9]) + model.score(X, y)


@pytest.mark.parametrize(
    "scoring", ["roc_auc", "balanced_accuracy", "neg_log_loss", support_and_training_fit]
)
def test_any_scorer(scoring):
    agree(*classes(2), scoring=scoring, probability=True)


def test_groups_stay_whole():
    X, y = curve()
    groups, grid = np.arange(len(y)) % 7, GRID | {"epsilon": [0.1]}
    ours, _ = agree(X, y, grid, GroupKFold(3), "neg_mean_absolute_error", {"groups": groups})
    by_number = SVRCV(**ours.get_params() | {"cv": 3}).fit(X, y, groups=groups)
    assert by_number.best_score_ == ours.best_score_


def test_a_fold_that_lacks_a_class():
    X, y = classes(rows=30)
    y[0] = 3
    for multi_class in "ovo", "ovr":
        agree(X, y, {"C": [1, 10], "gamma": [0.1]}, LeaveOneOut(), multi_class=multi_class)


def test_a_hard_margin_that_does_not_exist_only_loses():
    with pytest.warns(FitFailedWarning):
        search = SVCCV(kernel="linear", Cs=[1, np.inf]).fit(*classes(2))
    assert search.C_ == 1 and np.isnan(search.cv_results_["mean_test_score"][1])


def test_the_default_grid_follows_the_units():
    X, y = curve()
    plain, scaled = SVRCV().fit(X, y), SVRCV().fit(X * 1024 + 1e6, y / 1024)
    found = scaled.C_ * 1024, scaled.gamma_ * 1024**2, scaled.epsilon_ * 1024
    np.testing.assert_allclose(found, (plain.C_, plain.gamma_, plain.epsilon_), rtol=0.2)


def test_the_default_grid_follows_the_scale_of_the_weights():
    X, y = classes()
    plain, heavy = SVCCV().fit(X, y), SVCCV().fit(X, y, sample_weight=4.0**10)
    assert (heavy.C_ * 4**10, heavy.best_score_) == pytest.approx((plain.C_, plain.best_score_))


def test_the_default_grid_grows_until_the_best_point_is_inside():
    X = np.random.default_rng(0).uniform(size=(400, 1))
    search = SVRCV().fit(X, np.sin(60 * X[:, 0]) + np.random.default_rng(1).normal(size=400) / 10)
    assert search.best_score_ > 0.95
    for name, value in search.best_params_.items():
        assert search.cv_results_[f"param_{name}"].min() < value < search.cv_results_[f"param_{name}"].max()


def test_a_count_of_values():
    assert len(SVCCV(Cs=3, sigmas=2).fit(*classes()).cv_results_["params"]) == 6


def test_max_time_returns_the_best_so_far(monkeypatch):
    def run_then_expire(*arguments):
        done = trials.run_task(*arguments)
        monkeypatch.setattr("widemargin.tuning.search.now", lambda: 1e18)
        return done

    monkeypatch.setattr("widemargin.tuning.search.run_task", run_then_expire)
    with pytest.warns(ConvergenceWarning, match="max_time=1000. after 3 of 6"):
        search = SVCCV(Cs=GRID["C"], gammas=GRID["gamma"], max_time=1000).fit(*classes())
    assert search.timed_out_ and search.best_score_ == np.nanmax(search.cv_results_["mean_test_score"])


def test_no_time_at_all_still_gives_a_model():
    X, y = classes()
    with pytest.warns(ConvergenceWarning):
        search = SVCCV(max_time=0).fit(X, y)
    assert np.isnan(search.best_score_) and search.predict(X).shape == y.shape


def test_progress(capsys):
    SVCCV(verbose=True).fit(*classes())
    assert "Searching with SVCCV" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"Cs": []}, "'Cs'"),
        ({"Cs": [1, -1]}, "'Cs'"),
        ({"gammas": [[1]]}, "'gammas'"),
        ({"gammas": [1], "sigmas": [1]}, "not both"),
        ({"sigmas": [1], "kernel": "poly"}, "rbf"),
        ({"scoring": ["accuracy", "f1"]}, "one scorer"),
        ({"cv": []}, "no splits"),
        ({"Cs": 1000, "gammas": 1000}, "limit"),
    ],
)
def test_bad_settings(settings, message):
    search = SVCCV(**settings)
    with pytest.raises(ValueError, match=message):
        search.fit(*classes())
    assert not hasattr(search, "classes_")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("search", [SVCCV(), SVRCV()], ids=repr)
def test_scikit_learns_checks(search):
    results = check_estimator(search, on_fail=None)
    assert {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    } == {}


def test_a_scorer_gets_the_series_with_its_index():
    X, y = classes()
    y = pd.Series(y, index=np.arange(len(y))[::-1])
    importance = pd.Series(np.arange(len(y)) % 7)

    def scoring(model, rows, truth):
        return np.average(model.predict(rows) == truth, weights=importance[truth.index])

    ours = SVCCV(Cs=[1], gammas=[0.5], scoring=scoring).fit(X, y)
    theirs = GridSearchCV(SVC(), {"C": [1], "gamma": [0.5]}, scoring=scoring).fit(X, y)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


def test_a_linear_search_at_vast_costs_scores_as_grid_search_does():
    X, y = problem_for(SVC, 900, noise=1.5)
    Cs = [1, 1e12, 1e16]
    expected = GridSearchCV(SVC(kernel="linear"), {"C": Cs}).fit(X, y).cv_results_["mean_test_score"]
    found = SVCCV(kernel="linear", Cs=Cs).fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(found, expected, atol=0.005)
    assert np.ptp(found) < 0.01


@pytest.mark.parametrize("is_requested", [False, True])
def test_with_metadata_routing_weights_and_groups_go_where_grid_search_sends_them(is_requested):
    X, y = problem_for(SVC, 200, noise=1.5)
    metadata = {"sample_weight": 1 + 9.0 * (X[:, 1] > 0), "groups": np.arange(200) // 10}
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=is_requested)
        settings = {"scoring": scorer, "cv": GroupKFold(4)}
        plain = SVC(gamma=0.5).set_fit_request(sample_weight=True)
        expected = GridSearchCV(plain, {"C": [0.1, 10]}, **settings).fit(X, y, **metadata)
        found = SVCCV(Cs=[0.1, 10], gammas=[0.5], **settings).fit(X, y, **metadata)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    ("search", "machine", "truth"), [(NuSVCSearch, NuSVC, SVC), (NuSVRSearch, NuSVR, SVR)]
)
def test_a_search_over_nu_scores_as_grid_search_does(search, machine, truth):
    X, y = problem_for(truth, 200)
    grid, costs = {"nu": [0.4, 0.7], "gamma": [0.1, 1]}, {"Cs": [1.0]} if truth is SVR else {}
    expected = GridSearchCV(machine(), grid).fit(X, y)
    found = search(nus=grid["nu"], gammas=grid["gamma"], **costs).fit(X, y)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], atol=2e-3)
