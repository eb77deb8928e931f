"""More threads than cores, switching often, over many small machines."""

import os
import sys

import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs

from widemargin import SVC


@pytest.fixture
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("count", [680, 1200], ids=["float64", "float32"])
def test_contending_threads_give_the_model_of_one_thread(count, frequent_switches):
    X, y = make_blobs(count, 60, centers=40, cluster_std=12, random_state=0)
    expected = SVC(C=10, n_jobs=1).fit(X, y)
    for _ in range(40):  # the progress bar makes threads wait for each other between machines
        model = SVC(C=10, n_jobs=4 * os.cpu_count(), verbose=True).fit(X, y)
        assert_array_equal(model.dual_coef_, expected.dual_coef_)
        assert_array_equal(model.intercept_, expected.intercept_)
