"""The pictures of a report: which apply, on how many rows, and what their captions say."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from html import escape
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import sparse

from widemargin import plot
from widemargin.plot import style
from widemargin.plot.subject import Subject
from widemargin.plot.units import Unit

MOST_MARGIN_ROWS = 10_000
MOST_REPLAYED_ROWS = 1000

CAPTIONS = {
    "boundary": "The training rows and the boundary. Outlined rows are support vectors: they alone shape it.",
    "curve": "The training rows and the fitted curve. Errors within the tube cost nothing.",
    "margins": "How firmly each training row is classified: wrongly below 0, and outside the margin past 1.",
    "errors": "The training rows' errors. Those within the tube cost nothing.",
    "scores": "The training rows' scores. Those below 0 are flagged as outliers.",
    "convergence": "A replay of training. The optimum lies between the lines, so it is found when they meet.",
    "residuals": "Errors on rows that training didn't see. A good model leaves a level band around zero.",
    "importances": "On held-out rows. Columns that say the same thing stand in for each other, so each of "
    "them may look small.",
    "roc": "The share of a class that is found, against the share of the other rows taken for it, at every "
    "threshold. The dot is the model's own threshold, and the dotted line is guessing.",
    "precision_recall": "The share of a class's predictions that are right, against the share of it that is "
    "found, at every threshold. The dot is the model's own threshold.",
    "calibration": "Held-out rows, binned by their probability. On the dotted line, a probability means what "
    "it says.",
    "score_calibration": "Held-out rows, binned by their score. A score is no probability: train with "
    "--probability for those.",
    "search": "The cross-validated score of each setting tried; higher is better. The chosen one is framed.",
}


def embedded(draw: Callable[..., object], caption: str, note: str = "") -> str:
    """A picture as an SVG image within HTML. The browser draws its text, so any script's letters show."""
    figure, image = Figure(figsize=(7, 4.4), layout="constrained"), io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "widemargin"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        draw(ax=figure.subplots())
        figure.savefig(image, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    text = escape(CAPTIONS[caption] + note)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def training_pictures(
    model: Any, X: Any, y: Any, features: Sequence[Unit], target: Unit
) -> Iterator[tuple[str, str]]:
    """A heading and a figure for each picture of the training rows that applies."""
    subject, width = Subject.of(model), np.shape(X)[1:]
    has_features = subject.machine.kernel != "precomputed"
    y = None if y is None else np.asarray(y)

    def draw(picture: Callable[..., Axes], data: Any, units: Sequence[Unit], ax: Axes) -> None:
        picture(model, *data, ax=ax)
        for unit, axis in zip(units, (ax.xaxis, ax.yaxis), strict=False):
            unit.label(axis)
        if subject.regresses:
            target.restate_tube(ax, subject.epsilon)

    if has_features and width == (2,) and not subject.regresses:
        yield "The boundary", embedded(partial(draw, plot.boundary, (X, y), features), "boundary")
    if has_features and width == (1,) and subject.regresses:
        yield (
            "The curve",
            embedded(partial(draw, plot.tube, (X, y), [*(features or [Unit()]), target]), "curve"),
        )

    data, note = _sample(X, y, MOST_MARGIN_ROWS)
    caption = "margins" if subject.classifies else "errors" if subject.regresses else "scores"
    yield "Margins", embedded(partial(draw, plot.margins, data, [Unit(scale=target.scale)]), caption, note)

    if has_features:
        data, note = _sample(X, y, MOST_REPLAYED_ROWS)
        try:
            yield "Convergence", embedded(partial(plot.convergence, model, *data), "convergence", note)
        except ValueError:
            if not note:  # a sample may pose no problem at all, by losing a class or making ν infeasible
                raise


def _sample(X: Any, y: Any, most: int) -> tuple[tuple[Any, Any], str]:
    """At most so many rows, and a sentence that says so if any were left out."""
    X = X.tocsr() if sparse.issparse(X) else X if hasattr(X, "shape") else np.asarray(X)
    count = X.shape[0]
    rows = style.some_rows(count, most)
    note = f" Drawn from a sample of {most:,} of the {count:,} rows." if most < count else ""
    return (getattr(X, "iloc", X)[rows], None if y is None else y[rows]), note
