"""The first seeds of the campaign. For more, run `python -m campaign COUNT [FIRST]` in `tests/`."""

import pytest

from campaign.cases import case_for
from campaign.judge import false_statements
from campaign.running import run


def test_no_fit_makes_a_false_statement_on_any_path():
    outcomes = {seed: run(seed) for seed in range(120)}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome.faults} == {}
    solvers = {name for outcome in outcomes.values() for name in outcome.solvers}
    assert solvers >= {"small", "decomposition", "active_set", "newton", "rescaled_columns"}
    assert sum(outcome.status == "optimal" for outcome in outcomes.values()) > 90


@pytest.mark.parametrize("attribute", ["dual_coef_", "intercept_"])
def test_the_judge_notices_a_changed_model(attribute):
    case = next(
        case for case in map(case_for, range(99)) if case.description.startswith("SVR({'kernel': 'rbf")
    )
    model = case.model.fit(case.store(case.X), case.y, case.weights)
    assert not list(false_statements(case))
    getattr(model, attribute)[...] *= 0.9
    assert list(false_statements(case))


def test_short_pairs_of_classes_with_unscaled_features_reach_their_optimum():
    outcome = run(20340)
    assert outcome.status == "optimal" and not outcome.faults
