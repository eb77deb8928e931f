"""`widemargin evaluate`: a saved model's score on labelled rows."""

from typing import Annotated

from widemargin.cli import options
from widemargin.cli.console import plain_errors, print_json, tell
from widemargin.cli.options import flag
from widemargin.cli.summary import importance_record, rare_class_notes, show_importance, show_scores
from widemargin.cli.waiting import explaining_compilation


def evaluate(
    model: options.Model,
    data: options.Data,
    target: Annotated[
        str | None,
        flag("--target", "-t", metavar="COLUMN", help="The true values, if not named as in training."),
    ] = None,
    outlier: Annotated[
        str | None,
        flag(metavar="LABEL", help="For a one-class model: what marks a true outlier in the target."),
    ] = None,
    threshold: options.Threshold = None,
    as_json: options.Json = False,
    device: options.Device = None,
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
        options.check_paths([model, data], [])
        reading = options.reading(separator, decimal, header, skip, encoding)
        limit = options.label_and_threshold(threshold)

        from widemargin.preprocessing.spelling import counted
        from widemargin.tables import evaluating, predicting

        with explaining_compilation(tell):
            options.check_device(device)
            loaded = predicting.load_table_model(model, missing or (), device)
            if outlier is not None and (loaded.preprocessing.target or target is None):
                raise ValueError(
                    "--outlier is for a one-class model, with --target for the column that has it"
                )
            rule = limit and predicting.Threshold.of(*limit, loaded, tell)
            batches = predicting.batches_for(loaded, data, reading, tell)
            found = evaluating.evaluate(loaded, batches, tell, target, outlier, rule)
    if as_json:
        print_json({"task": str(found.answers.task), **found.scores, "importance": importance_record(found)})
    else:
        show_scores(f"Score on {counted(found.scores['rows'], 'row')} of {data}", found.scores)
        show_importance(importance_record(found))
    for note in rare_class_notes(found.scores):
        tell(note)
