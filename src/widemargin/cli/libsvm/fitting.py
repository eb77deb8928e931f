"""From a data file and LIBSVM's options to a model in LIBSVM's layout."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array

from widemargin.cli.libsvm.command import Refusal, warn
from widemargin.cli.libsvm.summary import print_summary, warn_about
from widemargin.formats.libsvm_conversion import as_matrix, serial_rows, to_libsvm
from widemargin.formats.libsvm_data import LibsvmData, used_features
from widemargin.formats.libsvm_model import LARGEST_INTEGER, SVM_TYPES, LibsvmModel
from widemargin.kernels.kernel import Kernel
from widemargin.machines.calibration import Calibration
from widemargin.machines.machine import Kind, Machine
from widemargin.machines.model import Model
from widemargin.machines.sample import Sample, can_merge
from widemargin.machines.sigmoids import Sigmoids
from widemargin.machines.training import train
from widemargin.preprocessing.sparse import select_features
from widemargin.solvers.control import Control
from widemargin.solvers.problem import Floats, Indices
from widemargin.solvers.solver import Solver, solver_for

KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")


@dataclass(frozen=True)
class Job:
    data: LibsvmData
    machine: Machine
    kernel: Kernel
    control: Control
    weights: dict[float, float]  # a factor on C for some labels
    wants_probabilities: bool
    quiet: bool

    @classmethod
    def of(cls, data: LibsvmData, options: dict[str, Any]) -> "Job":
        largest_index = data.rows.shape[1] - 1
        gamma = options["g"] or (1 / largest_index if largest_index else 0.0)
        machine = Machine(cast(Kind, SVM_TYPES[options["s"]]), options["c"], options["n"], options["p"])
        kernel = Kernel(KERNELS[options["t"]], gamma, options["d"], options["r"])
        cache_bytes = int(min(options["m"], 2**30) * 2**20)
        control = Control(tol=options["e"], cache_bytes=cache_bytes, shrinking=bool(options["h"]))
        job = cls(data, machine, kernel, control, options["w"], bool(options["b"]), options["q"])
        job._check()
        return job

    def _check(self) -> None:
        labels, rows = self.data.labels, self.data.rows
        if max(np.abs(labels).max(), np.abs(rows.data).max(initial=0)) > 1e150:
            raise ValueError("the data has a number above 1e150, too large to square; scale it down")
        if not self.machine.is_classifier:
            return
        if len(odd := labels[(labels % 1 != 0) | (np.abs(labels) > LARGEST_INTEGER)]):
            raise ValueError(
                f"the class label {odd[0]} is not a 32-bit integer. For regression, use -s 3 or -s 4."
            )
        for label in sorted(self.weights.keys() - set(self.classes.tolist())):
            warn(f"class label {label:.17g} specified in weight is not found")
        sizes = np.bincount(self.targets)
        if self.machine.kind == "nu_svc" and self.machine.nu * (sizes.min() + sizes.max()) / 2 > sizes.min():
            raise ValueError("specified nu is infeasible")
        if self.class_weights is not None and np.count_nonzero(self.class_weights) < min(2, len(sizes)):
            raise ValueError("at least two classes need a weight above 0")

    def on_rows(self, rows: Indices) -> "Job":
        return replace(self, data=LibsvmData(self.data.rows[rows], self.data.labels[rows]))

    @cached_property
    def classes(self) -> Floats:
        """In order of appearance, except that 1 comes before −1 if those are all."""
        labels, firsts = np.unique(self.data.labels, return_index=True)
        return labels[::-1] if labels.tolist() == [-1, 1] else labels[firsts.argsort()]

    @cached_property
    def targets(self) -> Any:
        if not self.machine.is_classifier:
            return self.data.labels * (self.machine.kind != "one_class") + 0.0
        order = self.classes.argsort()
        return order[self.classes[order].searchsorted(self.data.labels)]

    @cached_property
    def class_weights(self) -> Floats | None:
        if self.machine.kind != "c_svc" or not self.weights:
            return None
        return np.array([self.weights.get(label, 1.0) for label in self.classes.tolist()])

    @property
    def has_one_class(self) -> bool:
        return self.machine.is_classifier and len(self.classes) == 1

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
        return select_features(rows, columns).toarray().take(places, axis=1)

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.X, self.targets, None, can_merge(self.kernel, len(self.targets)))

    @cached_property
    def solver(self) -> Solver:
        return solver_for(
            self.X, self.kernel, self.sample.rows, self.control, self.machine.kind != "one_class"
        )

    def fit(self) -> LibsvmModel:
        """The model, with a classifier's sigmoids if probabilities are wanted."""
        if self.has_one_class:
            if not self.quiet:
                print("WARNING: training data in only one class. See README for details.\nTotal nSV = 0")
            empty = Model(self.kernel, np.zeros(0, np.int64), None, np.zeros((0, 0)), np.zeros(0))
            sigmoids = Sigmoids(*np.zeros((2, 0))) if self.wants_probabilities else None
            return to_libsvm(self.machine.kind, empty, csr_array((0, 1)), self.classes, np.zeros(1), sigmoids)
        calibration = None
        if self.wants_probabilities and self.machine.is_classifier:
            calibration = Calibration(self.solver, self.sample)
        fit = train(
            *(self.machine, self.kernel, self.X, self.sample, self.control, self.class_weights),
            solver=self.solver,
            on_solved=calibration.add if calibration else None,
        )
        warn_about(fit)
        support = fit.model.support
        if not self.quiet:
            print_summary(self.machine, fit, self.targets, self.class_weights)
        is_precomputed = self.kernel.name == "precomputed"
        vectors = serial_rows(self.serial_numbers[support]) if is_precomputed else self.data.rows[support]
        if not self.machine.is_classifier:
            return to_libsvm(self.machine.kind, fit.model, vectors)
        sizes = np.bincount(self.targets[support], minlength=len(self.classes))
        sigmoids = calibration.sigmoids if calibration else None
        return to_libsvm(self.machine.kind, fit.model, vectors, self.classes, sizes, sigmoids)
