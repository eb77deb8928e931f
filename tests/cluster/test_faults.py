"""Lost workers, interruptions and checkpoints."""

import os
import signal
import subprocess
import sys
import threading
import time

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, SVR, NuSVC, OneClassSVM, audit
from widemargin.backends.dask.pool import WorkerPool
from widemargin.solvers import decomposition
from widemargin.training import checkpoint


def before_trip(monkeypatch, word, number, action):
    """Act once, ahead of that trip among those whose request holds the word. Returns the trips so far."""
    exchange, trips = WorkerPool.exchange, []

    def watched(self, common, own):
        if word in common:
            trips.append(len(self))
            if len(trips) == number:
                action()
        return exchange(self, common, own)

    monkeypatch.setattr(WorkerPool, "exchange", watched)
    return trips


def is_clean(client):
    def held(dask_worker):
        shards = sum(thread.name.startswith("widemargin-shard") for thread in threading.enumerate())
        return len(dask_worker.state.actors) + len(dask_worker.data) + shards

    deadline = time.monotonic() + 5
    while any(client.run(held).values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(client.run(held).values())


@pytest.mark.parametrize(
    ("kernel", "word", "place"),
    [("rbf", b"nominate", 1), ("linear", b"move", 0)],
    ids=["a child", "a parent"],
)
def test_a_fit_outlives_a_killed_worker(client, rows, monkeypatch, kernel, word, place):
    """With the RBF kernel, two class pairs are under way."""
    X, y = rows[0], 2 * rows[1] + (rows[0][:, 1] > 0) * (kernel == "rbf")
    victim = client.run(os.getpid)[list(client.nthreads())[place]]
    trips = before_trip(monkeypatch, word, 4, lambda: os.kill(victim, signal.SIGKILL))
    model = SVC(kernel=kernel, n_jobs=2).fit(da.from_array(X, chunks=(1000, 5)), y)
    assert len(trips) > 4
    assert victim not in client.run(os.getpid).values()
    assert model.certificate_.dual == pytest.approx(clone(model).fit(X, y).certificate_.dual, rel=2e-5)
    assert audit(model, X, y).kkt_violation <= 1e-3
    assert is_clean(client)


def test_an_interrupted_fit_leaves_nothing_and_resumes(client, rows, monkeypatch, tmp_path):
    X, y, _ = rows
    monkeypatch.setattr(checkpoint, "PAUSE", 0.0)
    monkeypatch.setattr(checkpoint, "_SHARE_OF_TIME", 1e9)
    monkeypatch.setattr(decomposition, "_RECORDING_PAUSE", 0.0)
    before_trip(monkeypatch, b"nominate", 5, lambda: signal.raise_signal(signal.SIGINT))
    model, lazy = SVC(checkpoint=tmp_path / "fit"), da.from_array(X, chunks=(1000, 5))
    with pytest.raises(KeyboardInterrupt) as caught:
        model.fit(lazy, y)
    assert caught.traceback and is_clean(client)  # even while the traceback is kept
    fresh = SVC().fit(X, y)
    model.fit(X, y)  # one machine takes over from the cluster
    assert 0 < model.n_iter_ < fresh.n_iter_
    assert model.certificate_.dual == pytest.approx(fresh.certificate_.dual, rel=2e-5)
    assert model.fit(lazy, y).n_iter_ < 0.05 * fresh.n_iter_


KILLED_FIT = """
import os, sys, numpy as np
from widemargin import SVC
from widemargin.training import checkpoint
from widemargin.solvers import decomposition
checkpoint.PAUSE = decomposition._RECORDING_PAUSE = 0.0
checkpoint._SHARE_OF_TIME = 1e9
save, saves = checkpoint.Checkpoint.save, iter(range(12, -1, -1))
checkpoint.Checkpoint.save = lambda *given: save(*given) if next(saves) else os.kill(os.getpid(), 9)
data = np.load(sys.argv[1])
SVC(C=10, checkpoint=sys.argv[2]).fit(data["X"], data["y"])
"""


def test_a_killed_process_resumes_from_its_checkpoint(rows, tmp_path):
    X, y, _ = rows
    np.savez(tmp_path / "data.npz", X=X, y=y)
    assert subprocess.run(
        [sys.executable, "-c", KILLED_FIT, tmp_path / "data.npz", tmp_path / "fit"]
    ).returncode
    fresh, resumed = SVC(C=10).fit(X, y), SVC(C=10, checkpoint=tmp_path / "fit").fit(X, y)
    assert 0 < resumed.n_iter_ < fresh.n_iter_
    assert resumed.certificate_.dual == pytest.approx(fresh.certificate_.dual, rel=2e-5)


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), NuSVC(), SVR(), OneClassSVM()], ids=str)
def test_a_checkpoint_goes_on_after_max_iter(rows, tmp_path, model):
    X, y = rows[0][::3], rows[1][::3] + (rows[0][::3, 1] > 0)
    expected = clone(model).fit(X, y).certificate_.dual
    model.set_params(checkpoint=str(tmp_path / "fit"))
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=10).fit(X, y)
    assert model.set_params(max_iter=-1).fit(X, y).certificate_.dual == pytest.approx(expected, rel=2e-5)
    assert np.sum(model.fit(sparse.csr_array(X), y).n_iter_) <= 10


def test_a_checkpoint_of_other_data_is_refused_and_kept(rows, tmp_path):
    X, y, path = rows[0][::30], rows[1][::30], tmp_path / "fit"
    saved = SVC(checkpoint=path).fit(X, y) and path.read_bytes()
    nudged = np.where(X[77, 3] == X, np.nextafter(X, 9), X)
    for other in [(nudged, y), (X[::-1], y), (X[:, ::-1], y), (X, 1 - y), (X, y, 1 + y), (X[1:], y[1:])]:
        with pytest.raises(ValueError, match="other data"):
            SVC(checkpoint=path).fit(*other)
    with pytest.raises(ValueError, match="another kind"):
        NuSVC(checkpoint=path).fit(X, y)
    assert path.read_bytes() == saved
    expected = SVC(C=0.1).fit(X, y).certificate_.dual
    assert SVC(C=0.1, checkpoint=path).fit(X, y).certificate_.dual == pytest.approx(expected)


def test_a_file_that_is_no_checkpoint_is_left_alone(rows, tmp_path):
    (path := tmp_path / "notes.txt").write_text("precious")
    with pytest.raises(ValueError, match="not a checkpoint"):
        SVC(checkpoint=path).fit(rows[0][::30], rows[1][::30])
    assert path.read_text() == "precious"
