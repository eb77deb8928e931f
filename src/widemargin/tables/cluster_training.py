"""The whole job on a cluster. A sample decides the columns and the tuning, and the workers fit all rows."""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from widemargin.preprocessing.cells import Codes
from widemargin.preprocessing.model import TableModel
from widemargin.tables import leaks, training
from widemargin.tables.column_options import ColumnOptions
from widemargin.tables.dataset import Dataset, decide_columns, labelled_rows
from widemargin.tables.fitting import fit_target, targets
from widemargin.tables.heading import Tell
from widemargin.tables.holdout import find_splitter, splitting_columns
from widemargin.tables.partitions import Partitions
from widemargin.tables.recipe import Recipe
from widemargin.tables.scoring import answer, taken
from widemargin.tables.training import Listener, TrainingResult
from widemargin.training import splitting

SAMPLE_ROWS = 25_000
_FEWEST_OF_A_CLASS = 25  # in the sample


class ClusterJob:
    """`labelled` has the rows with a target, but no column. `sample` has the `chosen` ones among them."""

    def __init__(self, parts: Partitions, options: ColumnOptions, seed: int, tell: Tell) -> None:
        self.parts, names = parts, [*parts.header.columns]
        target = [options.target] if options.target else []
        table, outcomes = labelled_rows(
            parts.table(np.arange(len(parts)), target or names[:1]), options, tell
        )
        self.labelled, self.outcomes, self.rows = replace(table, columns={}), outcomes, table.positions - 1
        strata = outcomes.strata if outcomes else np.zeros(len(table), np.intp)
        self.chosen = chosen = splitting.split(strata, SAMPLE_ROWS / len(table), seed, _FEWEST_OF_A_CLASS)[0]
        tell(f"Of {len(table):,} rows, a sample of {len(chosen):,} decides the columns and the tuning.")
        sample = parts.table(self.rows[chosen], [name for name in names if name not in target])
        outcomes = outcomes and replace(outcomes, values=outcomes.values[chosen])
        decisions, columns = decide_columns(sample, outcomes, options, tell)

        equal = leaks.value_codes(parts.digests(self.rows, [*columns, *(target if outcomes else [])]))
        copies = leaks.find_copies(equal, leaks.agreement([*columns.values(), strata[chosen]]))
        keys = parts.table(self.rows, keyed) if (keyed := splitting_columns(decisions)) else self.labelled
        self.splitter = find_splitter(keys, decisions, strata, copies, options.missing, tell)
        sample, splitter = replace(sample, columns=columns), self.splitter.take(chosen)
        self.sample = Dataset(sample, outcomes, decisions, splitter, tuple(names), options.missing)

    def train(self, recipe: Recipe, listener: Listener) -> TrainingResult:
        count = len(self.rows)
        splits = self.splitter.hold_out(training.held_out_share(count, recipe.holdout), recipe.seed)
        if not splits and recipe.holdout != 0:
            listener.tell(training.NO_SCORE)
        seen = np.flatnonzero(np.isin(self.chosen, splits[0][0]) if splits else self.chosen >= 0)
        pilot, held_out = training.fit_recipe(self.sample, seen, recipe, listener, "Sample", False), None
        for rows, test in splits:
            listener.on_stage(f"Scoring: fitting {len(rows):,} rows on the cluster")
            model = self._fit(pilot.model, rows, recipe, recipe.scores_probabilities, listener.verbose)
            X = self.parts.features(self.rows[test], model.preprocessing)
            truth, labels = (
                (self.outcomes.values[test], self.outcomes.labels) if self.outcomes else (None, ())
            )
            answers = answer(model, X, truth, labels)
            some = splitting.split(np.zeros(len(test)), training.MOST_HELD_OUT_ROWS / len(test), recipe.seed)[
                0
            ]
            X = model.transform(self.parts.table(self.rows[test[some]], [*self.sample.table.columns]))
            held_out = training.assess(answers, [(model, X, taken(answers, some))], recipe, listener)
        listener.on_stage(f"Final model: fitting {count:,} rows on the cluster")
        probability = bool(recipe.parameters.get("probability"))
        model = self._fit(pilot.model, np.arange(count), recipe, probability, listener.verbose)
        return TrainingResult(replace(pilot, model=model), held_out, count, count)

    def _fit(
        self, pilot: TableModel, places: Codes, recipe: Recipe, probability: bool, verbose: bool
    ) -> TableModel:
        """Fit as the pilot was, to these places among the labelled rows."""
        estimator, preprocessing = clone(pilot.estimator), pilot.preprocessing
        if self.outcomes and self.outcomes.labels:  # the pilot's rows may lack a class
            preprocessing = replace(
                preprocessing, target=fit_target(self.outcomes, places, False, recipe.scoring or "")
            )
            if not recipe.keeps_only_w:
                estimator.set_params(probability=probability, random_state=recipe.seed)
        X, y = (
            self.parts.features(self.rows[places], preprocessing),
            targets(self.outcomes, places, preprocessing.target),
        )
        training.fit_estimator(estimator, X, y, verbose, self.labelled, places)
        return TableModel(preprocessing, estimator)
