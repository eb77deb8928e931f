"""`widemargin evaluate`: a saved model's score on labelled rows."""

from typing import Annotated

from widemargin.cli import options
from widemargin.cli.console import plain_errors, print_json, section, tell
from widemargin.cli.options import flag
from widemargin.cli.summary import score_rows


def evaluate(
    model: options.Model,
    data: options.Data,
    target: Annotated[
        str | None,
        flag("--target", "-t", metavar="COLUMN", help="The true values, if not named as in training."),
    ] = None,
    as_json: options.Json = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = None,
    encoding: options.Encoding = "utf-8",
    missing: options.Missing = None,
) -> None:
    """Score a model on labelled rows, beside a trivial baseline.

    Example: widemargin evaluate model.wm test.csv
    """
    with plain_errors():
        from widemargin.preprocessing.cells import counted
        from widemargin.tables import predicting
        from widemargin.tables.reading import read_batches

        loaded = predicting.load_table_model(model, missing or ())
        known = loaded.preprocessing
        reading = options.read_options(
            separator, decimal, header, skip, encoding, holes=known.holes, model=known
        )
        scores = predicting.evaluate(loaded, read_batches(data, reading, tell), target, tell)
    if as_json:
        print_json({"task": str(predicting.task_of(loaded.estimator)), **scores})
    else:
        section(f"Score on {counted(scores['rows'], 'row')} of {data}", score_rows(scores))
