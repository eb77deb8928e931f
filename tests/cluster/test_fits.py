"""A fit on the cluster ends where one on a single machine does, and the audit agrees."""

import pickle
import subprocess
import sys
import threading
from typing import NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from widemargin import (
    SVC,
    SVCCV,
    SVR,
    SVRCV,
    LinearSVC,
    LinearSVR,
    NotSeparableError,
    NuSVC,
    NuSVR,
    OneClassSVM,
    audit,
)
from widemargin.backends.dask import loading, pool, routing, subproblem, tree, worker_problem
from widemargin.backends.dask.pool import WorkerPool
from widemargin.backends.dask.shard import Shard
from widemargin.tuning import distributed


def uneven(X):
    return da.from_array(X, chunks=((len(X) - 2501, 0, 1, 2500), *X.shape[1:]))


class Trip(NamedTuple):
    calls: list
    bytes: int  # to and from the driver
    answers: int

    @property
    def is_round(self):
        return [function.__name__ for function, _ in self.calls] == ["move", "nominate"]


def watched_trips(monkeypatch):
    exchange, trips = WorkerPool.exchange, []

    def watched(self, common, own):
        answers = exchange(self, common, own)
        size = len(answers) * len(common) + sum(map(len, own + answers))
        trips.append(Trip(pickle.loads(common)[1], size, len(answers)))
        return answers

    monkeypatch.setattr(WorkerPool, "exchange", watched)
    return trips


def threads_as_workers(count, threads=1):
    quiet = {
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    local = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    return Client(n_workers=count, threads_per_worker=threads, silence_logs=50, **quiet, **local)


def assert_same_optimum(model, X, y, **given):
    local = clone(model).fit(X, y, **given)
    assert model.certificate_.status == "optimal"
    assert model.certificate_.dual == pytest.approx(local.certificate_.dual, rel=2e-5)
    assert model.gamma_ == pytest.approx(local.gamma_, rel=1e-12)
    assert audit(model, X, y, **given).kkt_violation <= model.tol


@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        SVC(kernel="poly", degree=2, coef0=1.0, shrinking=False),
        NuSVC(nu=0.3),
        SVR(kernel="laplacian"),
        NuSVR(nu=0.2, C=0.1),
        OneClassSVM(nu=0.1),
        SVC(kernel="linear", C=10),
        SVR(kernel="linear"),
        NuSVC(kernel="linear", nu=0.4),
    ],
    ids=str,
)
def test_each_machine_reaches_the_optimum(client, rows, model):
    X, y = rows[0], rows[1 if is_classifier(model) else 2]
    assert_same_optimum(model.fit(uneven(X), da.from_array(y, chunks=1000)), X, y)
    assert not any(client.has_what().values())


@pytest.mark.parametrize(
    "model",
    [LinearSVC(), LinearSVC("l1"), LinearSVC(multi_class="crammer_singer"), LinearSVR(intercept_scaling=2)],
    ids=str,
)
def test_machines_that_keep_only_w_reach_the_optimum(client, rows, model):
    X, y = rows[0], rows[1] + (rows[2] > 0.8) if is_classifier(model) else rows[2]
    model.fit(uneven(X), y)
    assert model.certificate_.status == "optimal"
    assert audit(model, X, y).gap <= model.tol * model.certificate_.primal
    assert np.allclose(model.predict(uneven(X)).compute(), model.predict(X))


@pytest.mark.parametrize("model", [SVC(C=10), NuSVR(nu=0.3, C=0.1)], ids=str)
def test_workers_shrink_and_select_from_parts(client, rows, monkeypatch, model):
    """Short working sets stand for many rows."""
    monkeypatch.setattr(subproblem, "GROWTH", 1)
    trips, X, y = watched_trips(monkeypatch), rows[0], rows[1 if is_classifier(model) else 2]
    assert_same_optimum(model.fit(uneven(X), y), X, y)
    calls = [call for trip in trips for call in trip.calls]
    assert any(function is worker_problem.shrink for function, _ in calls)
    assert any(function is worker_problem.nominate and given[0].parts > 1 for function, given in calls)


def test_class_pairs_run_side_by_side(client, rows, monkeypatch):
    X, y = rows[0], 2 * rows[1] + (rows[0][:, 1] > 0)
    exchange, both = WorkerPool.exchange, threading.Barrier(2, timeout=10)
    waiting = iter(range(2))

    def meeting(self, common, own):
        if b"open_problem" in common and next(waiting, None) is not None:
            both.wait()  # which one pair after another would never pass
        return exchange(self, common, own)

    monkeypatch.setattr(WorkerPool, "exchange", meeting)
    assert_same_optimum(SVC(n_jobs=2).fit(uneven(X), y), X, y)
    assert next(waiting, None) is None


def test_many_classes_with_weights_duplicates_and_probabilities(client, rows):
    X, y = rows[0].copy(), np.array(["a", "b"])[rows[1]]
    y[X[:, 1] > 1.5], y[X[:, 1] < -1.8] = "c", "d"
    X[:100], y[:100] = X[-100:], y[-100:]
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    model = SVC(class_weight="balanced", probability=True)
    model.fit(da.from_array(X, chunks=(700, 2)), y, da.from_array(weights))
    assert_same_optimum(model, X, y, sample_weight=weights)
    expected = clone(model).fit(X, y, weights).predict_proba(X)
    assert np.abs(model.predict_proba(uneven(X)).compute() - expected).max() < 0.05


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_chunks(client, kernel):
    X = sparse.random_array((3000, 200), density=0.03, format="csr", rng=0)
    y = X @ np.random.default_rng(0).normal(size=200) > 0
    model = SVC(kernel=kernel).fit(uneven(X.toarray()).map_blocks(sparse.csr_array), y)
    assert sparse.issparse(model.support_vectors_)
    assert_same_optimum(model, X, y)


def test_a_data_frame_keeps_its_names_and_predicts_lazily(client, rows):
    frame = pd.DataFrame(rows[0], columns=list("abcde")).assign(label=np.array(["no", "yes"])[rows[1]])
    lazy = dd.from_pandas(frame, npartitions=3)
    lazy, frame = lazy[lazy.a > -1], frame[frame.a > -1]
    model = SVC().fit(lazy[list("abcde")], lazy.label)
    assert model.feature_names_in_.tolist() == list("abcde")
    assert (model.predict(lazy[list("abcde")]).compute() == model.predict(frame[list("abcde")])).all()


def test_predictions_wait_until_they_are_computed(client, rows):
    X, _, y = rows
    model = SVR().fit(X[::20], y[::20])
    expected, lazy = model.predict(X), model.predict(uneven(X))
    failing = model.predict(uneven(X).map_blocks(lambda chunk: 1 / 0, meta=X[:0]))
    model.fit(X[:20], -y[:20])
    assert lazy.shape == expected.shape
    np.testing.assert_allclose(lazy.compute(), expected)
    with pytest.raises(ZeroDivisionError):
        failing.compute()


def test_fewer_rows_than_workers_have_chunks(client):
    X, y = da.from_array(np.array([[0.0], [1], [3], [4]]), chunks=1), [0, 0, 1, 1]
    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert (model.coef_.item(), model.intercept_.item()) == pytest.approx((1, -2))


def test_no_hard_margin_has_a_witness(client, rows):
    X, y = rows[0][::2], rows[1][::2]
    with pytest.raises(NotSeparableError) as caught:
        SVC(kernel="linear", C=np.inf).fit(uneven(X), y)
    witness = caught.value
    assert np.abs(witness.weights * (2 * y[witness.rows] - 1) @ X[witness.rows]).max() < 1e-8


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_fit_that_is_cut_short_is_usable(client, rows, kernel):
    X, y, _ = rows
    with pytest.warns(ConvergenceWarning):
        model = SVC(kernel=kernel, max_iter=5).fit(uneven(X), y)
    assert model.certificate_.status == "max_iter"
    assert abs(model.dual_coef_.sum()) < 1e-9


def test_the_stages_of_a_large_cost_share_max_iter(client, rows):
    X, y = rows[0][:5400:3, :2], rows[1][:5400:3]  # few enough to be fetched for each stage
    with pytest.warns(ConvergenceWarning):
        model = SVC(C=1e5, max_iter=20_000).fit(da.from_array(X, chunks=900), y)
    assert model.n_iter_.tolist() == [20_000]


def test_bad_input_is_named_and_leaves_nothing(client, rows):
    X, y, _ = rows
    with pytest.raises(ValueError, match="NaN"):
        SVC().fit(uneven(np.where(X[4000, 1] == X, np.nan, X)), y)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        SVC().fit(uneven(X), y[1:])
    with pytest.raises(ValueError, match="precomputed"):
        SVC(kernel="precomputed").fit(uneven(X), y)
    with pytest.raises(ValueError, match="0 samples"):
        SVC().fit(uneven(X)[:0], y[:0])
    assert not any(client.has_what().values())


def clouds(count):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, count)
    return random.normal(size=(count, 4)) + y[:, None], y


def test_a_round_is_no_larger_for_more_rows_or_workers(client, monkeypatch):
    monkeypatch.setattr(subproblem, "GROWTH", 2)
    monkeypatch.setattr(pool, "DRIVER_BRANCHES", 2)
    trips = watched_trips(monkeypatch)

    def largest_round(count):
        trips.clear()
        X, y = clouds(count)
        assert audit(SVC(shrinking=False).fit(da.from_array(X), y), X, y).kkt_violation <= 1e-3
        assert {trip.answers for trip in trips} == {2}
        return max(trip.bytes for trip in trips if trip.is_round)

    usual = largest_round(6000)
    assert largest_round(20_000) < 1.15 * usual
    with threads_as_workers(11):  # three levels
        assert largest_round(6000) < 1.15 * usual


def test_work_done_ahead_changes_nothing(monkeypatch):
    monkeypatch.setattr(subproblem, "GROWTH", 1)
    X, y = clouds(9000)
    with threads_as_workers(2, threads=2):
        ahead, step = [], Shard.step
        monkeypatch.setattr(Shard, "step", lambda shard: ahead.append(step(shard)) or ahead[-1])
        eager = SVC().fit(da.from_array(X), y)
        monkeypatch.setattr(Shard, "step", lambda shard: False)
        np.testing.assert_array_equal(SVC().fit(da.from_array(X), y).dual_coef_, eager.dual_coef_)
    assert any(ahead)


@pytest.mark.parametrize("workers", [1, 2, 3, 9, 64, 500])
def test_the_tree_reaches_each_worker_once_in_few_steps(workers):
    runs = tree.branches(0, workers, tree.DRIVER_BRANCHES)
    depths = {run.start: 1 for run in runs}
    for parent, children in tree.families(runs):
        assert len(children) <= tree.WORKER_BRANCHES and not depths.keys() & children
        depths |= dict.fromkeys(children, depths[parent] + 1)
    assert sorted(depths) == list(range(workers))
    assert 3 ** (max(depths.values()) - 1) <= workers


@pytest.mark.parametrize(
    "model", [SVC(), SVC(kernel="linear"), LinearSVC(), SVCCV(Cs=2, gammas=2, cv=2)], ids=str
)
def test_short_data_is_fitted_on_the_driver_if_memory_allows(client, rows, monkeypatch, model):
    trips, X, y = watched_trips(monkeypatch), rows[0][::2], rows[1][::2]
    with dask.config.set({routing.MEMORY_SETTING: None}):
        assert model.fit(uneven(X), y).certificate_ == clone(model).fit(X, y).certificate_
    assert not trips and not any(client.has_what().values())
    if isinstance(model, LinearSVC):
        with dask.config.set({routing.MEMORY_SETTING: "100 kB"}):
            model.fit(uneven(X), y)
        assert trips
        with (
            dask.config.set({routing.MEMORY_SETTING: "much"}),
            pytest.raises(ValueError, match="driver-memory"),
        ):
            model.fit(uneven(X), y)


@pytest.mark.parametrize(
    ("model", "count", "features", "classes", "worker_threads", "is_on_driver"),
    [
        (SVC(n_jobs=1), 35_000, 20, 2, 2, True),
        (SVC(n_jobs=1), 350_000, 20, 2, 2, False),
        (SVC(n_jobs=8), 350_000, 20, 2, 8, True),  # the workers have no more threads than the driver
        (SVC(n_jobs=1), 100_000, 20, 100, 64, True),  # short class pairs
        (SVCCV(n_jobs=1), 35_000, 20, 2, 2, False),
        (LinearSVC(n_jobs=1), 2_000_000, 20, 2, 64, True),
        (LinearSVC(n_jobs=1), 2_000_000, 500, 2, 64, False),
    ],
)
def test_where_a_fit_runs(model, count, features, classes, worker_threads, is_on_driver):
    workload = routing.workload_of(model, np.arange(count) % classes)
    size = routing.Size(count, features, count * features, 8 * count * features)
    assert routing.is_quicker_on_driver(workload, size, worker_threads) == is_on_driver


def test_workers_can_be_reached_directly(client, rows, monkeypatch):
    monkeypatch.setattr(client, "direct_to_workers", True)
    X, y, _ = rows
    assert_same_optimum(SVC().fit(uneven(X), y), X, y)


@pytest.mark.parametrize("share_of_memory", [0.15, 0.0], ids=["a task a worker", "too large for one"])
@pytest.mark.parametrize("search", [SVCCV(gammas=[0.05, 1]), SVRCV(kernel="linear", epsilons=[0.3])], ids=str)
def test_a_search_scores_as_on_one_machine(client, rows, search, share_of_memory, monkeypatch):
    monkeypatch.setattr(distributed, "_SHARE_OF_MEMORY", share_of_memory)
    X, y = rows[0][::2], rows[1 if is_classifier(search) else 2][::2]
    search.set_params(Cs=2, cv=4).fit(uneven(X), da.from_array(y))
    local = clone(search).fit(X, y)
    assert search.best_params_ == local.best_params_
    scores = search.cv_results_["mean_test_score"]
    np.testing.assert_allclose(scores, local.cv_results_["mean_test_score"], atol=2e-3)
    assert search.certificate_.dual == pytest.approx(local.certificate_.dual, rel=2e-5)
    assert not any(client.has_what().values())


@pytest.mark.parametrize("heights", [[1000], [0, 3, 997], [10] * 100, [1, 1], [900, 50, 50]])
def test_rows_are_dealt_once_each_and_evenly(heights):
    hands = loading.deal(heights, 3)
    dealt = [[(chunk, row) for chunk, cut in hand for row in range(heights[chunk])[cut]] for hand in hands]
    assert all(hand == sorted(hand) for hand in dealt)
    assert len({row for hand in dealt for row in hand}) == sum(map(len, dealt)) == sum(heights)
    assert max(map(len, dealt)) <= 1 + 1.15 * sum(heights) / 3


def test_without_a_client_a_dask_array_is_fitted_here(rows):
    X, y = rows[0][::2], rows[1][::2]
    assert_same_optimum(SVC().fit(uneven(X), da.from_array(y)), X, y)


def test_an_ordinary_fit_does_not_import_dask():
    script = (
        "import sys, widemargin; widemargin.SVC().fit([[0], [1]], [0, 1]).predict([[2]]); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dask", "distributed", "widemargin.backends.dask"} & set(modules)


@pytest.mark.parametrize("machine", [SVC, SVR])
def test_score_takes_a_data_frame_of_unknown_length(client, rows, machine):
    table = pd.DataFrame(rows[0][::20], columns=list("abcde")).assign(label=rows[1][::20], weight=2.0)
    spread, columns = dd.from_pandas(table, npartitions=3), list("abcde")
    model = machine().fit(table[columns], table.label)
    expected = model.score(table[columns], table.label)
    assert model.score(spread[columns], spread.label, spread.weight) == pytest.approx(expected)
