"""The results of training and scoring, as plain data for scripts and as text for people."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from widemargin.cli.console import say, section

if TYPE_CHECKING:
    from widemargin.tables.dataset import Dataset
    from widemargin.tables.recipe import Recipe
    from widemargin.tables.scoring import Assessment
    from widemargin.tables.training import TrainingResult

MOST_LISTED_NUMBERS = 30
MOST_LISTED_CLASSES = 30
MOST_LISTED_COLUMNS = 10
_MEASURES = {
    "accuracy": ("accuracy", "{:.2%}"),
    "balanced_accuracy": ("balanced accuracy", "{:.2%}"),
    "precision": ("precision", "{:.2%}"),
    "recall": ("recall", "{:.2%}"),
    "roc_auc": ("ROC area", "{:.4f}"),
    "average_precision": ("average precision", "{:.4f}"),
    "r2": ("R²", "{:.4f}"),
    "rmse": ("root mean squared error", "{:,.6g}"),
    "mae": ("mean absolute error", "{:,.6g}"),
    "outlier_share": ("flagged as outliers", "{:.2%}"),
}
_CLASS_MEASURES = ("precision", "recall", "roc_auc", "average_precision")
_VERDICTS = {
    "optimal": "the optimality conditions hold, as recomputed from the data",
    "stationary": "no small change helps, but this kernel isn't convex",
    "stalled": "rounding errors stopped it short; try a smaller C or a larger --tol",
    "max_iter": "stopped short by --max-iter",
    "max_time": "stopped short by --max-time",
}


def summarise(data: "Dataset", recipe: "Recipe", trained: "TrainingResult") -> dict[str, Any]:
    from widemargin.tables.explaining import strongest_words

    model, held_out = trained.fit.model, trained.held_out
    estimator, target, certificate = model.estimator, model.preprocessing.target, model.certificate_
    shown = [
        name
        for name in ("kernel", "C", "nu", "gamma", "degree", "coef0", "epsilon")
        if name in replace(recipe, parameters={"kernel": estimator.kernel}).accepted(data.task)
    ]
    parameters = {name: estimator.gamma_ if name == "gamma" else getattr(estimator, name) for name in shown}
    if target and "epsilon" in parameters:
        parameters["epsilon"] *= target.scale
    return {
        "task": str(data.task),
        "target": target and target.name,
        "classes": list(target.labels) if target else [],
        "rows": trained.rows,
        "fitted_rows": trained.fitted_rows,
        "features": len(model.preprocessing.feature_names),
        "columns": [
            {"name": each.name, "use": str(each.kind), "detail": each.detail}
            for each in data.decisions.values()
        ],
        "machine": type(estimator).__name__,
        "parameters": parameters,
        "search_rows": trained.fit.choice.rows,
        "support_vectors": len(getattr(estimator, "support_", ())),
        "held_out": held_out and held_out.scores,
        "importance": held_out and importance_record(held_out),
        "strongest_words": strongest_words(model, trained.fit.X, trained.fit.y),
        "certificate": {
            "status": str(certificate.status),
            **{
                name: float(getattr(certificate, name)) for name in ("primal", "dual", "gap", "kkt_violation")
            },
        },
    }


def importance_record(found: "Assessment") -> dict[str, Any] | None:
    from widemargin.tables.explaining import importance_metric

    ranked = dict(sorted(found.importances.items(), key=lambda item: -item[1]))
    return {"metric": importance_metric(found.answers), "columns": ranked} if ranked else None


def show_data(data: "Dataset", count: int) -> None:
    """`data` may be a sample of the `count` rows."""
    from widemargin.preprocessing.spelling import counted, listing

    heading = f"{data.task.capitalize()} on {counted(count, 'row')}"
    say(heading, bold=True)
    if target := data.target:
        classes = f": {listing(target.labels)}" if target.labels else ""
        say(f"  The target is {target.name!r} ({target.reason}){classes}. --task overrides that.")
    rows = [(each.name, str(each.kind), each.detail) for each in data.decisions.values()]
    plain = [row for row in rows if row[1:] == ("numbers", "")]
    if len(plain) > MOST_LISTED_NUMBERS:
        rest = f"{plain[0][0]} … {plain[-1][0]}", "numbers", f"{len(plain):,} columns with no missing values"
        rows = [row for row in rows if row[1:] != ("numbers", "")] + [rest]
    if rows:
        section("Columns (--numeric, --categorical, --text and --drop override these)", rows)


def score_rows(scores: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Each measure's name, its value, and the baseline's or what else explains it."""
    trivial = "the commonest class" if "accuracy" in scores else "the mean"
    whose = f"of {scores['positive_class']!r}" if "positive_class" in scores else "the mean over the classes"
    measures = dict(_MEASURES)
    if "tuned_for" in scores:
        measures.setdefault(scores["tuned_for"], (scores["tuned_for"], "{:,.6g}"))
    rows = []
    for key, (label, shape) in measures.items():
        if scores.get(key) is None:
            continue
        remarks = ["tuned for this"] if key == scores.get("tuned_for") else []
        if (baseline := scores.get("baseline", {}).get(key)) is not None:
            remarks.append(f"baseline {shape.format(baseline)}, always {trivial}")
        elif key in _CLASS_MEASURES:
            remarks.append(whose)
        rows.append((label, shape.format(scores[key]), "; ".join(remarks)))
    return rows


def class_rows(scores: dict[str, Any]) -> list[list[str]]:
    """A header, and a row for each class. Of very many, those with the worst recall."""
    classes = [*scores.get("per_class", {}).items()]
    if len(classes) > MOST_LISTED_CLASSES:
        classes = sorted(classes, key=lambda item: item[1]["recall"] or 0)[:MOST_LISTED_CLASSES]
    title = "class" if len(classes) == len(scores.get("per_class", {})) else "class (the worst found)"
    return [[title, "rows", *(_MEASURES[key][0] for key in _CLASS_MEASURES)]] * bool(classes) + [
        [
            label,
            f"{own['rows']:,}",
            *("–" if own[key] is None else _MEASURES[key][1].format(own[key]) for key in _CLASS_MEASURES),
        ]
        for label, own in classes
    ]


def rare_class_notes(scores: dict[str, Any]) -> list[str]:
    from widemargin.tables.scoring import poorly_found

    if not (labels := poorly_found(scores)):
        return []
    classes = scores["per_class"]
    found = ", ".join(f"{label!r} {classes[label]['recall']:.0%}" for label in labels[:8]) + ", …" * (
        len(labels) > 8
    )
    remedy = "--class-weight balanced" if "accuracy" in scores else "a larger --nu"
    which = "rare classes" if len(labels) > 1 else "a rare class"
    return [
        f"Recall is poor for {which}: {found}. To find more, with more false alarms, train with {remedy} "
        "or predict with --threshold."
    ]


def show_scores(title: str, scores: dict[str, Any]) -> None:
    section(title, score_rows(scores))
    if rows := class_rows(scores):
        section("Each class", rows)


def show_held_out(scores: dict[str, Any], data: "Dataset") -> None:
    how = (
        f"{scores['rows']:,} rows, held out in turn"
        if scores["splits"] > 1
        else f"{scores['rows']:,} held-out rows"
    )
    latest = ", the latest" if data.splitter.times is not None else ""
    show_scores(f"Score on {how}{latest} (unseen by the preprocessing and the tuning)", scores)


def measure_name(key: str) -> str:
    return _MEASURES[key][0]


def show_importance(importance: dict[str, Any] | None) -> None:
    if importance:
        rows = [(name, f"{loss:7.4f}") for name, loss in importance["columns"].items()][:MOST_LISTED_COLUMNS]
        section(
            f"Columns that matter most (the {measure_name(importance['metric'])} lost by shuffling each)",
            rows,
        )


def model_facts(summary: dict[str, Any]) -> dict[str, str]:
    facts = {
        name: f"{value:.4g}" if isinstance(value, float) else str(value)
        for name, value in summary["parameters"].items()
    }
    return facts | {
        "features": f"{summary['features']:,}",
        "support vectors": "none kept"
        if "kernel" not in summary["parameters"]
        else f"{summary['support_vectors']:,}",
    }


def show_model(summary: dict[str, Any]) -> None:
    show_importance(summary["importance"])
    if words := [*summary["strongest_words"].items()][:MOST_LISTED_CLASSES]:
        section("Strongest words", [(label, ", ".join(own[:8])) for label, own in words])
    used = "all" if summary["fitted_rows"] == summary["rows"] else f"{summary['fitted_rows']:,}"
    rows = summary["search_rows"]
    tuning = f"tuned by cross-validation on {rows:,} rows" if rows else "not tuned"
    section(f"{summary['machine']} fitted on {used} rows, {tuning}", model_facts(summary).items())
    certificate = summary["certificate"]
    facts = {
        "status": f"{certificate['status']}: {_VERDICTS[certificate['status']]}",
        "primal, dual": f"{certificate['primal']:.8g}, {certificate['dual']:.8g}",
        "duality gap": f"{certificate['gap']:.2g}",
        "KKT violation": f"{certificate['kkt_violation']:.2g}",
    }
    section("Certificate", facts.items())
