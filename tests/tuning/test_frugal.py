"""The cheaper grid, and the choice among points that the folds can't tell apart."""

import numpy as np

from widemargin.tuning.grid import Axis, FrugalGrid, Grid
from widemargin.tuning.results import preferred_among_ties


def test_the_frugal_grid_climbs_to_the_same_peak_by_fewer_points():
    def height(point):
        return -np.square(np.log([point["C"] / 64, point["gamma"], point["epsilon"] * 3])).sum()

    tried = {}
    for kind in Grid, FrugalGrid:
        grid = kind({name: Axis.around(name, 1.0, None) for name in ("C", "gamma", "epsilon")})
        tried[kind] = points = grid.first_round()
        while more := grid.next_round(int(np.argmax([*map(height, points)]))):
            points += more
        assert max(points, key=height) == {"C": 64, "gamma": 1, "epsilon": 1 / 3}
    assert len(tried[FrugalGrid]) < len(tried[Grid])


def test_only_a_tie_gives_way_to_a_cheaper_point():
    table = {
        (16, 0.1): [0.80, 0.70, 0.60],
        (4, 0.1): [0.81, 0.68, 0.60],
        (4, 0.2): [0.78, 0.71, 0.60],
        (1, 0.2): [0.79, 0.69, 0.59],  # close, but worse on every fold
        (1, 0.4): [0.90, np.nan, 0.90],
    }
    results = {f"split{fold}_test_score": scores for fold, scores in enumerate(np.array([*table.values()]).T)}
    results["params"] = [{"C": C, "epsilon": epsilon} for C, epsilon in table]
    assert preferred_among_ties(results, 0, {"epsilon": 1, "C": -1}) == 2
    assert preferred_among_ties(results, 0, {"C": -1}) == 1
