"""One seed, from its case to what the judge finds."""

import warnings
from typing import NamedTuple

from campaign.cases import case_for
from campaign.judge import false_statements


class Outcome(NamedTuple):
    description: str
    status: str
    solvers: tuple[str, ...]
    faults: list[str]


def run(seed):
    case = case_for(seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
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
