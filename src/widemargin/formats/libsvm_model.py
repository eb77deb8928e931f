"""LIBSVM's model files, as they are written. `libsvm_conversion` relates them to fitted models."""

from dataclasses import dataclass
from typing import IO

import numpy as np
from scipy.sparse import csr_array

from widemargin.formats.libsvm_data import (
    LONGEST_LINE,
    LibsvmFormatError,
    format_rows,
    open_text,
    parse_rows,
    stack,
)
from widemargin.formats.libsvm_scanner import Floats
from widemargin.runtime.atomic import PathLike, atomic_path

SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
# The parameters that each kernel has in a file.
KERNEL_TYPES = {
    "linear": (),
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "precomputed": (),
}
DENSITY_MARKS = 10
LARGEST_INTEGER = 2**31 - 1
_KEYS = {"svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label"}
_KEYS |= {"probA", "probB", "prob_density_marks", "nr_sv"}
_BLOCK_ROWS = 1024


@dataclass(frozen=True)
class LibsvmModel:
    """A model in LIBSVM's layout and signs. Pairs of classes run (0, 1), (0, 2), … over `labels`."""

    svm_type: str
    kernel_type: str
    kernel_parameters: dict[str, float]
    vectors: csr_array  # column j is feature j; with a precomputed kernel, column 0 is the serial number
    coefficients: Floats  # vectors × (classes − 1)
    rho: Floats
    labels: Floats | None = None
    vectors_per_class: Floats | None = None
    prob_a: Floats | None = None
    prob_b: Floats | None = None
    density_marks: Floats | None = None

    @property
    def has_probabilities(self) -> bool:
        return self.prob_a is not None or self.density_marks is not None


def write_model(model: LibsvmModel, path: PathLike) -> None:
    """Write every number so that it reads back exactly, where LIBSVM keeps 8 digits of the vectors."""
    header = {key: [model.kernel_parameters[key]] for key in KERNEL_TYPES[model.kernel_type]} | {
        "nr_class": [model.coefficients.shape[1] + 1],
        "total_sv": [len(model.coefficients)],
        "rho": model.rho,
        "label": model.labels,
        "probA": model.prob_a,
        "probB": model.prob_b,
        "prob_density_marks": model.density_marks,
        "nr_sv": model.vectors_per_class,
    }
    value_format = "%d" if model.kernel_type == "precomputed" else "%r"
    with atomic_path(path) as temporary, temporary.open("w", newline="\n") as stream:
        stream.write(f"svm_type {model.svm_type}\nkernel_type {model.kernel_type}\n")
        for key, values in header.items():
            if values is not None:
                print(key, *(f"{value:.17g}" for value in values), file=stream)
        stream.write("SV\n")
        start_format = " ".join(["%.17g"] * model.coefficients.shape[1])
        for first in range(0, len(model.coefficients), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            starts = [start_format % tuple(row) for row in model.coefficients[block].tolist()]
            stream.writelines(format_rows(starts, model.vectors[block], value_format))


def read_model(path: PathLike) -> LibsvmModel:
    """Read and check a model file. Unlike LIBSVM, this refuses a file that is cut short or inconsistent."""
    with open_text(path) as stream:
        header = _Header(stream)
        svm_type, kernel_type = (
            header.word("svm_type", SVM_TYPES),
            header.word("kernel_type", (*KERNEL_TYPES,)),
        )
        classes, total = int(header.counts("nr_class", 1, 1)[0]), int(header.counts("total_sv", 1)[0])
        pairs, is_classifier = classes * (classes - 1) // 2, svm_type.endswith("svc")
        header.require(is_classifier or classes == 2, "nr_class", "must be 2 for this svm_type")
        rho = header.reals("rho", pairs)
        blocks = list(parse_rows(stream, max(1, classes - 1), header.end + 1))

    vectors = stack([rows for rows, _ in blocks]) if blocks else csr_array((0, 1))
    header.require(
        vectors.shape[0] == total, "total_sv", f"is {total}, but {vectors.shape[0]} vectors follow"
    )
    header.require(classes > 1 or total == 0, "total_sv", "must be 0 for a single class")
    coefficients = np.concatenate([np.empty((0, classes - 1)), *(numbers for _, numbers in blocks)])
    if kernel_type == "precomputed":
        serial = vectors.data
        valid = vectors.shape[1] == 1 and len(serial) == total and _are_integers(serial, 1)
        header.require(valid, "kernel_type", "is precomputed, so each vector must be 0:serial_number")
    parameters = {
        key: float((header.counts if key == "degree" else header.reals)(key, 1)[0])
        for key in KERNEL_TYPES[kernel_type]
    }
    header.require(parameters.get("gamma", 0) >= 0, "gamma", "must not be negative")

    labels = sizes = prob_a = prob_b = marks = None
    if is_classifier:
        labels, sizes = header.counts("label", classes, -LARGEST_INTEGER - 1), header.counts("nr_sv", classes)
        header.require(len(set(labels)) == classes, "label", "repeats a label")
        header.require(sizes.sum() == total, "nr_sv", f"must add up to total_sv, {total}")
        if "probA" in header.lines or "probB" in header.lines:
            prob_a, prob_b = header.reals("probA", pairs), header.reals("probB", pairs)
    elif svm_type == "one_class":
        if "prob_density_marks" in header.lines:
            marks = header.reals("prob_density_marks", DENSITY_MARKS)
            header.require((marks[1:] >= marks[:-1]).all(), "prob_density_marks", "must ascend")
    elif "probA" in header.lines:
        prob_a = header.reals("probA", 1)
    return LibsvmModel(
        svm_type, kernel_type, parameters, vectors, coefficients, rho, labels, sizes, prob_a, prob_b, marks
    )


def _are_integers(values: Floats, least: int) -> bool:
    return bool(((values == np.round(values)) & (least <= values) & (values <= LARGEST_INTEGER)).all())


class _Header:
    """The lines before `SV`, each with its number for error messages."""

    def __init__(self, stream: IO[str]) -> None:
        self.lines: dict[str, tuple[int, list[str]]] = {}
        self.end = 0
        while line := stream.readline(LONGEST_LINE):
            self.end += 1
            key, *words = line.split() or [""]
            if key == "SV" and not words:
                return
            if key in self.lines:
                raise LibsvmFormatError(self.end, f"{key} appears twice")
            if key in _KEYS:
                self.lines[key] = self.end, words
            elif self.end == 1 and key.startswith("PK"):
                raise LibsvmFormatError(1, "this is no text. `widemargin export` converts a .wm file.")
            elif key:
                raise LibsvmFormatError(self.end, f"unknown text in model file: {key[:40]!r}")
        raise LibsvmFormatError(self.end + 1, "the model file ends before its SV line")

    def require(self, condition: object, key: str, complaint: str) -> None:
        if not condition:
            raise LibsvmFormatError(
                self.lines[key][0] if key in self.lines else self.end, f"{key} {complaint}"
            )

    def words(self, key: str, count: int) -> list[str]:
        self.require(key in self.lines, key, "is missing from the header")
        words = self.lines[key][1]
        self.require(len(words) == count, key, f"has {len(words)} values and needs {count}")
        return words

    def word(self, key: str, choices: tuple[str, ...]) -> str:
        (word,) = self.words(key, 1)
        self.require(word in choices, key, f"must be one of {', '.join(choices)}")
        return word

    def reals(self, key: str, count: int) -> Floats:
        words = self.words(key, count)
        try:
            values = np.array(words, dtype=np.float64)
        except ValueError:
            values = np.array([np.nan])
        self.require(np.isfinite(values).all(), key, "needs finite numbers")
        return values

    def counts(self, key: str, count: int, least: int = 0) -> Floats:
        values = self.reals(key, count)
        self.require(_are_integers(values, least), key, f"needs integers from {least} to {LARGEST_INTEGER}")
        return values
