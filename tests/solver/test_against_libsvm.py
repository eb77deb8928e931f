"""LIBSVM's Python package on the same seeded problems: our dual is never worse than the tolerance allows."""

import numpy as np
import pytest
from libsvm import svmutil
from scipy import sparse
from svm_truth import MACHINES, PATHS, coefficients, kernel_of, problem_for

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM

TYPES = {SVC: 0, NuSVC: 1, OneClassSVM: 2, SVR: 3, NuSVR: 4}
KERNELS = "linear", "poly", "rbf"


def libsvm_coefficients(model, X, y):
    flags = {
        "s": TYPES[type(model)],
        "t": KERNELS.index(model.kernel),
        "g": model.gamma_ or 1,
        "r": model.coef0,
    }
    flags |= {
        flag: getattr(model, name)
        for flag, name in [("c", "C"), ("n", "nu"), ("p", "epsilon")]
        if hasattr(model, name)
    }
    options = " ".join(f"-{flag} {value!r}" for flag, value in flags.items())
    peer = svmutil.svm_train(y.tolist(), X.tolist(), f"{options} -q")
    beta = np.zeros(len(y))
    beta[np.array(peer.get_sv_indices()) - 1] = np.ravel(peer.get_sv_coef())
    return np.abs(beta) * y if hasattr(model, "classes_") else beta


def dual(model, K, y, beta):
    if isinstance(model, NuSVC):  # undo the division by ρ
        beta = beta * model.nu * len(y) / np.abs(beta).sum()
    linear = 0.0 if isinstance(model, NuSVC | OneClassSVM) else y @ beta
    return linear - getattr(model, "epsilon", 0.0) * np.abs(beta).sum() - beta @ K @ beta / 2, beta


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("machine", MACHINES)
def test_our_dual_is_no_worse(machine, kernel, seed):
    random = np.random.default_rng([seed, TYPES[machine], KERNELS.index(kernel)])
    path = ["medium", "large", "small"][min(seed, 2)]
    count, settings = min(PATHS[path][0], 900), dict(PATHS[path][1])
    X, y = problem_for(machine, count, seed, features=int(random.choice([3, 8, 30])))
    X[random.random(X.shape) < 0.3] = 0
    y = np.ones(count) if y is None else 2.0 * y - 1 if machine in (SVC, NuSVC) else y
    if machine in (SVC, SVR, NuSVR):
        settings["C"] = float(10 ** random.uniform(-2, 1.5 if path == "small" else 0))
    if machine in (NuSVC, NuSVR, OneClassSVM):
        settings["nu"] = float(random.uniform(0.75 if machine is NuSVC else 0.1, 0.9))
    model = machine(kernel=kernel, coef0=1.0, **settings).fit(sparse.csr_array(X) if seed % 2 else X, y)
    K = kernel_of(model, X, X)
    ours, beta = dual(model, K, y, coefficients(model))
    theirs, peer_beta = dual(model, K, y, libsvm_coefficients(model, X, y))
    # By convexity, a KKT violation of tol leaves at most tol/2 to gain for each unit that β moves.
    allowed = 0.0 if path == "small" else model.tol / 2 * np.abs(beta - peer_beta).sum()
    assert ours >= theirs - allowed - 1e-10 * abs(theirs)
    assert ours == pytest.approx(theirs, rel=1e-3)
