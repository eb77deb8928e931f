"""One self-contained HTML page about a fitted model: scores, errors, the certificate and pictures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from html import escape
from importlib.resources import files
from numbers import Integral, Real
from string import Template
from typing import Any

import numpy as np

from widemargin import __version__, plot
from widemargin.plot import findings as pictures
from widemargin.plot.findings import Findings
from widemargin.plot.report_pictures import embedded, training_pictures
from widemargin.plot.style import MOST_NAMED_CLASSES
from widemargin.plot.subject import Subject
from widemargin.plot.units import Unit, units_of
from widemargin.preprocessing.model import TableModel
from widemargin.runtime.atomic import PathLike, atomic_path

MOST_CLASSES = 30  # in a confusion matrix

VERDICTS = {
    "optimal": "Training reached the optimum. The conditions that prove it were checked against the training "
    "rows, and they hold within the tolerance.",
    "stationary": "Training reached a point that no small change improves. With this kernel the problem "
    "isn't convex, so a better solution may exist elsewhere.",
    "stalled": "Training stopped short of the tolerance, because rounding errors left no way to improve. The "
    "model can be used. Scaled features, a smaller C or a looser tolerance would let it finish.",
    "max_iter": "Training reached its limit on steps before the optimum. The model can be used, but a higher "
    "limit may improve it.",
    "max_time": "Training ran out of time before the optimum. The model can be used, but more time may "
    "improve it.",
}


def write_report(
    path: PathLike,
    model: Any,
    X: Any,
    y: Any = None,
    *,
    title: str = "Model report",
    scores: Mapping[str, object] | None = None,
    held_out: tuple[Any, Any] | None = None,
    findings: Findings | None = None,
    search: Any = None,
    details: Mapping[str, Mapping[str, object]] | None = None,
    feature_names: Sequence[str] | None = None,
) -> None:
    """Write a page with the pictures that apply to the model. All text is escaped.

    Parameters
    ----------
    model : fitted estimator, or a pipeline or search that ends in one; or a `TableModel`, whose pictures
        are then labelled in the table's own names and units
    X, y : what `model` was fitted on; for a `TableModel`, what its estimator was fitted on
    scores : names and values, such as {"accuracy": 0.97, "always the commonest class": 0.44}
    held_out : true and predicted values of rows that training didn't see, in the user's labels or units,
        for the confusion matrix or the residuals
    findings : each class's scores, the curves and the columns that matter, as `widemargin train` finds them
    search : a fitted search or its `cv_results_`; by default `model`, if it is one
    details : further tables, each a heading with its names and values
    feature_names : axis labels, for an X with one or two columns
    """
    features, target = [Unit(name) for name in feature_names or ()], Unit()
    if isinstance(model, TableModel):
        model, (features, target) = model.estimator, units_of(model.preprocessing)
    subject = Subject.of(model)
    if search is None and hasattr(model, "cv_results_"):
        search = model
    sections = {"Scores": _facts(scores)} if scores else {}
    sections |= _findings(findings) if findings else {}
    if held_out is not None and subject.classifies:
        sections["Confusion matrix"] = _confusion(*held_out)
    elif held_out is not None and subject.regresses:
        sections["Residuals"] = embedded(partial(plot.residuals, *held_out), "residuals")
    sections["Certificate"] = _certificate(subject.machine)
    sections |= dict(training_pictures(model, X, y, features, target))
    if search is not None:
        sections["The search"] = embedded(partial(plot.search, search), "search")
    parts = [*sections.items(), *((heading, _facts(facts)) for heading, facts in (details or {}).items())]
    body = "\n".join(
        f"<section><h2>{escape(heading)}</h2>\n{content}</section>" for heading, content in parts
    )
    page = Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    with atomic_path(path) as draft:
        text = page.substitute(title=escape(title), body=body, version=__version__)
        draft.write_text(text, encoding="utf-8", errors="replace")


def _findings(found: Findings) -> dict[str, str]:
    sections = {}
    if found.class_rows:
        notes = "".join(f'<p class="unproved">{escape(note)}</p>' for note in found.notes)
        sections["Each class"] = notes + _grid(*found.class_rows)
    if found.importances:
        draw = partial(pictures.importances, found.importances, found.importance_measure)
        sections["Columns that matter"] = embedded(draw, "importances")
    if found.words:
        sections["Strongest words"] = _facts(
            {label: ", ".join(words) for label, words in found.words.items()}
        )
    if (answers := found.answers) and (drawn := pictures.drawn_classes(answers)):
        note = f" Only the {len(drawn)} commonest classes are drawn." * (
            len(answers.labels) > MOST_NAMED_CLASSES
        )
        calibration = "score_calibration" if answers.probabilities is None else "calibration"
        sections["ROC curve"] = embedded(partial(pictures.roc, answers), "roc", note)
        sections["Precision and recall"] = embedded(
            partial(pictures.precision_recall, answers), "precision_recall", note
        )
        sections["Calibration"] = embedded(partial(pictures.calibration, answers), calibration, note)
    return sections


def _grid(header: Sequence[str], *rows: Sequence[str]) -> str:
    lines = ["".join(f"<th>{escape(cell)}</th>" for cell in header)]
    lines += [
        f"<th>{escape(name)}</th>" + "".join(f"<td>{escape(cell)}</td>" for cell in cells)
        for name, *cells in rows
    ]
    return f'<div class="wide"><table class="grid"><tr>{"</tr><tr>".join(lines)}</tr></table></div>'


def _certificate(machine: Any) -> str:
    certificate = machine.certificate_
    verdict = VERDICTS[certificate.status]
    if certificate.status != "stationary" and np.isfinite(certificate.gap) and certificate.primal:
        share = max(certificate.gap, 0) / abs(certificate.primal)
        amount = (
            f"{100 * share:.2g}%" if 1e-6 <= share < 0.1 else f"{share:.0%}" if share >= 0.1 else "0.0001%"
        )
        verdict += f" With these settings, no model's training objective is lower by more than {amount}."
    facts = {
        "status": certificate.status,
        "primal objective: what this model achieves": certificate.primal,
        "dual objective: what no model can beat": certificate.dual,
        "duality gap: their difference": certificate.gap,
        "KKT violation: the worst miss of a condition": certificate.kkt_violation,
        "tolerance": machine.tol,
        "support vectors": len(machine.support_) if hasattr(machine, "support_") else "none kept",
    }
    kind = "proved" if certificate.status == "optimal" else "unproved"
    note = (
        "<p>The certificate is about training. Only held-out scores tell how well new rows are predicted.</p>"
    )
    return f'<p class="{kind}">{escape(verdict)}</p>{_facts(facts)}{note}'


def _cell(value: object) -> str:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return f"{int(value):,}"
    return f"{value:,.6g}" if isinstance(value, Real) and not isinstance(value, bool) else escape(str(value))


def _facts(facts: Mapping[str, object]) -> str:
    rows = (f"<tr><th>{escape(str(name))}</th><td>{_cell(value)}</td></tr>" for name, value in facts.items())
    return f'<table class="facts">{"".join(rows)}</table>'


def _confusion(truth: Any, predicted: Any) -> str:
    truth, predicted = np.asarray(truth).tolist(), np.asarray(predicted).tolist()
    pairs, totals = Counter(zip(truth, predicted, strict=True)), Counter(truth)
    labels = sorted({*truth, *predicted})
    if len(labels) > MOST_CLASSES:
        mistakes = [(f"{a} taken for {b}", count) for (a, b), count in pairs.most_common() if a != b]
        note = f"<p>There are {len(labels)} classes, so only the commonest mistakes are listed.</p>"
        return note + _facts(dict(mistakes[:MOST_CLASSES]) or {"mistakes": 0})

    def cell(true: Any, guess: Any) -> str:
        count, hue = pairs[true, guess], "0,114,178" if true == guess else "213,94,0"
        strength = 0.08 + 0.45 * count / totals[true] if count else 0
        return f'<td style="background:rgba({hue},{strength:.2f})">{count:,}</td>'

    header = "".join(f"<th>{escape(str(label))}</th>" for label in labels)
    rows = (f"<tr><th>{escape(str(a))}</th>{''.join(cell(a, b) for b in labels)}</tr>" for a in labels)
    table = f'<table class="matrix"><tr><th>true ↓ predicted →</th>{header}</tr>{"".join(rows)}</table>'
    return f'<p>Rows that training didn\'t see. The diagonal is right.</p><div class="wide">{table}</div>'
