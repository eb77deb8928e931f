"""wm-svm-predict: a model's prediction for each row of a data file, and their score."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from widemargin.cli.libsvm.command import Refusal, blaming, parse_options, run_process
from widemargin.runtime.atomic import atomic_path, refuse_overwriting

if TYPE_CHECKING:
    from widemargin.formats.libsvm_data import LibsvmData

USAGE = """\
Usage: wm-svm-predict [options] test_file model_file output_file
options:
-b probability_estimates : 1 to write each class's probability too (default 0)
-q : print nothing
"""
DEFAULTS = {"b": 0, "q": False}


def _blocks(path: str) -> Iterator["LibsvmData"]:
    from widemargin.formats.libsvm_data import read_libsvm_blocks

    with blaming("can't open input file", path):
        yield from read_libsvm_blocks(path)


def predict(arguments: list[str]) -> None:
    options, (path, model_path, output) = parse_options(arguments, DEFAULTS, files=range(3, 4))
    refuse_overwriting(output, path, model_path)

    import numpy as np

    from widemargin.cli.libsvm.scoring import LAPLACE_LINES, Predictor, squared_errors
    from widemargin.formats.libsvm_model import read_model

    with blaming("can't open model file", model_path):
        model = read_model(model_path)
    if options["b"] and not model.has_probabilities:
        raise Refusal("Model does not support probabiliy estimates")  # LIBSVM's spelling, for scripts
    predictor, is_regression = Predictor(model), model.svm_type.endswith("svr")
    with_chances, answers, lines = options["b"] and not is_regression, [], []
    with blaming("can't open output file", output), atomic_path(output) as draft, draft.open("w") as stream:
        if with_chances:
            header = ["label normal outlier"] if model.labels is None else ["labels", *map(int, model.labels)]
            print(*header, file=stream)
        for rows, labels in _blocks(path):
            if with_chances:
                predicted, chances = predictor.predict_with_probabilities(rows)
                table = np.column_stack([predicted, chances])
            else:
                predicted = predictor.predict(rows)
                table = predicted[:, None]
            line = "%.17g" + " %g" * (table.shape[1] - 1) + "\n"
            stream.write(line * len(table) % tuple(table.ravel().tolist()))
            answers.append((predicted, labels))
        if not answers:
            raise ValueError(f"{path} has no rows")

    predicted, labels = np.concatenate(answers, axis=1)
    if model.has_probabilities and not options["b"]:
        lines.append("Model supports probability estimates, but disabled in prediction.")
    if is_regression:
        if options["b"] and model.prob_a is not None:
            lines.append(f"{LAPLACE_LINES}{model.prob_a[0]:g}")
        error, correlation = squared_errors(predicted, labels)
        lines.append(f"Mean squared error = {error:g} (regression)")
        lines.append(f"Squared correlation coefficient = {correlation:g} (regression)")
    else:
        right, count = np.count_nonzero(predicted == labels), len(labels)
        lines.append(f"Accuracy = {right / count * 100:g}% ({right}/{count}) (classification)")
    if not options["q"]:
        print("\n".join(lines))


def main() -> None:
    run_process(predict, USAGE)


if __name__ == "__main__":
    main()
