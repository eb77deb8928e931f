"""Limits on a fit, going on from where it stopped, Ctrl-C and the progress bar."""

import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from svm_truth import (
    assert_optimal,
    blobs,
    for_every_machine,
    on_every_path,
    problem_for,
    scores,
)

from widemargin import SVC, SVR, NuSVC, audit

for_both_solvers = pytest.mark.parametrize("kernel", ["rbf", "linear"])


def easy(machine, **settings):
    return machine(**settings, **({"nu": 0.7} if machine is NuSVC else {}))


@on_every_path
@for_every_machine
@for_both_solvers
def test_max_iter_holds_and_a_warm_start_finishes(machine, kernel, count, settings):
    X, y = problem_for(machine, count)
    model = easy(machine, kernel=kernel, max_iter=3, warm_start=True, **settings)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model.fit(X, y)
    assert model.certificate_.status == "max_iter" and model.fit_status_ == 1 and np.max(model.n_iter_) <= 3
    report = audit(model, X, y)
    assert (
        report.dual_feasibility < 1e-9 and report.stationarity < 1e-7 and np.isfinite(scores(model, X)).all()
    )
    assert model.certificate_.kkt_violation == pytest.approx(report.kkt_violation, rel=1e-3)
    assert_optimal(model.set_params(max_iter=-1).fit(X, y), X, y)


@on_every_path
@for_every_machine
@for_both_solvers
def test_a_warm_start_at_the_optimum_has_little_to_do(machine, kernel, count, settings):
    X, y = problem_for(machine, count)
    model = easy(machine, kernel=kernel, warm_start=True, **settings).fit(X, y)
    cold = np.max(model.n_iter_)
    assert np.max(model.fit(X, y).n_iter_) <= cold / 4 + 2
    assert_optimal(model, X, y)


@pytest.mark.filterwarnings("ignore:Solver terminated early")
@pytest.mark.parametrize("count", [120, 900])
def test_short_warm_fits_add_up(count):
    X, y = problem_for(SVC, count)
    model, duals = SVC(max_iter=count // 4, warm_start=True), []
    while len(duals) < 200 and model.fit(X, y).fit_status_:
        duals.append(model.certificate_.dual)
    assert len(duals) > 1 and (np.diff(duals) > -1e-6).all()
    assert_optimal(model, X, y)


@on_every_path
@for_every_machine
def test_a_warm_start_from_another_problem_is_still_right(machine, count, settings):
    model = easy(machine, warm_start=True, **settings).fit(
        *problem_for(machine, count + 30, seed=1, features=2)
    )
    X, y = problem_for(machine, count)
    weights = np.arange(count) % 3 / 10
    assert_optimal(model.fit(X, y, weights), X, y, weights)


def test_a_warm_start_with_many_classes_or_other_classes():
    model = SVC(warm_start=True)
    for classes, multi_class, C in (
        (4, "ovo", 1),
        (4, "ovo", 5),
        (3, "ovo", 1),
        (3, "ovr", 0.1),
        (2, "ovr", 1),
    ):
        X, y = blobs(90, classes)
        expected = SVC(C=C, multi_class=multi_class).fit(X, y).decision_function(X)
        assert_allclose(
            scores(model.set_params(C=C, multi_class=multi_class).fit(X, y), X), expected, atol=1e-8
        )


@on_every_path
@for_every_machine
@for_both_solvers
def test_no_time_at_all_still_gives_a_feasible_model(machine, kernel, count, settings):
    X, y = problem_for(machine, count)
    with pytest.warns(ConvergenceWarning, match="Raise max_time"):
        model = easy(machine, kernel=kernel, max_time=0, **settings).fit(X, y)
    assert model.certificate_.status == "max_time" and np.isfinite(scores(model, X)).all()
    assert audit(model, X, y).dual_feasibility < 1e-9


def endless():
    """A fit that would take many minutes, with everything compiled beforehand."""
    X, y = problem_for(SVR, 100_000, features=20, noise=3)
    SVR(cache_size=1).fit(X[:2000], y[:2000])
    return SVR(C=1000, n_jobs=2), X, y


def test_max_time_ends_a_long_fit():
    model, X, y = endless()
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_time=0.2).fit(X, y)
    assert model.certificate_.status == "max_time" and model.certificate_.dual > 0


@pytest.mark.parametrize("classes", [0, 5])
def test_ctrl_c_stops_a_fit_and_all_its_threads(classes):
    model, X, y = endless()
    if classes:
        model, y = SVC(C=1000, n_jobs=2), np.arange(len(y)) % classes
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert not hasattr(model, "support_")
    for _ in range(100):
        spent = time.process_time()
        time.sleep(0.1)
        if time.process_time() - spent < 0.005:
            return
    pytest.fail("threads of the fit are still at work")


@on_every_path
def test_verbose_shows_a_bar_and_the_default_is_silent(capfd, count, settings):
    X, y = blobs(count, 3)
    SVC(**settings).fit(X, y)
    assert capfd.readouterr() == ("", "")
    SVC(verbose=True, **settings).fit(X, y)
    assert "100%" in capfd.readouterr().err
