"""Independent truth for the tests: kernels and optimality conditions in plain NumPy, and seeded data."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM

MACHINES = SVC, NuSVC, SVR, NuSVR, OneClassSVM

# Rows and settings that lead to each of the solver's methods.
PATHS = {
    "small": (120, {}),
    "medium": (900, {}),
    "large": (1600, {"cache_size": 1}),
}
on_every_path = pytest.mark.parametrize(("count", "settings"), PATHS.values(), ids=PATHS)
for_every_machine = pytest.mark.parametrize("machine", MACHINES)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix, float)


def kernel_matrix(name, left, right, gamma=1.0, degree=3, coef0=0.0):
    left, right = dense(left), dense(right)
    if name in ("rbf", "laplacian"):
        return np.exp(-gamma * cdist(left, right, "sqeuclidean" if name == "rbf" else "cityblock"))
    products = left @ right.T
    if name == "linear":
        return products
    return (gamma * products + coef0) ** degree if name == "poly" else np.tanh(gamma * products + coef0)


def kernel_of(model, left, right):
    return kernel_matrix(model.kernel, left, right, model.gamma_, model.degree, model.coef0)


def problem_for(machine, count, seed=0, features=4, noise=0.5):
    """Rows, and targets that suit the machine and depend on the rows in a curved way."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, features))
    y = X[:, 0] + np.sin(2 * X[:, -1]) + noise * random.normal(size=count)
    if machine is OneClassSVM:
        return X + 1, None
    return X, (y > np.median(y)).astype(int) if machine in (SVC, NuSVC) else y


def blobs(count, classes, seed=0, features=4, spread=1.0):
    random = np.random.default_rng(seed)
    y = random.permutation(count) % classes
    return 1.5 * random.normal(size=(classes, features))[y] + spread * random.normal(
        size=(count, features)
    ), y


def scores(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


def coefficients(model):
    """β of a single machine, with an entry for every training row."""
    beta = np.zeros(model.shape_fit_[0])
    beta[model.support_] = dense(model.dual_coef_)[0]
    return beta


def relative_violation(model, X, y, weights=None):
    """A single machine's KKT violation in the units of `tol`, after a check that its β is feasible."""
    X, beta = dense(X), coefficients(model)
    weights = np.ones(len(beta)) if weights is None else np.asarray(weights, float)
    is_one_class = isinstance(model, OneClassSVM)
    if model.kernel == "linear" and not is_one_class:
        X = X - np.median(X, axis=0)
    sums = kernel_of(model, X, X[model.support_]) @ beta[model.support_]
    cost = 1 / model.rho_ if isinstance(model, NuSVC) else getattr(model, "C", 1.0)
    bounds = np.where(weights > 0, cost, 0.0) * weights
    epsilon, scale, total = getattr(model, "epsilon_", getattr(model, "epsilon", 0.0)), 1.0, 0.0
    if is_one_class:
        targets, lower, upper, scale, total = (
            0.0,
            0 * bounds,
            bounds,
            abs(model.rho_) or 1.0,
            model.nu * weights.sum(),
        )
    elif hasattr(model, "classes_"):
        targets = np.where(np.asarray(y) == model.classes_[1], 1.0, -1.0)
        lower, upper = np.minimum(targets * bounds, 0), np.maximum(targets * bounds, 0)
    else:
        targets, lower, upper = y - np.average(y, weights=weights), -bounds, bounds
        scale = np.sqrt(np.average(targets**2, weights=weights)) or 1.0
    assert (beta <= upper * (1 + 1e-12)).all() and (beta >= lower * (1 + 1e-12)).all()
    assert abs(beta.sum() - total) <= 1e-10 * np.abs(beta).sum()
    residuals = targets - sums
    rising = (residuals + np.where(beta < 0, epsilon, -epsilon))[beta < upper * (1 - 1e-12)]
    falling = (residuals + np.where(beta > 0, -epsilon, epsilon))[beta > lower * (1 - 1e-12)]
    return max(0.0, rising.max(initial=-np.inf) - falling.min(initial=np.inf)) / min(1.0, scale)


def assert_optimal(model, X, y, weights=None):
    assert model.certificate_.status == "optimal"
    assert relative_violation(model, X, y, weights) <= model.tol
