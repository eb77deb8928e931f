"""`widemargin demo`: a classifier and a regressor on real data that scikit-learn bundles."""

from widemargin.cli.console import plain_errors, progress, say, tell
from widemargin.cli.summary import show_held_out, show_model, summarise
from widemargin.cli.waiting import explaining_compilation


def demo() -> None:
    """Train a classifier and a regressor on real data, and print their held-out scores and certificates."""
    with plain_errors(), explaining_compilation(tell):
        import numpy as np
        from sklearn.datasets import load_breast_cancer, load_diabetes

        from widemargin.preprocessing.cells import as_cells
        from widemargin.preprocessing.table import Table
        from widemargin.tables.column_options import ColumnOptions
        from widemargin.tables.dataset import prepare
        from widemargin.tables.recipe import Recipe
        from widemargin.tables.training import Listener, train

        tumours, patients = load_breast_cancer(), load_diabetes(scaled=False)
        examples = [
            (
                "Classification: is a tumour malignant? (Wisconsin breast cancer data)",
                tumours,
                tumours.target_names[tumours.target],
            ),
            (
                "Regression: how far will diabetes progress in a year? (Efron and others)",
                patients,
                patients.target,
            ),
        ]
        for title, source, target in examples:
            say(title, bold=True, underline=True)
            columns = dict(zip(map(str, source.feature_names), source.data.T, strict=True))
            table = Table(columns | {"target": as_cells(target)}, np.arange(len(target)), "row")
            data, recipe = prepare(table, ColumnOptions("target"), say), Recipe(holdout=0.25)
            with progress(lines=False) as on_stage:
                summary = summarise(data, recipe, train(data, recipe, Listener(say, on_stage)))
            show_held_out(summary["held_out"], data)
            show_model(summary)
            say()
        say("Now with a table of your own: widemargin train data.csv --target COLUMN -o model.wm")
