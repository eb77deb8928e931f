import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster

from widemargin.backends.dask import pool, routing


@pytest.fixture(scope="package")
def running_cluster():
    """Two worker processes on loopback. A nanny replaces one that is killed."""
    quiet = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
    with (
        dask.config.set(quiet),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
    ):
        yield cluster


@pytest.fixture(autouse=True)
def on_the_workers(monkeypatch):
    """However few the rows. Of two workers, the first passes requests on to the second."""
    monkeypatch.setattr(pool, "DRIVER_BRANCHES", 1)
    with dask.config.set({routing.MEMORY_SETTING: 0}):
        yield


@pytest.fixture
def client(running_cluster):
    with Client(running_cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture(scope="session")
def rows():
    """Sorted by class, so that most chunks hold one class: X, labels and a regression target."""
    random = np.random.default_rng(0)
    labels = np.sort(random.integers(0, 2, 6000))
    X = random.normal(size=(len(labels), 5))
    X[:, 0] += 2.5 * labels
    return X, labels, np.sin(X[:, 0]) + 0.3 * X[:, 1] + 0.1 * random.normal(size=len(X))
