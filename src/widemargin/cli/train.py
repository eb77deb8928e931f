"""`widemargin train`: from a file to a saved model."""

import sys
from contextlib import ExitStack
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from widemargin.cli import options, summary
from widemargin.cli.console import plain_errors, print_json, progress, say, tell
from widemargin.cli.options import READING, flag
from widemargin.cli.waiting import explaining_compilation
from widemargin.preprocessing.spelling import MISSING
from widemargin.runtime.atomic import atomic_path

COLUMNS, MACHINE, TUNING, SOLVER = "Columns", "The machine", "Tuning and scoring", "The solver"
TaskName = StrEnum("TaskName", ["classification", "regression"])
Machine = StrEnum("Machine", ["svc", "svr", "nu-svc", "nu-svr", "linear-svc", "linear-svr", "one-class"])
Kernel = StrEnum("Kernel", ["rbf", "linear", "poly", "sigmoid", "laplacian"])
Reduction = StrEnum("Reduction", ["sum", "mean"])
MultiClass = StrEnum("MultiClass", ["ovo", "ovr"])
_TASKS = {"svc": "classification", "svr": "regression", "one-class": "novelty detection"}


def _names(help: str) -> Any:
    return flag(help=f"{help} Repeatable.", panel=COLUMNS, metavar="COLUMN")


def _choice(help: str, panel: str = MACHINE) -> Any:
    return flag(help=help, panel=panel, metavar="NAME")


def _values(*names: str, help: str) -> Any:
    return flag(*names, help=help, panel=MACHINE, metavar="X[,X...]")


def train(
    data: options.Data,
    target: Annotated[
        str | None,
        flag("--target", "-t", metavar="COLUMN", help="What to predict: a name, a position from 1, or last."),
    ] = None,
    output: Annotated[Path | None, flag("--output", "-o", help="Where to save the model.")] = None,
    report: Annotated[Path | None, flag(help="Also write an HTML page with pictures.")] = None,
    as_json: options.Json = False,
    task: Annotated[TaskName | None, _choice("classification or regression.", COLUMNS)] = None,
    drop: Annotated[list[str] | None, _names("Leave a column out.")] = None,
    numeric: Annotated[list[str] | None, _names("Use a column as numbers.")] = None,
    categorical: Annotated[list[str] | None, _names("Use a column as categories.")] = None,
    text: Annotated[list[str] | None, _names("Use a column as free text.")] = None,
    group: Annotated[list[str] | None, _names("Keep the rows that share its value together.")] = None,
    time: Annotated[
        str | None, flag(help="Score on the rows that are latest by it.", panel=COLUMNS, metavar="COLUMN")
    ] = None,
    scale: Annotated[
        bool, flag(help="Standardise the numbers and a regressor's target.", panel=COLUMNS)
    ] = True,
    machine: Annotated[
        Machine | None, _choice("svc or svr by default; each with nu- or linear-; one-class.")
    ] = None,
    kernel: Annotated[
        Kernel | None, _choice("rbf by default, or linear for text; also poly, sigmoid, laplacian.")
    ] = None,
    cost: Annotated[str | None, _values("-C", "--C", "--cost", help="The cost of errors.")] = None,
    hard_margin: Annotated[
        bool, flag("--hard-margin", help="Allow no error: -C inf.", panel=MACHINE)
    ] = False,
    gamma: Annotated[str | None, _values(help="The kernel's scale.")] = None,
    sigma: Annotated[str | None, _values(help="The RBF kernel's width, in place of --gamma.")] = None,
    epsilon: Annotated[
        str | None, _values(help="The error that costs nothing, in the target's units.")
    ] = None,
    nu: Annotated[str | None, _values(help="ν, between 0 and 1. Chooses a ν machine.")] = None,
    degree: Annotated[int | None, flag(help="The polynomial's degree.", panel=MACHINE)] = None,
    coef0: Annotated[float | None, flag(help="The constant in poly and sigmoid.", panel=MACHINE)] = None,
    reduction: Annotated[Reduction | None, flag(help="mean divides C by the rows.", panel=MACHINE)] = None,
    multi_class: Annotated[
        MultiClass | None, flag(help="Pairs, or one against the rest.", panel=MACHINE)
    ] = None,
    class_weight: Annotated[str | None, flag(help="balanced, or LABEL=WEIGHT,...", panel=MACHINE)] = None,
    probability: Annotated[
        bool, flag("--probability", help="Learn probabilities too.", panel=MACHINE)
    ] = False,
    tune: Annotated[bool, flag(help="Search for the values that aren't given.", panel=TUNING)] = True,
    scoring: Annotated[str | None, flag(help="A scikit-learn scorer to tune by.", panel=TUNING)] = None,
    folds: Annotated[int, flag(help="The folds of the search.", panel=TUNING, min=2, metavar="N")] = 5,
    search_rows: Annotated[
        int, flag(help="The most rows that the search uses.", panel=TUNING, min=10, metavar="N")
    ] = 5000,
    fit_rows: Annotated[
        int | None,
        flag(
            help="The most rows to fit; by default all, unless that is too slow.",
            panel=TUNING,
            min=10,
            metavar="N",
        ),
    ] = None,
    holdout: Annotated[
        float | None,
        flag(
            help="The share of rows to score on; 0 for no score.",
            panel=TUNING,
            min=0,
            max=0.9,
            metavar="SHARE",
        ),
    ] = None,
    seed: Annotated[
        int, flag(help="Decides the folds and samples.", panel=TUNING, min=0, max=2**32 - 1, metavar="N")
    ] = 0,
    tol: Annotated[float | None, flag(help="The KKT violation allowed.", panel=SOLVER)] = None,
    max_iter: Annotated[int | None, flag(help="The most steps for each fit.", panel=SOLVER)] = None,
    max_time: Annotated[float | None, flag(help="Seconds for each search and fit.", panel=SOLVER)] = None,
    jobs: Annotated[int | None, flag("--jobs", "-j", help="Threads; by default all.", panel=SOLVER)] = None,
    cache_size: Annotated[float | None, flag(help="Megabytes for kernel values.", panel=SOLVER)] = None,
    device: Annotated[str | None, flag(help=options.DEVICES, panel=SOLVER, metavar="NAME")] = None,
    scheduler: Annotated[
        str | None,
        flag(
            help="Train on this Dask cluster, from a Parquet file or a folder of them.",
            panel=SOLVER,
            metavar="ADDRESS",
        ),
    ] = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = None,
    encoding: options.Encoding = "utf-8",
    missing: options.Missing = None,
    not_missing: Annotated[
        list[str] | None,
        flag(help="A text, such as NA, that is no missing value. Repeatable.", panel=READING),
    ] = None,
) -> None:
    """Train a model on a table: prepare its columns, tune, score on unseen rows, and save.

    Example: widemargin train penguins.csv --target species -o model.wm
    """
    with plain_errors(), ExitStack() as held, ExitStack() as saving:
        options.check_paths([data], [output, report])
        if output and report and output.resolve() == report.resolve():
            raise ValueError("the model and the report need different names")
        if scheduler and (report or fit_rows):
            raise ValueError(
                "--report and --fit-rows need all the rows here, and --scheduler leaves them on the workers"
            )
        if scheduler and device not in (None, "cpu"):
            raise ValueError("a cluster trains only on CPUs; give --scheduler or --device, not both")
        if hard_margin and cost:
            raise ValueError("--hard-margin means -C inf; give one of them")
        implied = machine and _TASKS[machine.removeprefix("nu-").removeprefix("linear-")]
        if task and implied and task != implied:
            raise ValueError(f"--machine {machine} is for {implied}, not {task}")
        texts = {
            "C": "inf" if hard_margin else cost,
            "gamma": gamma,
            "sigma": sigma,
            "epsilon": epsilon,
            "nu": nu,
        }
        grids = {
            name: options.positive_numbers(name, each) for name, each in texts.items() if each is not None
        }
        absent = tuple(each for each in (*MISSING, *(missing or ())) if each not in (not_missing or ()))
        reading = options.reading(separator, decimal, header, skip, encoding)
        # Opened first, so that a path that can't be written fails before the work.
        report_draft = report and held.enter_context(atomic_path(report))
        model_draft = output and saving.enter_context(atomic_path(output))

        # The columns' names are checked on the first rows, before scikit-learn and Numba load.
        from widemargin.cli.training_options import class_weights, column_options
        from widemargin.tables.heading import ReadOptions
        from widemargin.tables.reading import joined, read_batches

        if scheduler:
            from widemargin.cli.scheduler import connect

            first = (parts := connect(scheduler, data, output, held)).header
        else:
            first = next(
                batches := read_batches(data, ReadOptions(**reading, missing=absent, target=target), tell)
            )
        flags = {"--drop": drop, "--numeric": numeric, "--categorical": categorical, "--text": text}
        flags |= {"--group": group, "--time": [time] if time else None}
        columns = column_options(first, target, task or implied, absent, flags)

        from widemargin import save
        from widemargin.tables import training
        from widemargin.tables.dataset import prepare
        from widemargin.tables.recipe import Recipe, check_scorer_name

        check_scorer_name(scoring)
        options.check_device(device)
        if report:
            from widemargin.cli.report import write_training_report  # Matplotlib is better missed now
        held.enter_context(explaining_compilation(tell))
        if scheduler:
            from widemargin.tables.cluster_training import ClusterJob

            dataset = (job := ClusterJob(parts, columns, seed, tell)).sample
        else:
            dataset = prepare(joined(chain([first], batches)), columns, tell)
        given: dict[str, Any] = {
            "kernel": kernel,
            "degree": degree,
            "coef0": coef0,
            "reduction": reduction,
            "multi_class": multi_class,
            "tol": tol,
            "max_iter": max_iter,
            "max_time": max_time,
            "cache_size": cache_size,
            "device": device,
            "n_jobs": jobs,
            "probability": probability or None,
            "class_weight": class_weight and class_weights(class_weight, dataset.target),
        }
        parameters = {
            name: str(value) if isinstance(value, str) else value
            for name, value in given.items()
            if value is not None
        }
        by_nu = machine.startswith("nu-") if machine else nu is not None
        recipe = Recipe(
            by_nu,
            parameters,
            grids,
            tune,
            scale,
            scoring,
            folds,
            search_rows,
            holdout,
            seed,
            fit_rows,
            bool(report),
            keeps_only_w=bool(machine and machine.startswith("linear-")),
        )
        recipe.check(dataset.task)
        if not as_json:
            summary.show_data(dataset, len(job.rows if scheduler else dataset.table))

        def on_score(scores: dict[str, Any]) -> None:
            if not as_json:
                summary.show_held_out(scores, dataset)
            for note in summary.rare_class_notes(scores):
                tell(note)

        with progress(spinning=len(dataset.table) <= training.MOST_QUIET_ROWS) as on_stage:
            listener = training.Listener(tell, on_stage, on_score, verbose=sys.stderr.isatty())
            trained = job.train(recipe, listener) if scheduler else training.train(dataset, recipe, listener)
            results = summary.summarise(dataset, recipe, trained)
            if model_draft:
                save(trained.fit.model, model_draft)
                saving.close()  # trouble with a picture mustn't cost the model
            if report_draft:
                on_stage("Drawing the report")
                write_training_report(report_draft, data, trained, results)

    if as_json:
        print_json(results | {"model": output and str(output)})
        return
    summary.show_model(results)
    say(f"\nSaved the model as {output}." if output else "\nThe model wasn't saved; -o model.wm saves it.")
    if report:
        say(f"Wrote the report to {report}.")
