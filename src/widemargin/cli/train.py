"""`widemargin train`: from a file to a saved model."""

import sys
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from widemargin.cli import options
from widemargin.cli.console import plain_errors, print_json, progress, say, tell
from widemargin.cli.options import READING, flag
from widemargin.cli.summary import model_facts, score_rows, show_data, show_results, summarise

if TYPE_CHECKING:
    from widemargin.tables.training import Trained

COLUMNS, MACHINE, TUNING, SOLVER = "Columns", "The machine", "Tuning and scoring", "The solver"
TaskName = StrEnum("TaskName", ["classification", "regression"])
Machine = StrEnum("Machine", ["svc", "svr", "nu-svc", "nu-svr", "one-class"])
Kernel = StrEnum("Kernel", ["rbf", "linear", "poly", "sigmoid", "laplacian"])
Reduction = StrEnum("Reduction", ["sum", "mean"])
MultiClass = StrEnum("MultiClass", ["ovo", "ovr"])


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
    scale: Annotated[
        bool, flag(help="Standardise the numbers and a regressor's target.", panel=COLUMNS)
    ] = True,
    machine: Annotated[Machine | None, _choice("svc or svr by default; nu-svc, nu-svr, one-class.")] = None,
    kernel: Annotated[Kernel | None, _choice("rbf by default; linear, poly, sigmoid, laplacian.")] = None,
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
    device: Annotated[str | None, flag(help="cpu or cuda.", panel=SOLVER)] = None,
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
        list[str] | None, flag(help="A text, such as NA, that is no hole. Repeatable.", panel=READING)
    ] = None,
) -> None:
    """Train a model on a table: prepare its columns, tune, score on unseen rows, and save.

    Example: widemargin train penguins.csv --target species -o model.wm
    """
    with plain_errors(), ExitStack() as connected, ExitStack() as reporting, ExitStack() as saving:
        import widemargin
        from widemargin.cli import wishes
        from widemargin.preprocessing.cells import HOLES
        from widemargin.runtime.atomic import atomic_path
        from widemargin.tables import training
        from widemargin.tables.reading import read_table
        from widemargin.tables.recipe import Recipe

        if scheduler and report:
            raise ValueError("--report needs all the rows here, and --scheduler leaves them on the workers")
        _check_outputs(data, output, report)
        # Opened first, so that a wrong path fails before the work.
        model_draft = output and saving.enter_context(atomic_path(output))
        report_draft = report and reporting.enter_context(atomic_path(report))
        if hard_margin and cost:
            raise ValueError("--hard-margin means -C inf; give one of them")
        texts = {
            "C": "inf" if hard_margin else cost,
            "gamma": gamma,
            "sigma": sigma,
            "epsilon": epsilon,
            "nu": nu,
        }
        grids = {
            name: wishes.positive_numbers(name, text) for name, text in texts.items() if text is not None
        }
        holes = tuple(hole for hole in (*HOLES, *(missing or ())) if hole not in (not_missing or ()))

        reading = options.read_options(separator, decimal, header, skip, encoding, holes=holes, target=target)

        def prepare(table: Any, task: str | None) -> Any:
            return wishes.dataset_for(table, target, task, holes, drop, numeric, categorical)

        if scheduler is None:
            job, dataset = None, prepare(read_table(data, reading, tell), wishes.task_for(task, machine))
        else:
            from widemargin.cli.scheduler import connect

            job = connect(scheduler, data, output, holdout, seed, connected)
            dataset = job.sample(target, wishes.task_for(task, machine), holes, prepare, tell)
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
            "class_weight": class_weight and wishes.class_weights(class_weight, dataset),
        }
        parameters = {
            name: str(value) if isinstance(value, str) else value
            for name, value in given.items()
            if value is not None
        }
        by_nu = machine.startswith("nu-") if machine else nu is not None
        recipe = Recipe(by_nu, parameters, grids, tune, scale, scoring, folds, search_rows, holdout, seed)
        recipe.check(dataset.task)
        if not as_json:
            show_data(dataset)

        with progress(spinning=len(dataset.table) <= training.MOST_QUIET_ROWS) as on_stage:
            trained = (job.train if job else training.train)(
                dataset, recipe, on_stage, verbose=sys.stderr.isatty()
            )
            summary = summarise(dataset, recipe, trained) | ({"rows": len(job.rows)} if job else {})
            if model_draft:
                widemargin.save(trained.fit.model, model_draft)
                saving.close()  # trouble with a picture mustn't cost the model
            if report_draft:
                on_stage("Drawing the report")
                _write_report(report_draft, data, trained, summary)

    if as_json:
        print_json(summary | {"model": output and str(output)})
        return
    show_results(summary)
    say(f"\nSaved the model as {output}." if output else "\nThe model wasn't saved; -o model.wm saves it.")
    if report:
        say(f"Wrote the report to {report}.")


def _check_outputs(data: Path, output: Path | None, report: Path | None) -> None:
    from widemargin.runtime.atomic import refuse_overwriting

    for path in filter(None, (output, report)):
        refuse_overwriting(path, data)
    if report:
        import matplotlib  # noqa: F401  (better missed now than after training)

        if output and output.resolve() == report.resolve():
            raise ValueError("the model and the report need different names")


def _write_report(path: Path, data: Path, trained: "Trained", summary: dict[str, Any]) -> None:
    from widemargin.plot.report import write_report

    fit, scores = trained.fit, summary["held_out"]
    columns = {
        each["name"]: ": ".join(filter(None, (each["use"], each["detail"]))) for each in summary["columns"]
    }
    measures = {
        name: f"{value} ({base})" if base else value for name, value, base in score_rows(scores or {})
    }
    write_report(
        path,
        fit.model,
        fit.X,
        fit.y,
        title=f"{summary['target'] or 'Outliers'} in {data.name}",
        scores=scores and {"held-out rows": scores["rows"], **measures},
        held_out=trained.held_out if summary["target"] else None,
        search=fit.choice.results,
        details={summary["machine"]: model_facts(summary)} | ({"Columns": columns} if columns else {}),
    )
