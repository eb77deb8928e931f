"""The GEMM tile on each device, against distances from differences."""

import numpy as np
import pytest
from devices import NumpyGpu, device_named
from numpy.testing import assert_allclose, assert_array_equal
from svm_truth import kernel_matrix

from widemargin.backends.array.backend import ArrayBackend
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.sweep import Weights
from widemargin.solvers.settings import Settings

COUNT, WIDTH = 150, 20
EVERY = np.arange(COUNT)


def rows_with(trouble):
    """The rows, and γ."""
    random = np.random.default_rng(0)
    X, gamma = random.normal(size=(COUNT, WIDTH)), 0.5 / WIDTH
    if trouble == "offset":
        X += 1.7e9
    elif trouble == "timestamp":
        X[:, 3] += 1.7e9 + 86400 * random.integers(30, size=COUNT)
    elif trouble == "clusters":
        X[::2] += 1e7
    elif trouble == "outliers":
        X[[1, 2, 4]] += 1e9
        X[[5, 7], 0], X[[8, 10], 1] = 1e30, 1e200
    elif trouble == "huge gamma":
        X[1::2], gamma = X[::2] + 1e-7 * X[1::2], 1e13
    return X, gamma


def gram_of(device, kernel, X):
    return ArrayBackend.from_host(X, device).kernel_operator(kernel, None, Settings())


def assert_gives(gram, expected):
    left, right = np.random.default_rng(1).permutation(COUNT), EVERY[:70]
    wanted, weights, scale = expected[np.ix_(right, left)], np.sin(right), np.abs(expected).max()
    for tiles, error in (gram.exact, 2e-14), (gram.fast, 1e-6 * np.max(gram.roughness)):
        assert_allclose(tiles.block(left, right)[:, :COUNT], wanted, rtol=0, atol=error * scale)
        assert_allclose(
            tiles.product(left, right, weights), weights @ wanted, rtol=0, atol=10 * error * scale
        )
    assert (gram.diagonal >= np.abs(expected.diagonal()) * (1 - 1e-12)).all()


@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "laplacian", "sigmoid"])
def test_a_formula_gives_its_values(gpu, name):
    X, gamma = rows_with(None)
    gram = gram_of(gpu, Kernel(name, gamma, 3, 0.5), X)
    assert gram.fast.dtype == (np.float64 if name == "laplacian" else np.float32)
    assert_gives(gram, kernel_matrix(name, X, X, gamma, 3, 0.5))


@pytest.mark.parametrize("trouble", ["offset", "timestamp", "clusters", "outliers", "huge gamma"])
def test_distances_do_not_cancel(gpu, trouble):
    X, gamma = rows_with(trouble)
    with np.errstate(over="ignore"):
        expected = kernel_matrix("rbf", X, X, gamma)
    assert (expected - np.eye(COUNT)).max() > 0.1
    assert_gives(gram_of(gpu, Kernel("rbf", gamma), X), expected)


def test_many_sums_and_many_products_share_a_pass(gpu):
    (X, gamma), random = rows_with(None), np.random.default_rng(2)
    tiles, K = gram_of(gpu, Kernel("rbf", gamma), X).exact, kernel_matrix("rbf", X, X, gamma)
    right = random.integers(COUNT, size=600)
    weights = Weights(np.arange(0, 401, 4), np.arange(400) * 3 // 2, random.normal(size=400))
    assert_allclose(tiles.sums(EVERY, right, weights), weights.as_matrix(600) @ K[right], atol=1e-13)
    segments = np.array([[0, 50, 0, 200], [50, 50, 200, 300], [50, 120, 300, 300], [120, 150, 300, 400]])
    expected = np.concatenate([weights.values[c:d] @ K[right[c:d], a:b] for a, b, c, d in segments])
    assert_allclose(tiles.products(EVERY, right, weights.values, segments), expected, atol=1e-12)


def test_duplicates_are_found_among_rows_that_differ_by_a_roundoff(gpu):
    X = np.random.default_rng(0).normal(size=(COUNT, WIDTH)) + 1e6
    X[[20, 30, 40, 50]] = X[10]
    X[30, 5] = np.nextafter(X[30, 5], 0)
    firsts = ArrayBackend.from_host(X, gpu).first_duplicates(EVERY, (EVERY == 50) * 1)
    assert_array_equal(firsts, np.where(np.isin(EVERY, [20, 40]), 10, EVERY))


class ReducedProducts(np.ndarray):
    """Like TF32, its products keep ten bits of each float32 factor."""

    def __matmul__(self, other):
        left, right = np.asarray(self), np.asarray(other)
        if left.dtype == np.float32:
            left, right = ((each.view(np.int32) & -(1 << 13)).view(np.float32) for each in (left, right))
        return left @ right


def test_reduced_products_are_not_used(monkeypatch):
    (X, gamma), eye = rows_with(None), np.eye
    monkeypatch.setattr(np, "eye", lambda *given, **named: eye(*given, **named).view(ReducedProducts))
    gram = gram_of(NumpyGpu(), Kernel("rbf", gamma), X)
    assert gram.fast is gram.exact


def test_autocasting_is_not_used():
    device, (X, gamma) = device_named("torch"), rows_with(None)
    with pytest.importorskip("torch").autocast("cpu"):
        gram = gram_of(device, Kernel("rbf", gamma), X)
        assert_gives(gram, kernel_matrix("rbf", X, X, gamma))
    assert gram.fast is gram.exact
