"""A whole model as an ONNX graph."""

import json
from typing import Any, NamedTuple

import numpy as np
from onnx import helper
from sklearn.base import is_classifier, is_regressor

from widemargin import __version__
from widemargin.estimators.linear import LinearSVC
from widemargin.formats.fitted import final_estimator, is_composite, sigmoids_of, unpack
from widemargin.formats.onnx import columns, machines, transformers
from widemargin.formats.onnx.graph import DOUBLE, INTEGER, ROWS, Graph

OPSET, IR_VERSION = 20, 9  # the first with RegexFullMatch
_OPSETS = {"": OPSET, "ai.onnx.ml": 3, "com.microsoft": 1}


class Output(NamedTuple):
    value: str
    element: int
    shape: list[int | str]


def to_onnx(model: Any) -> Any:
    estimator, preprocessing = unpack(final_estimator(model), "ONNX")
    if preprocessing is None:
        graph = Graph(set(getattr(model, "feature_names_in_", ())) if is_composite(model) else ())
        found = _wrapped_outputs(graph, model, transformers.inputs(graph, model))
    else:
        graph = Graph({column.name for column in preprocessing.columns})
        found = outputs(graph, estimator, columns.features(graph, preprocessing))
        if (target := preprocessing.target) and is_regressor(estimator):
            values = graph("Mul", found["prediction"].value, float(target.scale))
            found["prediction"] = Output(graph("Add", values, float(target.centre)), DOUBLE, [ROWS])
    for name, output in found.items():
        graph.output(name, *output)
    result = helper.make_model(
        graph.finish(type(estimator).__name__),
        opset_imports=[
            helper.make_opsetid(domain, _OPSETS[domain])
            for domain in sorted({""} | {node.domain for node in graph.nodes})
        ],
        ir_version=IR_VERSION,
        producer_name="widemargin",
        producer_version=__version__,
    )
    if is_classifier(estimator):
        helper.set_model_props(result, {"classes": json.dumps(estimator.classes_.tolist())})
    return result


def _wrapped_outputs(graph: Graph, model: Any, X: transformers.Columns) -> dict[str, Output]:
    if not is_composite(model):
        return outputs(graph, model, X.numbers())
    if hasattr(model, "steps"):
        for _, step in model.steps[:-1]:
            X = transformers.transformed(graph, step, X)
        return _wrapped_outputs(graph, model[-1], X)
    values = _wrapped_outputs(graph, model.regressor_, X)["prediction"].value
    return {
        "prediction": Output(transformers.in_own_units(graph, model.transformer_, values), DOUBLE, [ROWS])
    }


def outputs(graph: Graph, estimator: Any, X: str) -> dict[str, Output]:
    """What an estimator answers for a float64 matrix, by the outputs' names."""
    scores = machines.scores(graph, estimator._model, X, int(estimator.n_features_in_))
    if is_classifier(estimator):
        return _classify(graph, estimator, scores)
    values = Output(graph("Squeeze", scores, [1]), DOUBLE, [ROWS])
    if is_regressor(estimator):
        return {"prediction": values}
    signs = graph("Where", graph("GreaterOrEqual", values.value, 0.0), 1, -1)
    return {"prediction": Output(signs, INTEGER, [ROWS]), "scores": values}


def _classify(graph: Graph, estimator: Any, scores: str) -> dict[str, Output]:
    model, labels = estimator._model, _labels(estimator.classes_)
    count, shown = len(labels), scores
    shape: list[int | str] = [ROWS, len(model.biases)]
    if count == 2:
        shown, shape = graph("Squeeze", scores, [1]), [ROWS]
        wins = "Greater" if isinstance(estimator, LinearSVC) else "GreaterOrEqual"  # as in scikit-learn
        winners = graph("Cast", graph(wins, shown, 0.0), to=INTEGER)
    elif model.class_sizes is None:
        winners = graph("ArgMax", scores, axis=1, keepdims=0)
    else:
        order = getattr(model, "tie_order", None)
        order = np.arange(count) if order is None or estimator.break_ties else order
        votes = graph("Gather", machines.tally(graph, scores, count, estimator.break_ties), order, axis=1)
        winners, labels = graph("ArgMax", votes, axis=1, keepdims=0), labels[order]
        if estimator.decision_function_shape == "ovr":
            shown, shape = machines.tally(graph, scores, count, True), [ROWS, count]
    element = helper.np_dtype_to_tensor_dtype(labels.dtype)
    found = {
        "prediction": Output(graph("Gather", labels, winners), element, [ROWS]),
        "scores": Output(shown, DOUBLE, shape),
    }
    if sigmoids := sigmoids_of(estimator):
        chances = machines.probabilities(graph, model, scores, sigmoids)
        found["probabilities"] = Output(chances, DOUBLE, [ROWS, count])
    return found


def _labels(classes: Any) -> Any:
    if classes.dtype.kind in "biuf" and classes.itemsize <= 8:
        return classes
    if not all(isinstance(label, str) for label in classes.tolist()):
        raise ValueError(
            f"ONNX can't hold the label {classes[0]!r}: its labels are numbers, booleans or text."
        )
    return np.array(classes.tolist(), object)
