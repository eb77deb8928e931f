"""QuantileSVR, against its primal objective and scikit-learn's search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from svm_truth import coefficients, kernel_of, on_every_path, problem_for

from widemargin import SVR, SVRCV, QuantileSVR, audit


@on_every_path
@pytest.mark.parametrize(
    ("kernel", "quantile", "epsilon"), [("rbf", 0.05, 0), ("linear", 0.9, 0), ("rbf", 0.7, 0.2)]
)
def test_the_gap_closes_on_weighted_duplicates(kernel, quantile, epsilon, count, settings):
    X, y = problem_for(SVR, count)
    X, y, weights = np.vstack([X, X[:60]]), np.append(y, y[:60]), np.arange(count + 60) % 4 / 2
    model = QuantileSVR(quantile, kernel=kernel, epsilon=epsilon, C=2, **settings).fit(X, y, weights)
    beta, upper, lower = coefficients(model), 4 * quantile * weights, -4 * (1 - quantile) * weights
    assert (
        (beta <= upper * (1 + 1e-12)).all() and (beta >= lower * (1 + 1e-12)).all() and abs(beta.sum()) < 1e-9
    )
    sums = kernel_of(model, X, X) @ beta
    errors = y - sums - model.intercept_
    primal = beta @ sums / 2 + np.where(errors > 0, upper, -lower) @ np.maximum(np.abs(errors) - epsilon, 0)
    dual = beta @ (y - sums / 2) - epsilon * np.abs(beta).sum()
    assert model.certificate_.status == "optimal" and primal - dual < 1e-3 * primal
    report = audit(model, X, y, weights)
    assert_allclose([report.primal, report.dual], [primal, dual], rtol=1e-8)
    assert report.kkt_violation <= model.tol and report.dual_feasibility < 1e-12
    assert weights @ (errors < -epsilon - 1e-3) <= quantile * weights.sum()
    assert weights @ (errors > epsilon + 1e-3) <= (1 - quantile) * weights.sum()


def test_the_median_is_svr():
    X, y = problem_for(SVR, 100)
    assert_allclose(QuantileSVR().fit(X, y).predict(X), SVR(epsilon=0).fit(X, y).predict(X), atol=1e-12)


def test_the_search_goes_by_pinball_loss():
    X, y = problem_for(SVR, 150)
    search = SVRCV(quantile=0.9, Cs=[0.1, 10], gammas=[0.1, 1], cv=3).fit(X, y)
    scorer = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    grid = {"C": [0.1, 10], "gamma": [0.1, 1], "epsilon": [0.0]}
    expected = GridSearchCV(QuantileSVR(0.9), grid, scoring=scorer, cv=3).fit(X, y)
    assert search.best_params_ == expected.best_params_
    assert search.best_score_ == pytest.approx(expected.best_score_, rel=1e-6)
    assert_allclose(search.predict(X), expected.predict(X), atol=1e-9)


@pytest.mark.parametrize("quantile", [0, 1, "median", np.nan, None])
def test_a_bad_quantile_is_refused(quantile):
    with pytest.raises(ValueError, match="between 0 and 1"):
        QuantileSVR(quantile).fit([[0], [1]], [0, 1])
