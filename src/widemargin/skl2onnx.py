"""Importing this lets skl2onnx's own `to_onnx` convert widemargin's estimators, alone or in a pipeline.

The outputs are those that it gives for scikit-learn's machines: a regressor's values as a column; otherwise
labels, and then probabilities if there are any, or else scores.
"""

from typing import Any

from onnx import TensorProto, helper, numpy_helper
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import (
    BooleanTensorType,
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
    guess_proto_type,
)
from sklearn.base import is_classifier, is_regressor

import widemargin
from widemargin.formats.fitted import ESTIMATORS, unpack
from widemargin.formats.onnx.export import outputs
from widemargin.formats.onnx.graph import DOUBLE, Graph

_OLDEST_OPSET = 18  # before it, reductions took their axes in another way


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    operator = scope.declare_local_operator(f"Widemargin{type(model).__name__}", model)
    operator.inputs = inputs
    real = DoubleTensorType if isinstance(inputs[0].type, DoubleTensorType) else FloatTensorType
    if is_regressor(model):
        types = {"variable": real([None, 1])}
    elif is_classifier(model):
        label = {"b": BooleanTensorType, "i": Int64TensorType, "u": Int64TensorType, "f": DoubleTensorType}
        types = {"label": label.get(model.classes_.dtype.kind, StringTensorType)([None])}
        types["probabilities"] = real([None, None])
    else:
        types = {"label": Int64TensorType([None]), "scores": real([None, 1])}
    operator.outputs.extend(scope.declare_local_variable(*pair) for pair in types.items())
    return operator.outputs


def _convert(scope: Any, operator: Any, container: Any) -> None:
    estimator, _ = unpack(operator.raw_operator, "ONNX")
    if container.target_opset < _OLDEST_OPSET:
        raise ValueError(f"widemargin's estimators need target_opset={_OLDEST_OPSET} or later.")
    graph = Graph(names=iter(lambda: scope.get_unique_variable_name("widemargin"), None))
    parts = [graph("Cast", variable.full_name, to=DOUBLE) for variable in operator.inputs]
    X = graph(
        "Reshape", graph("Concat", *parts, axis=1), [-1, estimator.n_features_in_]
    )  # loops need its rank
    found = outputs(graph, estimator, X)
    values = [found["prediction"].value] * (not is_regressor(estimator))
    values.append(graph("Flatten", list(found.values())[-1].value, axis=1))
    if list(found)[-1] == "scores" and len(getattr(estimator, "classes_", ())) == 2:
        values[-1] = graph("Mul", values[-1], [-1.0, 1.0])  # a column for each class
    for variable, value in zip(operator.outputs, values, strict=True):
        element = guess_proto_type(variable.type)
        graph.output(
            variable.full_name,
            value if element == TensorProto.STRING else graph("Cast", value, to=element),
            element,
            None,
        )
    for constant in graph.constants:
        array = numpy_helper.to_array(constant)
        entries = list(constant.string_data) or array.ravel()  # older ONNX takes text only as bytes
        container.add_initializer(constant.name, constant.data_type, array.shape, entries)
    for node in graph.nodes:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        container.add_node(
            node.op_type, list(node.input), list(node.output), op_version=container.target_opset, **attributes
        )


for _name in ESTIMATORS:
    update_registered_converter(
        getattr(widemargin, _name),
        f"Widemargin{_name}",
        lambda operator: None,  # the parser has set the shapes
        _convert,
        parser=_parse,
        options={"zipmap": [False]},
    )
