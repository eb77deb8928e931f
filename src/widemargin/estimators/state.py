"""An estimator's state as dictionaries, numbers and arrays, for pickles and the like."""

from dataclasses import fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix

from widemargin.kernels.kernel import Kernel
from widemargin.model.certificate import STATUS_NAMES, Certificate, Parts
from widemargin.model.imported import ImportedModel
from widemargin.model.model import Model


def plain_state(state: dict[str, Any]) -> dict[str, Any]:
    """A fit that was cut short keeps its model, but not the solvers' state."""
    return {
        name: _PARTS[name][0](value) if name in _PARTS else _plain(value)
        for name, value in state.items()
        if name != "_resumption"
    }


def restored_state(state: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _PARTS[name][1](value) if name in _PARTS else _restored(value) for name, value in state.items()
    }


def _plain(value: Any) -> Any:
    """Even SciPy's sparse matrices are classes that skops doesn't trust."""
    if type(value) not in (csr_array, csr_matrix):
        return value
    return {
        "$csr": ((value.data, value.indices, value.indptr), value.shape),
        "is_array": type(value) is csr_array,
    }


def _restored(value: Any) -> Any:
    if type(value) is not dict or "$csr" not in value:
        return value
    return (csr_array if value["is_array"] else csr_matrix)(*value["$csr"])


def _model_record(model: Model) -> dict[str, Any]:
    return plain_state({field.name: getattr(model, field.name) for field in fields(model)}) | {
        "kernel": vars(model.kernel)
    }


def read_model(record: dict[str, Any]) -> Model:
    parts: dict[str, Any] = restored_state(record) | {"kernel": Kernel(**record["kernel"])}
    return (ImportedModel if "tie_order" in parts else Model)(**parts)


def certificate_record(certificate: Certificate) -> dict[str, Any]:
    """The whole, then its parts."""
    rows = certificate, *certificate.parts
    return {
        "status": np.array([row.status for row in rows], np.bytes_),
        "numbers": np.array([(row.primal, row.dual, row.kkt_violation) for row in rows]),
    }


def read_certificate(record: dict[str, Any]) -> Certificate:
    statuses, numbers = record["status"].astype(str).tolist(), record["numbers"]
    if (
        not set(statuses) <= set(STATUS_NAMES)
        or numbers.shape != (len(statuses), 3)
        or numbers.dtype != float
    ):
        raise ValueError("its certificate is malformed")
    parts = Parts(
        np.array([STATUS_NAMES.index(name) for name in statuses[1:]], np.int64), numbers[1:].T.copy()
    )
    return Certificate(statuses[0], *numbers[0].tolist(), parts=parts)  # type: ignore[misc]


_PARTS: dict[str, Any] = {
    "_model": (_model_record, read_model),
    "certificate_": (certificate_record, read_certificate),
}
