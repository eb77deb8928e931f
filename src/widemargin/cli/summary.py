"""The results of training and scoring, as plain data for scripts and as text for people."""

from typing import TYPE_CHECKING, Any

from widemargin.cli.console import say, section

if TYPE_CHECKING:
    from widemargin.tables.dataset import Dataset
    from widemargin.tables.recipe import Recipe
    from widemargin.tables.training import Trained

MOST_LISTED_NUMBERS = 30
_MEASURES = {
    "accuracy": ("accuracy", "{:.2%}"),
    "balanced_accuracy": ("balanced accuracy", "{:.2%}"),
    "r2": ("R²", "{:.4f}"),
    "rmse": ("root mean squared error", "{:,.6g}"),
    "mae": ("mean absolute error", "{:,.6g}"),
    "outlier_share": ("flagged as outliers", "{:.2%}"),
}
_VERDICTS = {
    "optimal": "the optimality conditions hold, as recomputed from the data",
    "stationary": "no small change helps, but this kernel isn't convex",
    "stalled": "rounding errors stopped it short; try a smaller C or a larger --tol",
    "max_iter": "stopped short by --max-iter",
    "max_time": "stopped short by --max-time",
}


def summarise(data: "Dataset", recipe: "Recipe", trained: "Trained") -> dict[str, Any]:
    model = trained.fit.model
    estimator, target, certificate = model.estimator, model.preprocessing.target, model.certificate_
    shown = [
        name
        for name in ("kernel", "C", "nu", "gamma", "degree", "coef0", "epsilon")
        if name in recipe.accepted(data.task)
    ]
    parameters = {name: estimator.gamma_ if name == "gamma" else getattr(estimator, name) for name in shown}
    if target and "epsilon" in parameters:
        parameters["epsilon"] *= target.scale
    return {
        "task": str(data.task),
        "target": target and target.name,
        "classes": list(target.labels) if target else [],
        "rows": len(data.table),
        "features": len(model.preprocessing.feature_names),
        "columns": [
            {"name": each.name, "use": str(each.kind), "detail": each.detail} for each in data.decisions
        ],
        "machine": type(estimator).__name__,
        "parameters": parameters,
        "search_rows": trained.fit.choice.rows,
        "support_vectors": len(estimator.support_),
        "held_out": trained.scores and {**trained.scores, "splits": trained.splits},
        "certificate": {
            "status": str(certificate.status),
            **{
                name: float(getattr(certificate, name)) for name in ("primal", "dual", "gap", "kkt_violation")
            },
        },
    }


def show_data(data: "Dataset") -> None:
    from widemargin.preprocessing.cells import counted, listing

    heading = f"{data.task.capitalize()} on {counted(len(data.table), 'row')}"
    say(heading, bold=True)
    if target := data.target:
        classes = f": {listing(target.spellings[value] for value in sorted(target.spellings))}" * bool(
            target.spellings
        )
        say(f"  The target is {target.name!r} ({target.reason}){classes}. --task overrides that.")
    rows = [(each.name, str(each.kind), each.detail) for each in data.decisions]
    plain = [row for row in rows if row[1:] == ("numbers", "")]
    if len(plain) > MOST_LISTED_NUMBERS:
        rest = f"{plain[0][0]} … {plain[-1][0]}", "numbers", f"{len(plain):,} columns with no holes"
        rows = [row for row in rows if row[1:] != ("numbers", "")] + [rest]
    if rows:
        section("Columns (--numeric, --categorical and --drop override these)", rows)


def score_rows(scores: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Each measure's name, its value, and the baseline's."""
    baseline = scores.get("baseline", {})
    trivial = "the commonest class" if "accuracy" in scores else "the mean"
    return [
        (
            label,
            shape.format(scores[key]),
            f"baseline {shape.format(baseline[key])}, always {trivial}" if baseline else "",
        )
        for key, (label, shape) in _MEASURES.items()
        if scores.get(key) is not None
    ]


def model_facts(summary: dict[str, Any]) -> dict[str, str]:
    facts = {
        name: f"{value:.4g}" if isinstance(value, float) else str(value)
        for name, value in summary["parameters"].items()
    }
    return facts | {
        "features": f"{summary['features']:,}",
        "support vectors": f"{summary['support_vectors']:,}",
    }


def show_results(summary: dict[str, Any]) -> None:
    if scores := summary["held_out"]:
        how = (
            f"{scores['rows']:,} rows, held out in turn"
            if scores["splits"] > 1
            else f"{scores['rows']:,} held-out rows"
        )
        section(f"Score on {how} (unseen by the preprocessing and the tuning)", score_rows(scores))
    rows = summary["search_rows"]
    tuning = f"tuned by cross-validation on {rows:,} rows" if rows else "not tuned"
    section(f"{summary['machine']} fitted on all rows, {tuning}", model_facts(summary).items())
    certificate = summary["certificate"]
    facts = {
        "status": f"{certificate['status']}: {_VERDICTS[certificate['status']]}",
        "primal, dual": f"{certificate['primal']:.8g}, {certificate['dual']:.8g}",
        "duality gap": f"{certificate['gap']:.2g}",
        "KKT violation": f"{certificate['kkt_violation']:.2g}",
    }
    section("Certificate", facts.items())
