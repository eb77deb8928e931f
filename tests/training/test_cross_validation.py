"""Held-out scores from shared folds, against independent fits."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold, ShuffleSplit

import widemargin
from widemargin.backends.cpu.backend import CpuBackend
from widemargin.formulations.c_svc import CSvc
from widemargin.formulations.nu_svc import NuSvc
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.kernels.kernel import Kernel
from widemargin.model.voting import winners
from widemargin.solvers.settings import Settings
from widemargin.training.cross_validation import CrossValidation, Fold
from widemargin.training.job import Job


def validation(formulation, kernel, X, y, splits, weights=None):
    data, kernel = CpuBackend(X), Kernel(kernel, 0.5)
    rows = UniqueRows.of(data, kernel, y, weights)
    solver = Job(formulation, kernel, data, rows, Settings()).solver()
    return CrossValidation(solver, [Fold.of(rows, *split) for split in splits])


@pytest.mark.parametrize("count", [90, 1000])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"])
def test_scores_are_those_of_independent_fits(name, kernel, count):
    random = np.random.default_rng(0)
    X = random.normal(size=(count, 3)) + 2
    signal = X[:, 0] + random.normal(size=count) / 3
    y = np.digitize(signal, [1.6, 2.4]) if "SVC" in name else signal * (name != "OneClassSVM")
    X[:20], y[:20] = X[20:40], y[20:40]  # equal rows that straddle folds
    weights = random.integers(0, 4, count) * 1.0
    splits = list(ShuffleSplit(2, test_size=0.2, train_size=0.7, random_state=0).split(X))
    kind = getattr(widemargin, name)._formulation_type
    folds = validation(kind(), kernel, X, y, splits, weights)
    for cost in (0.5, 4.0):
        held_out = folds.held_out(kind.with_parameters({"C": cost, "nu": 0.6}))
        model = getattr(widemargin, name)(kernel=kernel, gamma=0.5, tol=1e-6)
        wanted = {"C": cost, "nu": 0.6, "decision_function_shape": "ovo"}
        model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params()})
        for (train, test), scores in zip(splits, held_out.scores, strict=True):
            model.fit(X[train], y[train], weights[train])
            expected = getattr(model, "decision_function", model.predict)(X[test]).reshape(len(test), -1)
            np.testing.assert_allclose(scores.T, expected, atol=0.01)


@pytest.mark.parametrize("machine", [CSvc(), NuSvc(), CSvc(multi_class="ovr")])
def test_a_class_that_a_fold_lacks_never_wins(machine):
    y = np.repeat([0, 1, 2, 3], [5, 5, 10, 10])
    X = sparse.csr_array(y[:, None] + np.random.default_rng(0).normal(size=(30, 2)) / 9)
    splits = [*KFold(3).split(X), (np.arange(10, 20), np.arange(30))]
    held_out = validation(machine, "rbf", X, y, splits).held_out(machine)
    for (train, _), scores in zip(splits, held_out.scores, strict=True):
        assert set(winners(scores, 4 * (machine.multi_class == "ovo"))) <= set(y[train])
