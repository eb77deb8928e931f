"""One seed, from its case to what the judge finds."""

import warnings
from typing import NamedTuple

import numpy as np

from campaign.cases import case_for
from campaign.judge import false_statements


class Outcome(NamedTuple):
    description: str
    status: str
    solvers: tuple[str, ...]
    faults: list[str]


def fit_similar_rows(case, random):
    """For a warm start: in another order, with a few rows and labels different, and perhaps another C."""
    rows = random.permutation(len(case.y))[: len(case.y) * 99 // 100 + 1]
    X, y = np.vstack([case.X[rows], case.X_new[:9]]), np.r_[case.y[rows], case.y_new[:9]]
    y[:3] = y[3:6]
    model = case.model.set_params(warm_start=True)
    if model.kernel != "linear":  # a fixed γ lets the scores carry over
        model.set_params(gamma=1 / (X.shape[1] * (X.var() or 1)))
    model.fit(case.store(X), y)
    if hasattr(model, "C"):
        model.set_params(C=model.C * random.choice([1, 1, 0.5, 3]))


def run(seed):
    case = case_for(seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            if seed % 10 == 7 and case.model.kernel != "precomputed":
                fit_similar_rows(case, np.random.default_rng(seed))
            model = case.model.fit(case.store(case.X), case.y, case.weights)
        except ValueError as error:
            if "nu is infeasible" not in str(error):
                raise
            return Outcome(case.description, "infeasible", (), [])
    faults, status = list(false_statements(case)), model.certificate_.status
    if model.fit_status_ and not caught:
        faults.append(f"it ends as {status} without a warning")
    faults += [f"it warns: {warning.message}" for warning in caught if warning.category is RuntimeWarning]
    if status == "stalled" and model.kernel == "linear" and type(model).__name__ in ("SVC", "SVR"):
        faults.append("a linear machine stalls")
    return Outcome(case.description, status, model.solvers_, faults)
