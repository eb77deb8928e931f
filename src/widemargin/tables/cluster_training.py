"""The whole job on a cluster. A sample decides the columns and the tuning, and the workers fit all rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.preprocessing.cells import counted
from widemargin.preprocessing.model import TableModel
from widemargin.preprocessing.table import Table
from widemargin.solvers.problem import NotSeparableError
from widemargin.tables import splitting, training
from widemargin.tables.dataset import Dataset
from widemargin.tables.partitions import Partitions
from widemargin.tables.recipe import Recipe
from widemargin.tables.scoring import score
from widemargin.tables.search import strata
from widemargin.tables.splitting import Rows
from widemargin.tables.targets import Task, read_outcomes

SAMPLE_ROWS = 20_000
_FEWEST_OF_A_CLASS = 20  # in the sample


class ClusterJob:
    """`rows` are those that have a target. `seen` and `unseen` are places among them, split for the score."""

    def __init__(self, parts: Partitions, holdout: float | None, seed: int) -> None:
        self.parts, self.holdout, self.seed = parts, holdout, seed
        self.rows = np.arange(len(parts))
        if not len(parts):
            raise ValueError("the Parquet files have no rows of data")

    def sample(
        self,
        target: str | None,
        asked: str | None,
        holes: tuple[str, ...],
        prepare: Callable[[Table, str | None], Dataset],
        tell: Callable[[str], None],
    ) -> Dataset:
        """Read the whole target, set rows aside for the score, and prepare a sample of the others."""
        task = Task(asked) if asked else None
        parts, outcomes, groups = self.parts, None, np.zeros(len(self.rows), np.int8)
        if target is not None and task is not Task.NOVELTY:
            name = parts.header().choose([target])[0]
            outcomes = read_outcomes(parts.table(self.rows, [name]), name, task, holes)
            self.rows, task = self.rows[outcomes.known], outcomes.task
            groups = strata(task, outcomes.values)
            if len(self.rows) < len(parts):
                tell(f"Left out {counted(len(parts) - len(self.rows), 'row')} with a hole for a target.")
        self.values = None if outcomes is None else outcomes.values
        share = training.held_out_share(len(self.rows), self.holdout)
        self.seen, self.unseen = splitting.split(groups, 1 - share, self.seed)
        size = SAMPLE_ROWS / len(self.seen)
        chosen = self.seen[splitting.split(groups[self.seen], size, self.seed, _FEWEST_OF_A_CLASS)[0]]
        tell(f"Of {len(self.rows):,} rows, a sample of {len(chosen):,} decides the columns and the tuning.")
        data = prepare(parts.table(self.rows[chosen], list(parts.names)), task)
        if outcomes is None:
            return data
        values = outcomes.values[self.rows.searchsorted(data.table.lines - 1)]
        return replace(data, target=replace(outcomes, values=values, known=np.ones(len(values), bool)))

    def train(
        self, data: Dataset, recipe: Recipe, on_stage: Callable[[str], None], verbose: bool = False
    ) -> training.Trained:
        def on_pilot_stage(stage: str) -> None:
            on_stage(f"Sample: {stage.rpartition(': ')[2]}")

        pilot = training.train(data, replace(recipe, holdout=0.0), on_pilot_stage, verbose).fit
        scores = held_out = None
        if len(self.unseen):
            on_stage(f"Scoring: fitting {len(self.seen):,} rows on the cluster")
            model = self._fit(pilot.model, self.seen, False, verbose)
            predicted = model.estimator.predict(self._features(model, self.unseen)).compute()
            if (target := model.preprocessing.target) and not target.labels:
                predicted = target.in_own_units(predicted)
            held_out = None if self.values is None else self.values[self.unseen], predicted
            scores = score(data.task, *held_out)
        on_stage(f"Final model: fitting {len(self.rows):,} rows on the cluster")
        model = self._fit(pilot.model, np.arange(len(self.rows)), True, verbose)
        return training.Trained(replace(pilot, model=model), scores, int(scores is not None), held_out)

    def _features(self, model: TableModel, places: Rows) -> Any:
        return self.parts.features(self.rows[places], model.preprocessing)

    def _fit(self, pilot: TableModel, places: Rows, final: bool, verbose: bool) -> TableModel:
        """Fit as the pilot was, to these places among `rows`."""
        estimator, target = clone(pilot.estimator).set_params(verbose=verbose), pilot.preprocessing.target
        if not final and hasattr(estimator, "probability"):
            estimator.set_params(probability=False)
        y = None if self.values is None else self.values[places]
        if y is not None and target and not target.labels:
            y = (y - target.centre) / target.scale
        try:
            estimator.fit(self._features(pilot, places), y)
        except NotSeparableError as error:
            raise ValueError(training.no_hard_margin(self.rows[places] + 1, "row", error)) from None
        return replace(pilot, estimator=estimator.set_params(verbose=False))
