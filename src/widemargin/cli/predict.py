"""`widemargin predict`: one row of answers for each row of a file."""

from pathlib import Path
from typing import Annotated

from widemargin.cli import options
from widemargin.cli.console import plain_errors, say, tell
from widemargin.cli.options import flag
from widemargin.cli.waiting import explaining_compilation


def predict(
    model: options.Model,
    data: options.Data,
    output: Annotated[
        Path | None,
        flag("--output", "-o", help="A .csv, .tsv or .parquet file. By default, standard output."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        flag(
            metavar="COLUMN", help="Copy a column, or all, to the output. Repeatable, or a list with commas."
        ),
    ] = None,
    scores: Annotated[bool, flag("--scores", help="Add the decision function's values.")] = False,
    probabilities: Annotated[
        bool, flag("--probabilities", "--probability", help="Add each class's probability.")
    ] = False,
    threshold: options.Threshold = None,
    verbatim: Annotated[
        bool, flag("--verbatim", help="Put no apostrophe before text that a spreadsheet would run.")
    ] = False,
    device: options.Device = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = None,
    encoding: options.Encoding = "utf-8",
    missing: options.Missing = None,
) -> None:
    """Write a prediction for each row of a file, in order. Columns are matched by name.

    Example: widemargin predict model.wm new.csv -o out.csv
    """
    with plain_errors():
        options.check_paths([model, data], [output])
        reading = options.reading(separator, decimal, header, skip, encoding)
        limit = options.label_and_threshold(threshold)

        from widemargin.preprocessing.spelling import counted
        from widemargin.tables import predicting
        from widemargin.tables.writing import write_table

        with explaining_compilation(tell):
            options.check_device(device)
            loaded = predicting.load_table_model(model, missing or (), device)
            rule = limit and predicting.Threshold.of(*limit, loaded, tell)
            batches = predicting.batches_for(loaded, data, reading, tell)
            answers = predicting.predictions(loaded, batches, tell, keep or (), scores, probabilities, rule)
            count = write_table(output, answers, verbatim)
        if output:
            say(f"Wrote {counted(count, 'prediction')} to {output}.", note=True)
