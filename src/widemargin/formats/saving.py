"""`save` and `load`. Released files must keep loading: docs/model-files.md fixes what they hold."""

from typing import Any

import widemargin
from widemargin.estimators.parameters import check_parameters
from widemargin.estimators.state import certificate_record, read_certificate, read_model
from widemargin.formats.archive import ModelFileError, read_archive, write_archive
from widemargin.formats.consistency import check_estimator
from widemargin.formats.fitted import ESTIMATORS, is_composite, unpack
from widemargin.formats.pipeline_record import pipeline_record, read_pipeline
from widemargin.formats.preprocessing_record import preprocessing_record, read_preprocessing
from widemargin.formats.values import decode_fields, encode_fields
from widemargin.model.imported import ImportedModel
from widemargin.preprocessing.model import TableModel
from widemargin.runtime.atomic import PathLike

_MODEL_FIELDS = ("support", "vectors", "coefficients", "biases", "class_sizes", "allowance", "w")
_IMPORTED_FIELDS = ("tie_order", "laplace_scale", "density_marks")
# These attributes follow from the model and its certificate.
_DERIVED = {
    "certificate_",
    "fit_status_",
    "gamma_",
    "support_",
    "intercept_",
    "support_vectors_",
    "dual_coef_",
}
_OF_THE_SEARCH = {"C_", "epsilon_", "cv_results_", "n_splits_", "timed_out_", "refit_time_"}
_OF_THE_SEARCH |= {"best_index_", "best_params_", "best_score_"}


def save(model: Any, path: PathLike) -> None:
    """Write a fitted estimator, a pipeline around one, or a model from `widemargin train`, for `load`.

    The file is no pickle: it holds only JSON and arrays, and later releases will read it.
    """
    if is_composite(model):
        record = pipeline_record(model, _estimator_record)
        read_pipeline(record, _estimator)  # better to fail now than on loading
        write_archive({"pipeline": record}, path)
        return
    estimator, preprocessing = unpack(model, "A model file")
    document = {
        "estimator": _estimator_record(estimator),
        "preprocessing": preprocessing and preprocessing_record(preprocessing),
    }
    write_archive(document, path)


def load(path: PathLike) -> Any:
    """Read what `save` wrote. No code in the file runs. A bad or a newer file raises `ModelFileError`."""
    document = read_archive(path)
    try:
        if "pipeline" in document:
            return read_pipeline(document["pipeline"], _estimator)
        estimator = _estimator(document["estimator"])
        if document["preprocessing"] is None:
            return estimator
        return TableModel(read_preprocessing(document["preprocessing"], estimator), estimator)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ModelFileError(f"{path} is damaged: {cause}") from None


def _is_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_") and name not in _DERIVED


def _for_any_machine(parameters: dict[str, Any]) -> dict[str, Any]:
    """The device is how a model was run, and no part of it."""
    return parameters | {"device": "cpu"} if "device" in parameters else parameters


def _estimator_record(estimator: Any) -> dict[str, Any]:
    check_parameters(estimator)
    model, parameters = estimator._model, estimator.get_params(deep=False)
    check_estimator(estimator, model)  # better to fail now than on loading
    parameters.pop("checkpoint", None)  # a loaded file must not choose where a later fit writes
    attributes = {name: value for name, value in vars(estimator).items() if _is_attribute(name)}
    best = attributes.pop("best_estimator_", None)
    fields = _MODEL_FIELDS + _IMPORTED_FIELDS * isinstance(model, ImportedModel)
    certificate = getattr(estimator, "certificate_", None)
    return {
        "class": type(estimator).__name__,
        "parameters": encode_fields(_for_any_machine(parameters)),
        "kernel": encode_fields(
            {name: getattr(model.kernel, name) for name in ("name", "gamma", "degree", "coef0")}
        ),
        "model": encode_fields({name: getattr(model, name) for name in fields}),
        "certificate": certificate and certificate_record(certificate),
        "attributes": encode_fields(attributes),
        "best_parameters": best and encode_fields(_for_any_machine(best.get_params(deep=False))),
    }


def _estimator(record: dict[str, Any]) -> Any:
    if record["class"] not in ESTIMATORS:
        raise ValueError(f"{record['class']!r} is no estimator")
    fields, attributes = decode_fields(record["model"]), decode_fields(record["attributes"])
    if set(fields) - {*_MODEL_FIELDS, *_IMPORTED_FIELDS} or not all(map(_is_attribute, attributes)):
        raise ValueError("it names a field that no model has")
    model = read_model(fields | {"kernel": decode_fields(record["kernel"]) | {"function": None}})
    certificate = None if record["certificate"] is None else read_certificate(record["certificate"])

    def build(kind: Any, parameters: dict[str, Any], attributes: dict[str, Any]) -> Any:
        estimator = kind(
            **decode_fields({name: value for name, value in parameters.items() if name != "checkpoint"})
        )
        check_parameters(estimator)
        vars(estimator).update(attributes)
        check_estimator(estimator, model)
        estimator._expose(model, certificate)
        return estimator

    estimator = build(getattr(widemargin, record["class"]), record["parameters"], attributes)
    if record["best_parameters"] is not None:
        own = {name: value for name, value in attributes.items() if name not in _OF_THE_SEARCH}
        estimator.best_estimator_ = build(estimator._plain, record["best_parameters"], own)
    return estimator
