"""A whole model as an ONNX graph."""

import json
from typing import Any

import numpy as np
from onnx import helper
from sklearn.base import is_classifier, is_regressor

from widemargin import __version__
from widemargin.formats.fitted import sigmoids_of, unpack
from widemargin.formats.onnx import columns, machines
from widemargin.formats.onnx.graph import DOUBLE, INTEGER, ROWS, Graph

OPSET, IR_VERSION = 20, 9  # the first with RegexFullMatch


def to_onnx(model: Any) -> Any:
    estimator, preprocessing = unpack(model, "ONNX")
    fitted, width = estimator._model, int(estimator.n_features_in_)
    if preprocessing is None:
        graph = Graph()
        X = graph.input("X", DOUBLE, [ROWS, width])
    else:
        graph = Graph({column.name for column in preprocessing.columns})
        X = columns.features(graph, preprocessing)
    scores = machines.scores(graph, fitted, X, width)
    if is_classifier(estimator):
        _classify(graph, estimator, scores)
    elif is_regressor(estimator):
        values = graph("Squeeze", scores, [1])
        if target := preprocessing and preprocessing.target:
            values = graph("Add", graph("Mul", values, float(target.scale)), float(target.centre))
        graph.output("prediction", values, DOUBLE, [ROWS])
    else:
        values = graph("Squeeze", scores, [1])
        graph.output(
            "prediction", graph("Where", graph("GreaterOrEqual", values, 0.0), 1, -1), INTEGER, [ROWS]
        )
        graph.output("scores", values, DOUBLE, [ROWS])
    result = helper.make_model(
        graph.finish(type(estimator).__name__),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="widemargin",
        producer_version=__version__,
    )
    if is_classifier(estimator):
        helper.set_model_props(result, {"classes": json.dumps(estimator.classes_.tolist())})
    return result


def _classify(graph: Graph, estimator: Any, scores: str) -> None:
    model, labels = estimator._model, _labels(estimator.classes_)
    count, shown = len(labels), scores
    shape: list[int | str] = [ROWS, len(model.biases)]
    if count == 2:
        shown, shape = graph("Squeeze", scores, [1]), [ROWS]
        winners = graph("Cast", graph("GreaterOrEqual", shown, 0.0), to=INTEGER)
    elif model.class_sizes is None:
        winners = graph("ArgMax", scores, axis=1, keepdims=0)
    else:
        order = getattr(model, "tie_order", None)
        order = np.arange(count) if order is None or estimator.break_ties else order
        votes = graph("Gather", machines.tally(graph, scores, count, estimator.break_ties), order, axis=1)
        winners, labels = graph("ArgMax", votes, axis=1, keepdims=0), labels[order]
        if estimator.decision_function_shape == "ovr":
            shown, shape = machines.tally(graph, scores, count, True), [ROWS, count]
    graph.output(
        "prediction", graph("Gather", labels, winners), helper.np_dtype_to_tensor_dtype(labels.dtype), [ROWS]
    )
    graph.output("scores", shown, DOUBLE, shape)
    if sigmoids := sigmoids_of(estimator):
        graph.output(
            "probabilities", machines.probabilities(graph, model, scores, sigmoids), DOUBLE, [ROWS, count]
        )


def _labels(classes: Any) -> Any:
    if classes.dtype.kind in "biuf" and classes.itemsize <= 8:
        return classes
    if not all(isinstance(label, str) for label in classes.tolist()):
        raise ValueError(
            f"ONNX can't hold the label {classes[0]!r}: its labels are numbers, booleans or text."
        )
    return np.array(classes.tolist(), object)
