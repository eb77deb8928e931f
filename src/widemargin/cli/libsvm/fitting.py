"""From a data file and LIBSVM's options to a model in LIBSVM's layout."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from widemargin.backends.cpu.backend import CpuBackend
from widemargin.cli.libsvm.command import Refusal, warn
from widemargin.cli.libsvm.summary import print_summary, warn_about
from widemargin.dual.problem import Floats, Indices
from widemargin.formats.libsvm_conversion import as_expansion, as_matrix, serial_rows, to_libsvm
from widemargin.formats.libsvm_data import LibsvmData, used_features
from widemargin.formats.libsvm_model import LARGEST_INTEGER, LibsvmModel
from widemargin.formulations.c_svc import CSvc
from widemargin.formulations.epsilon_svr import EpsilonSvr
from widemargin.formulations.formulation import Formulation
from widemargin.formulations.nu_svc import NuSvc
from widemargin.formulations.nu_svr import NuSvr
from widemargin.formulations.one_class import OneClass
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.kernels.kernel import Kernel
from widemargin.model.model import Model
from widemargin.model.sigmoids import Sigmoids
from widemargin.preprocessing.sparse import select_features
from widemargin.solvers.settings import Settings
from widemargin.training.job import Job
from widemargin.training.pipeline import train

FORMULATIONS = CSvc, NuSvc, OneClass, EpsilonSvr, NuSvr
KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
_ROUNDING = 0.01  # of a matrix's largest value: what a last digit may differ by, if three are printed


@dataclass(frozen=True)
class Request:
    data: LibsvmData
    formulation: Formulation
    kernel: Kernel
    settings: Settings
    weights: dict[float, float]  # a factor on C for some labels
    wants_probabilities: bool
    quiet: bool

    @classmethod
    def of(cls, data: LibsvmData, options: dict[str, Any]) -> "Request":
        largest_index = data.rows.shape[1] - 1
        gamma = options["g"] or (1 / largest_index if largest_index else 0.0)
        formulation = FORMULATIONS[options["s"]].with_parameters(
            {"C": options["c"], "nu": options["n"], "epsilon": options["p"]}
        )
        kernel = Kernel(KERNELS[options["t"]], gamma, options["d"], options["r"])
        cache_bytes = int(min(options["m"], 2**30) * 2**20)
        settings = Settings(tol=options["e"], cache_bytes=cache_bytes, shrinking=bool(options["h"]))
        request = cls(data, formulation, kernel, settings, options["w"], bool(options["b"]), options["q"])
        request._check()
        return request

    def _check(self) -> None:
        labels, rows = self.data.labels, self.data.rows
        if max(np.abs(labels).max(), np.abs(rows.data).max(initial=0)) > 1e150:
            raise ValueError("the data has a number above 1e150, too large to square; scale it down")
        if not self.formulation.is_classifier:
            return
        if len(odd := labels[(labels % 1 != 0) | (np.abs(labels) > LARGEST_INTEGER)]):
            raise ValueError(
                f"the class label {odd[0]} is not a 32-bit integer. For regression, use -s 3 or -s 4."
            )
        for label in sorted(self.weights.keys() - set(self.classes.tolist())):
            warn(f"class label {label:.17g} specified in weight is not found")
        sizes = np.bincount(self.targets)
        if (
            isinstance(self.formulation, NuSvc)
            and self.formulation.nu * (sizes.min() + sizes.max()) / 2 > sizes.min()
        ):
            raise ValueError("specified nu is infeasible")

    def on_rows(self, rows: Indices) -> "Request":
        return replace(self, data=LibsvmData(self.data.rows[rows], self.data.labels[rows]))

    @cached_property
    def classes(self) -> Floats:
        """In order of appearance, except that 1 comes before −1 if those are all."""
        labels, firsts = np.unique(self.data.labels, return_index=True)
        return labels[::-1] if labels.tolist() == [-1, 1] else labels[firsts.argsort()]

    @cached_property
    def targets(self) -> Any:
        if not self.formulation.is_classifier:
            return self.data.labels * (self.formulation.name != "one_class") + 0.0
        order = self.classes.argsort()
        return order[self.classes[order].searchsorted(self.data.labels)]

    @cached_property
    def class_weights(self) -> Floats | None:
        if self.formulation.name != "c_svc" or not self.weights:
            return None
        return np.array([self.weights.get(label, 1.0) for label in self.classes.tolist()])

    @property
    def has_one_class(self) -> bool:
        return self.formulation.is_classifier and len(self.classes) == 1

    @cached_property
    def serial_numbers(self) -> Indices:
        """For a precomputed kernel, each row's column."""
        rows = self.data.rows
        first_column = select_features(rows, np.zeros(1, np.int64))
        if first_column.nnz < rows.shape[0]:
            raise Refusal("Wrong input format: first column must be 0:sample_serial_number")
        numbers = first_column.data
        if not ((numbers >= 1) & (numbers < rows.shape[1]) & (numbers % 1 == 0)).all():
            raise Refusal("Wrong input format: sample_serial_number out of range")
        return numbers.astype(np.int64)

    @cached_property
    def X(self) -> Any:
        """Only the features that occur, so that a huge index costs nothing."""
        rows = self.data.rows
        if self.kernel.name != "precomputed":
            return as_matrix(select_features(rows, used_features(rows)))
        columns, places = np.unique(self.serial_numbers, return_inverse=True)
        matrix = select_features(rows, columns).toarray().take(places, axis=1)
        is_rounded = np.abs(matrix - matrix.T).max() <= _ROUNDING * np.abs(matrix).max()
        return (matrix + matrix.T) / 2 if is_rounded else matrix

    @cached_property
    def job(self) -> Job:
        data = CpuBackend(self.X, self.kernel.name == "precomputed")
        seed = 0 if self.wants_probabilities and self.formulation.is_classifier else None
        rows = UniqueRows.of(data, self.kernel, self.targets)
        return Job(self.formulation, self.kernel, data, rows, self.settings, self.class_weights, seed)

    def fit(self) -> LibsvmModel:
        """The model, with a classifier's sigmoids if probabilities are wanted."""
        if self.has_one_class:
            if not self.quiet:
                print("WARNING: training data in only one class. See README for details.\nTotal nSV = 0")
            empty = Model(self.kernel, np.zeros(0, np.int64), None, np.zeros((0, 0)), np.zeros(0))
            sigmoids = Sigmoids(*np.zeros((2, 0))) if self.wants_probabilities else None
            return to_libsvm(
                self.formulation.name, empty, csr_array((0, 1)), self.classes, np.zeros(1), sigmoids
            )
        fit = train(self.job)
        warn_about(fit)
        if not self.quiet:
            print_summary(self.formulation, fit, self.targets, self.class_weights)
        labels, support = self.classes if self.formulation.is_classifier else None, fit.model.support
        sizes = None if labels is None else np.bincount(self.targets[support], minlength=len(labels))
        model, sizes = as_expansion(fit.model, sizes)
        if self.kernel.name == "precomputed":
            vectors = serial_rows(self.serial_numbers[support])
        elif model is fit.model:
            vectors = self.data.rows[support]
        else:
            w = csr_array(model.vectors)
            vectors = csr_array(
                (w.data, used_features(self.data.rows)[w.indices], w.indptr),
                (w.shape[0], self.data.rows.shape[1]),
            )
        return to_libsvm(self.formulation.name, model, vectors, labels, sizes, fit.sigmoids)
