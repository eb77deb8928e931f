"""A fitted model's scores, votes and probabilities as ONNX operations."""

from typing import Any

import numpy as np

from widemargin.formats.onnx.graph import INTEGER, Graph
from widemargin.kernels.layout import medians, to_dense
from widemargin.model.model import Model
from widemargin.model.sigmoids import Sigmoids

MOST_NUMBERS = 200_000_000  # an ONNX file is one protocol buffer, which ends at 2 GB
_LEAST = 1e-7


def _require_room(numbers: int) -> None:
    if numbers > MOST_NUMBERS:
        raise ValueError(
            f"ONNX can't hold this model: it needs {numbers:,} numbers, zeros included, and a file "
            f"has room for {MOST_NUMBERS:,}. Use `save`, or LIBSVM's format, which stay sparse."
        )


def scores(graph: Graph, model: Model, X: str, width: int) -> str:
    """Rows × machines."""
    machines, count = len(model.biases), len(model.support)
    classes = 0 if model.class_sizes is None else len(model.class_sizes)
    if model.kernel.name == "linear" or not count:
        _require_room(machines * (width + 4 * classes))
        has_weights = count or model.w is not None
        values, weights = X, to_dense(model.linear_weights) if has_weights else np.zeros((machines, width))
    else:
        _require_room(machines * (count + 4 * classes) + (0 if model.vectors is None else count * width))
        weights = model.weights.as_matrix(count).toarray()
        values = _kernel_values(graph, model, X)
    return graph("Add", graph("MatMul", values, weights.T), model.biases)


def _kernel_values(graph: Graph, model: Model, X: str) -> str:
    """Rows × support vectors."""
    kernel, gamma = model.kernel, float(model.kernel.gamma)
    if kernel.name == "precomputed":
        return graph("Gather", X, model.support, axis=1)
    vectors = to_dense(model.vectors)
    if kernel.is_radial:
        return graph("Exp", graph("Mul", _distances(graph, X, vectors, kernel.name == "rbf", gamma), -gamma))
    products = graph("Add", graph("Mul", graph("MatMul", X, vectors.T), gamma), float(kernel.coef0))
    return graph("Pow", products, float(kernel.degree)) if kernel.name == "poly" else graph("Tanh", products)


def _distances(graph: Graph, X: str, vectors: Any, squared: bool, gamma: float) -> str:
    centre = medians(vectors)
    centred = vectors - centre
    norms = np.einsum("ij,ij->i", centred, centred)
    if squared and gamma * norms.max() < 1e6:  # or the norms would cancel, leaving too few digits
        X = graph("Sub", X, centre)
        sums = graph("Add", graph("ReduceSumSquare", X, [1]), norms)
        return graph("Add", sums, graph("MatMul", X, -2 * centred.T))

    def add_feature(body: Graph, total: str, of_rows: str, of_vectors: str) -> str:
        gaps = body("Sub", body("Unsqueeze", of_rows, [1]), of_vectors)
        return body("Add", total, body("Mul", gaps, gaps) if squared else body("Abs", gaps))

    shape = graph("Concat", graph("Shape", X, end=1), [len(vectors)], axis=0)
    return graph.fold(add_feature, graph("Expand", 0.0, shape), graph("Transpose", X), vectors.T)


def _sides(classes: int) -> tuple[Any, Any]:
    """Pairs × classes: 1 at each pair's first class; the same for its second."""
    first, second = np.triu_indices(classes, 1)
    return np.eye(classes)[first], np.eye(classes)[second]


def tally(graph: Graph, pair_scores: str, classes: int, with_margins: bool) -> str:
    """Rows × classes, as `model.voting.tally` has it."""
    first, second = _sides(classes)
    signs = graph.constant(first - second)
    wins = graph.number(graph("GreaterOrEqual" if with_margins else "Greater", pair_scores, 0.0))
    votes = graph("Add", graph("MatMul", wins, signs), second.sum(axis=0))
    if not with_margins:
        return votes
    margins = graph("MatMul", pair_scores, signs)
    return graph(
        "Add", votes, graph("Div", margins, graph("Mul", graph("Add", graph("Abs", margins), 1.0), 3.0))
    )


def probabilities(graph: Graph, model: Model, machine_scores: str, sigmoids: Sigmoids) -> str:
    """Rows × classes, as `Sigmoids.probabilities` has it."""
    exponents = graph("Add", graph("Mul", machine_scores, sigmoids.slopes), sigmoids.shifts)
    odds = graph("Exp", graph("Clip", exponents, -40.0, 40.0))
    chances = graph("Clip", graph("Div", 1.0, graph("Add", odds, 1.0)), _LEAST, 1 - _LEAST)
    if len(model.biases) == 1:
        return graph("Concat", graph("Sub", 1.0, chances), chances, axis=1)
    if model.class_sizes is not None:
        chances = _coupled(graph, chances, len(model.class_sizes))
    return graph("Div", chances, graph("ReduceSum", chances, [1]))


def _coupled(graph: Graph, chances: str, classes: int) -> str:
    """ONNX has no linear solver. The system is positive definite, so Gauss–Jordan steps need no pivoting."""
    first, second = np.triu_indices(classes, 1)
    places = np.full((classes, classes), 2 * len(first))
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    both = graph("Concat", chances, graph("Sub", 1.0, chances), axis=1)
    wins = graph("Gather", graph("Pad", both, [0, 0, 0, 1]), places, axis=1)
    system = graph("Sub", 1.0, graph("Mul", wins, graph("Transpose", wins, perm=[0, 2, 1])))
    system = graph("Add", system, graph("Mul", graph("ReduceSumSquare", wins, [1]), np.eye(classes)))

    def eliminate(body: Graph, matrix: str, place: str) -> str:
        index = body("Cast", place, to=INTEGER)
        row, column = body("Gather", matrix, index, axis=1), body("Gather", matrix, index, axis=2)
        row = body("Div", row, body("Gather", row, index, axis=2))
        unit = body.number(body("Equal", np.arange(classes)[:, None], index))
        return body("Sub", matrix, body("Mul", body("Sub", column, unit), row))

    solved = graph.fold(
        eliminate, graph("Pad", system, [0, 0, 0, 0, 0, 1], 1.0), np.arange(classes * 1.0)[:, None]
    )
    return graph("Max", graph("Gather", solved, classes, axis=2), 1e-15)
