"""`widemargin demo`: a classifier and a regressor on real data that scikit-learn bundles."""

from widemargin.cli.console import plain_errors, progress, say
from widemargin.cli.summary import show_results, summarise


def demo() -> None:
    """Train a classifier and a regressor on real data, and print their held-out scores and certificates."""
    with plain_errors():
        import numpy as np
        from sklearn.datasets import load_breast_cancer, load_diabetes

        from widemargin.preprocessing.cells import HOLES
        from widemargin.preprocessing.table import Table
        from widemargin.tables.dataset import prepare
        from widemargin.tables.recipe import Recipe
        from widemargin.tables.training import train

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
            table = Table(columns | {"target": target}, np.arange(len(target)), "row")
            data, recipe = (
                prepare(table, "target", None, {}, HOLES, say),
                Recipe(holdout=0.25),
            )
            with progress(lines=False) as on_stage:
                trained = train(data, recipe, on_stage)
            show_results(summarise(data, recipe, trained))
            say()
        say("Now with a table of your own: widemargin train data.csv --target COLUMN -o model.wm")
