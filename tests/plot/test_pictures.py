"""What is drawn, read back from the axes and compared with geometry worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets, svm
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from widemargin import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM, plot
from widemargin.plot.subject import Subject

MOONS = datasets.make_moons(80, noise=0.25, random_state=0)
BLOBS = datasets.make_blobs(90, centers=4, cluster_std=2, random_state=1)
LINE = np.arange(7.0)[:, None]


def drawn(ax, name):
    (artist,) = [artist for artist in ax.get_children() if artist.get_gid() == name]
    return artist


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_boundary_margins_roles_and_slack_of_a_linear_machine(ax):
    # The last row is too light to move the line x₁ + x₂ = 2, whose margins pass through (0, 0) and (2, 2).
    X = np.array([[0, 0], [-1, -1], [2, 2], [4, 3], [2, 1.0]])
    y, weights = ["no", "no", "yes", "yes", "no"], [1, 1, 1, 1, 1e-6]
    model = SVC(kernel="linear", C=100).fit(X, y, sample_weight=weights)
    assert plot.boundary(model, X, y, sample_weight=weights, ax=ax) is ax
    for level in (-1, 0, 1):
        curve = drawn(ax, f"level {level}").allsegs[0][0]
        np.testing.assert_allclose(curve.sum(axis=1), 2 + 2 * level, atol=1e-2)
    assert drawn(ax, "on_margin").get_offsets().tolist() == [[0, 0], [2, 2]]
    assert drawn(ax, "misclassified").get_offsets().tolist() == [[2, 1]]
    np.testing.assert_allclose(drawn(ax, "slacks").get_segments(), [[[2, 1], [0.5, -0.5]]], atol=1e-2)
    assert legend(ax) == ["no", "yes", "on margin", "misclassified", "boundary", "margins", "slack"]


def test_a_search_over_a_pipeline_is_drawn_in_the_frames_own_units(ax):
    X, y = pd.DataFrame(MOONS[0] * [1, 500], columns=["age", r"$\pay$"]), MOONS[1]
    model = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 3]}, cv=2).fit(X, y)
    plot.boundary(model, X, y, ax=ax)
    rows, ends = np.array(drawn(ax, "slacks").get_segments()).transpose(1, 0, 2)
    sides = [2 * y[np.flatnonzero(X["age"] == age)[0]] - 1 for age in rows[:, 0]]
    np.testing.assert_allclose(
        model.decision_function(pd.DataFrame(ends, columns=X.columns)), sides, atol=0.01
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", r"\$\pay\$")


@pytest.mark.parametrize(
    "model", [SVC(), SVC(multi_class="ovr"), NuSVC(nu=0.3), OneClassSVM(nu=0.2)], ids=repr
)
def test_many_classes_and_one_class_mark_their_support_vectors(ax, model):
    X, y = BLOBS
    plot.boundary(model.fit(X, y), sparse.csr_array(X), y, ax=ax)
    np.testing.assert_array_equal(drawn(ax, "support_vector").get_offsets(), X[np.sort(model.support_)])


def test_a_machine_with_no_boundary_in_view_is_drawn(ax):
    X, y = MOONS[0], np.arange(80) < 3
    plot.boundary(SVC(C=1e-3).fit(X, y), X, y, ax=ax)
    assert "level 0" not in [artist.get_gid() for artist in ax.get_children()]


def test_tube_and_slack_of_a_flat_fit(ax):
    y = np.array([1, -1, 0, 5, 0, -1, 1.0])
    model = SVR(kernel="linear", C=0.1, epsilon=2).fit(LINE, y)
    plot.tube(model, LINE, y, ax=ax)
    np.testing.assert_allclose(drawn(ax, "curve").get_ydata(), 1, atol=1e-6)
    heights = drawn(ax, "tube").get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose([heights.min(), heights.max()], [-1, 3], atol=1e-6)
    np.testing.assert_allclose(drawn(ax, "slacks").get_segments(), [[[3, 5], [3, 3]]], atol=1e-6)


def test_with_several_features_the_tube_follows_the_prediction(ax):
    X, y = datasets.make_friedman1(60, random_state=0)
    model = NuSVR(C=10).fit(X, y)
    plot.tube(model, X, y, ax=ax)
    predicted, true = drawn(ax, "on_tube").get_offsets().T
    np.testing.assert_allclose(np.abs(true - predicted), model.epsilon_, atol=1e-6)


@pytest.mark.parametrize("strategy", ["ovo", "ovr"])
def test_with_many_classes_rows_short_of_the_margin_are_support_vectors(strategy):
    X, y = BLOBS
    model = SVC(multi_class=strategy).fit(X, y)
    margins = Subject.of(model).functional_margins(X, y)
    assert set(np.flatnonzero(margins < 1 + 1e-7)) == set(model.support_)
    assert model.decision_function_shape == "ovr"


def test_the_bars_below_zero_count_the_mistakes(ax):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = svm.SVC().fit(X[:100], y[:100])
    plot.margins(model, X, y, ax=ax)
    bars = [bar for stack in ax.containers for bar in stack]
    assert sum(bar.get_height() for bar in bars) == len(y)
    assert sum(bar.get_height() for bar in bars if bar.get_center()[0] < 0) == np.sum(model.predict(X) != y)


@pytest.mark.parametrize(
    "model",
    [SVC(C=10), SVC(C=np.inf, gamma=20), SVC(kernel="linear"), SVR(), NuSVR(), OneClassSVM()],
    ids=repr,
)
def test_the_objectives_bracket_the_optimum_and_meet(ax, model):
    X, y = MOONS
    settings = model.get_params()
    plot.convergence(model, X, y, ax=ax)
    assert model.get_params() == settings and not hasattr(model, "support_")
    optimum = model.fit(X, y).certificate_.dual
    primal, dual = (drawn(ax, name).get_ydata() for name in ("primal", "dual"))
    slack = 1e-6 * abs(optimum)
    assert len(dual) > 3 and dual[0] < optimum - slack
    assert dual.max() <= optimum + slack and np.nanmin(primal) >= optimum - slack
    np.testing.assert_allclose([primal[-1], dual[-1]], optimum, rtol=1e-3)


@pytest.mark.parametrize(("data", "strategy"), [(MOONS, "ovo"), (BLOBS, "ovo"), (BLOBS, "ovr")])
def test_a_nu_classifiers_objectives_bracket_one_optimum(ax, data, strategy):
    plot.convergence(NuSVC(nu=0.4, multi_class=strategy), *data, ax=ax)
    primal, dual = (drawn(ax, name).get_ydata() for name in ("primal", "dual"))
    assert np.all(np.diff(dual) > -1e-9) and dual.max() <= primal.min() + 1e-9 and dual[-1] < 0
    assert primal[-1] == pytest.approx(dual[-1], rel=1e-2)


def test_heat_map_holds_each_score_and_frames_the_best(ax):
    grid = {"gamma": [10, 0.1, "scale"], "C": [100, 0.01]}
    search = GridSearchCV(svm.SVC(), grid, cv=2).fit(scale(MOONS[0]), MOONS[1])
    plot.search(search, ax=ax)
    across, up = ([label.get_text() for label in axis.get_ticklabels()] for axis in (ax.xaxis, ax.yaxis))
    assert (ax.get_xlabel(), across, up) == ("C", ["0.01", "100"], ["0.1", "10", "scale"])
    for setting, score in zip(
        search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True
    ):
        assert (
            ax.images[0].get_array()[up.index(str(setting["gamma"])), across.index(str(setting["C"]))]
            == score
        )
    column, row = map(round, ax.patches[0].get_center())
    assert {"C": across[column], "gamma": up[row]} == {k: str(v) for k, v in search.best_params_.items()}


def test_our_own_search_can_be_drawn_as_a_model_and_as_a_search(ax):
    search = SVCCV().fit(*MOONS)
    plot.boundary(search, *MOONS, ax=ax.inset_axes((0, 0, 1, 1)))
    plot.search(search, ax=ax)
    column, row = map(round, ax.patches[0].get_center())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("C", "gamma")
    assert ax.images[0].get_array()[row, column] == search.best_score_


def test_heat_map_takes_the_best_over_other_parameters_and_leaves_holes(ax):
    settings = [
        {"C": C, "gamma": g, "epsilon": e} for C, g, e in [(1, 1, 0), (1, 1, 1), (2, 2, 0), (2, 1, 0)]
    ]
    plot.search({"params": settings, "mean_test_score": [0.7, 0.5, 0.9, np.nan]}, x="C", y="gamma", ax=ax)
    assert ax.images[0].get_array().tolist() == [[0.7, None], [None, 0.9]]


def test_mistakes_name_their_cause(ax):
    X, y = MOONS
    classifier, regressor = SVC().fit(X, y), SVR().fit(X, y)
    for message, draw in {
        "plot.tube": lambda: plot.boundary(regressor, X, y, ax=ax),
        "only a regressor": lambda: plot.tube(classifier, X, y, ax=ax),
        "two features": lambda: plot.boundary(classifier, np.c_[X, X], y, ax=ax),
        "needs y": lambda: plot.margins(classifier, X, ax=ax),
        "the label 2": lambda: plot.margins(classifier, X, y + 1, ax=ax),
        "inconsistent numbers": lambda: plot.margins(classifier, X, y[:5], ax=ax),
        "cv_results_": lambda: plot.search(classifier, ax=ax),
        "can't go on": lambda: plot.convergence(svm.SVC(), X, y, ax=ax),
    }.items():
        with pytest.raises(ValueError, match=message):
            draw()
    with pytest.raises(NotFittedError):
        plot.boundary(SVC(), X, y, ax=ax)
