"""The lines that svm-train prints about a fit."""

from typing import Any

import numpy as np

from widemargin.cli.libsvm.command import warn
from widemargin.dual.problem import Floats
from widemargin.formulations.formulation import Formulation
from widemargin.training.job import Fit


def print_summary(machine: Formulation, fit: Fit, targets: Any, class_weights: Floats | None) -> None:
    model, lines = fit.model, []
    starts, positions, coefficients = model.weights
    classes = targets if machine.is_classifier else np.zeros(len(targets), np.int64)
    sizes = np.bincount(classes)
    costs = getattr(machine, "C", 1.0) * (np.ones(len(sizes)) if class_weights is None else class_weights)
    pairs: Any = zip(*np.triu_indices(len(sizes), 1), strict=True) if machine.is_classifier else [(0, 0)]
    # LIBSVM's score for two classes is the opposite of ours.
    rhos = model.biases if len(sizes) == 2 else -model.biases
    for index, (first, second) in enumerate(pairs):
        span, found = slice(starts[index], starts[index + 1]), fit.parameters[index]
        alphas, objective = np.abs(coefficients[span]), -fit.certificate.parts[index].dual
        bounds = costs[classes[model.support[positions[span]]]]
        lines += ["*", f"optimization finished, #iter = {fit.steps[index]}"]
        if machine.name == "nu_svc":
            bounds, objective = 1 / found, objective + alphas.sum()
            lines.append(f"C = {bounds:f}")
        elif machine.name == "nu_svr":
            lines.append(f"epsilon = {found:f}")
        elif machine.name == "one_class":
            bounds = 1.0
        elif costs[first] == costs[second] > 0:
            lines.append(f"nu = {alphas.sum() / costs[first] / sizes[list({first, second})].sum():f}")
        lines.append(f"obj = {objective:f}, rho = {rhos[index]:f}")
        lines.append(f"nSV = {len(alphas)}, nBSV = {np.count_nonzero(alphas >= bounds * (1 - 1e-12))}")
    if machine.is_classifier:
        lines.append(f"Total nSV = {len(model.support)}")
    print("\n".join(lines))


def warn_about(fit: Fit) -> None:
    if fit.found_indefinite:
        warn("the kernel is not positive semi-definite, so the model is only a stationary point")
    if fit.has_collapsed:
        warn("the margin has collapsed, so the boundary follows noise. Raise -n, or change the kernel.")
    elif fit.certificate.status == "stalled":
        warn(
            f"the solver stalled at a KKT violation of {fit.certificate.kkt_violation:.2g}. "
            "Scale the data with wm-svm-scale, lower -c or -g, or raise -e."
        )
