"""`max_time`, on a clock that the work drives, so that nothing here depends on the machine's speed."""

import pickle

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from svm_truth import assert_optimal, blobs, for_every_machine, problem_for

from widemargin import SVC, SVCCV, NuSVC, NuSVR, OneClassSVM, audit
from widemargin.runtime import interrupts
from widemargin.solvers.backend import WorkCounter
from widemargin.solvers.solver import Solver


@pytest.fixture
def clock(monkeypatch):
    """Solving takes a second for a thousand rows, and four for twice as many. Nothing else takes any time."""
    reading, solve = [0.0], Solver.solve

    def timed(self, batch, *arguments):
        seconds = (len(self.rows) / 1000) ** 2
        end = min(self.settings.deadline, interrupts._cutoff.get())
        reading[0] = min(reading[0] + seconds, max(reading[0], end))
        return solve(self, batch, *arguments)

    monkeypatch.setattr(interrupts._clock, "now", lambda: reading[0])
    monkeypatch.setattr(Solver, "solve", timed)
    return reading


@for_every_machine
def test_a_fit_that_cannot_finish_is_a_complete_one_on_a_large_sample(machine, clock):
    X, y = problem_for(machine, 20_000)
    with pytest.warns(ConvergenceWarning, match="Raise max_time"):
        model = machine(max_time=20).fit(X, y)
    assert clock[0] <= 1.2 * 20 + 1
    assert model.certificate_.status == "max_time"
    assert np.isnan(model.certificate_.primal) and np.isnan(model.certificate_.kkt_violation)
    X_new, y_new = problem_for(machine, 5000, seed=1)
    if machine is OneClassSVM:
        assert (model.predict(X_new) < 0).mean() == pytest.approx(model.nu, abs=0.04)
    else:
        on_a_sample = machine().fit(X[:4000], y[:4000])
        assert model.score(X_new, y_new) >= on_a_sample.score(X_new, y_new) - 0.01
        assert len(model.support_) > 0.6 * len(on_a_sample.support_)


def test_the_dual_of_a_sample_is_a_true_lower_bound(clock):
    X, y = problem_for(SVC, 6000)
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_time=5).fit(X, y)
    assert 0 < model.certificate_.dual <= audit(model, X, y).dual < SVC().fit(X, y).certificate_.dual


@pytest.mark.parametrize("machine", [SVC, NuSVC])
def test_no_class_or_pair_is_left_untrained(machine, clock):
    X, y = blobs(9000, 30, features=12, spread=0.7)
    y[y == 29] = 28
    X[:40], y[:40] = 9 + X[:40] / 9, 29  # a rare class
    with pytest.warns(ConvergenceWarning):
        model = machine(max_time=3, probability=True, **({"nu": 0.1} if machine is NuSVC else {})).fit(X, y)
    assert model.n_support_.all() and np.all(model.n_iter_ > 0)
    assert model.score(X, y) > 0.9 and (model.predict(X[:40]) == 29).all()
    assert (model.predict_proba(X).argmax(axis=1) == y).mean() > 0.9


def test_a_limit_that_leaves_room_changes_nothing(clock):
    X, y = problem_for(SVC, 3000)
    model = SVC(max_time=100).fit(X, y)
    assert model.certificate_.status == "optimal"
    np.testing.assert_array_equal(model.dual_coef_, SVC().fit(X, y).dual_coef_)


def test_a_search_keeps_to_its_limit_and_still_gives_a_good_model(clock):
    X, y = problem_for(SVC, 20_000)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        search = SVCCV(max_time=10).fit(X, y)
    assert clock[0] <= 1.2 * 10 + 1
    assert search.score(X, y) > 0.84


@pytest.mark.parametrize("limit", [{"max_time": 0}, {"max_iter": 1}])
def test_very_many_pairs_end_together_and_not_one_by_one(limit, clock):
    X, y = blobs(1500, 300, features=12, spread=0.3)
    with pytest.warns(ConvergenceWarning):
        model = SVC(**limit).fit(X, y)
    assert model.solvers_ == ("small",) and model.n_support_.all()
    assert "max_iter" in limit or model.score(X, y) > 0.99


def test_a_sample_is_drawn_by_the_weights(clock):
    X, y = problem_for(SVC, 20_000, features=10)
    weights, y[:20] = np.where(np.arange(len(y)) < 20, 2000.0, 1.0), 1 - y[:20]
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_time=1.2).fit(X, y, weights)
    assert model.score(X[:20], y[:20]) == 1 and model.score(X, y) > 0.75
    assert np.isnan(model.certificate_.dual)


@pytest.mark.parametrize(("rare", "multi_class"), [(1, "ovo"), (30, "ovo"), (4, "ovr")])
def test_rare_classes_are_in_a_sample_but_their_probabilities_stay_rare(rare, multi_class, clock):
    X = np.random.default_rng(0).normal(size=(40_000, 5))
    y = np.zeros(len(X), int)
    y[: 4 * rare] = 1 + np.arange(4 * rare) % rare
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_time=3, probability=True, multi_class=multi_class).fit(X, y)
    assert model.n_support_.all()
    assert 0.2 < (1 - model.predict_proba(X[-500:])[:, 0].mean()) / (y > 0).mean() < 3


@pytest.mark.filterwarnings("ignore:Solver terminated early")
@pytest.mark.parametrize("machine", [SVC, NuSVR])
def test_repeated_fits_go_on_with_their_gradient_and_never_get_worse(machine, monkeypatch):
    reading, add_values = [0.0], WorkCounter.add_values

    def timed(self, count, tiles):
        reading[0] += count / 1e6
        add_values(self, count, tiles)

    monkeypatch.setattr(interrupts._clock, "now", lambda: reading[0])
    monkeypatch.setattr(WorkCounter, "add_values", timed)
    X, y = problem_for(machine, 6000)
    one_pass = len(X) * len(machine(cache_size=1).fit(X, y).support_) / 1e6
    model, scores = machine(cache_size=1, warm_start=True, max_time=0.9 * one_pass), []
    while len(scores) < 100 and model.fit(X, y).fit_status_:
        scores.append(pickle.loads(pickle.dumps(model)).score(X[:500], y[:500]))
    assert len(scores) > 1 and min(scores) > scores[0] - 0.02
    assert_optimal(model, X, y)
