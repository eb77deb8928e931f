"""What a fitted model claims, checked from its public attributes and the data, in plain NumPy."""

import itertools
import math

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

ROUNDOFF = 2.0**-53


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix, float)


def kernel_values(model, rows, X):
    """Against the support vectors."""
    vectors = X[model.support_]
    if model.kernel == "precomputed":
        return rows[:, model.support_]
    if model.kernel == "poly":
        return (model.gamma_ * rows @ vectors.T + model.coef0) ** model.degree
    return np.exp(
        -model.gamma_ * cdist(rows, vectors, "sqeuclidean" if model.kernel == "rbf" else "cityblock")
    )


def machines_of(model, y):
    """For each machine: its rows, their targets, and its coefficient for each support vector."""
    coefficients, classes = dense(model.dual_coef_), getattr(model, "classes_", None)
    if classes is None:
        return [(np.ones(len(y), bool), y * (not hasattr(model, "offset_")), coefficients[0])]
    if len(classes) == 2 or model.multi_class == "ovr":
        positives = classes[1:] if len(classes) == 2 else classes
        return [
            (np.ones(len(y), bool), np.where(y == own, 1.0, -1.0), row)
            for own, row in zip(positives, coefficients, strict=True)
        ]
    owners = y[model.support_]
    return [
        (
            (y == classes[i]) | (y == classes[j]),
            np.where(y == classes[i], 1.0, -1.0),
            coefficients[j - 1] * (owners == classes[i]) + coefficients[i] * (owners == classes[j]),
        )
        for i, j in itertools.combinations(range(len(classes)), 2)
    ]


def false_statements(case):
    """Each as a sentence."""
    model, X, y = case.model, case.X, case.y
    name, machines, is_linear = type(model).__name__, machines_of(model, y), model.kernel == "linear"
    weights = np.ones(len(y)) if case.weights is None else case.weights
    factors = weights * model.class_weight_[model.classes_.searchsorted(y)] if "SVC" in name else weights
    expansion, both = np.array([machine[2] for machine in machines]), np.vstack([X, case.X_new])
    if is_linear:
        centre, w = np.median(X, axis=0) * (name != "OneClassSVM"), dense(model.coef_)
        sums, biases = (both - centre) @ w.T, model.intercept_ + w @ centre
        by_row = 8 * ROUNDOFF * (np.abs(both) @ np.abs(w).T)
    else:
        values = kernel_values(model, both, X)
        sums, biases = values @ expansion.T, model.intercept_
        by_row = 8 * ROUNDOFF * (np.abs(values) @ np.abs(expansion).T)
    rounding = by_row[: len(X)].max(axis=0)

    scale = 1.0
    for index, ((rows, targets, coefficients), part) in enumerate(
        zip(machines, model.certificate_.parts, strict=True)
    ):
        beta = np.zeros(len(y))
        beta[model.support_] = coefficients
        beta, targets, own = beta[rows], targets[rows], sums[: len(y)][rows, index]
        rho = np.ravel(getattr(model, "rho_", [1.0] * len(machines)))[index]
        if name == "NuSVC" and part.status != "optimal":
            continue  # its ρ, and so the problem that its figures are of, is not known yet
        bounds = factors[rows] * (1 / rho if name == "NuSVC" else getattr(model, "C", 1.0))
        lower, upper = -bounds * ("SVR" in name or targets < 0), bounds * ("SVR" in name or targets >= 0)
        epsilon, total = getattr(model, "epsilon_", getattr(model, "epsilon", 0.0)), 0.0
        if "SVR" in name:
            scale = min(1.0, np.sqrt(np.cov(y, aweights=weights, bias=True)))
        elif name == "OneClassSVM":
            scale, total = min(1.0, abs(rho)), model.nu * weights.sum()
        norms = beta @ own, beta @ own
        if is_linear:
            combined = np.array([math.fsum(column) for column in (X[rows] - centre).T * beta])
            norms = w[index] @ w[index], combined @ combined

        size, errors = np.abs(beta).sum(), targets - own - biases[index]
        if (
            (beta > upper * (1 + 1e-9)).any()
            or (beta < lower * (1 + 1e-9)).any()
            or abs(beta.sum() - total) > 1e-9 * size
        ):
            yield f"machine {index} is infeasible"
        rising = (errors + np.where(beta < 0, epsilon, -epsilon))[beta < upper * (1 - 1e-12)].max(
            initial=-np.inf
        )
        falling = (errors + np.where(beta > 0, -epsilon, epsilon))[beta > lower * (1 - 1e-12)].min(
            initial=np.inf
        )
        violation, limit = max(0.0, rising - falling), model.tol * scale
        if part.status == "optimal" and violation > limit * 1.001 + rounding[index]:
            yield f"machine {index} is called optimal at a violation of {violation:.2g}"
        if part.status == "optimal" and max(rising, -falling) > 1.2 * limit + 100 * rounding[index]:
            yield f"machine {index} is optimal with a bias off by {max(rising, -falling):.2g}"
        if abs(part.kkt_violation - violation) > 1e-6 * violation + 1e-11 + 2 * rounding[index]:
            yield f"machine {index} states a violation of {part.kkt_violation:.6g} for {violation:.6g}"

        # The true dual of β and the true primal of the model have the optimum between them.
        loss = np.where(errors > 0, upper, -lower) @ np.maximum(np.abs(errors) - epsilon, 0.0)
        primal, dual = (
            norms[0] / 2 + loss + total * biases[index],
            beta @ (targets - targets.mean() * (not total)) - norms[1] / 2,
        )
        if name == "NuSVR":
            primal += epsilon * model.nu * bounds.sum()
        else:
            dual -= epsilon * size
        if "SVC" in name and (smallest := (1 - targets * errors)[bounds > 0].min()) > 0:
            primal = min(primal, norms[0] / (2 * smallest**2))
        if "Nu" in name and size > model.nu * (
            bounds.sum() if name == "NuSVR" else weights[rows].sum() / rho
        ) * (1 + 1e-8):
            yield f"machine {index} exceeds its ν"
        room = 1e-10 * max(abs(primal), abs(dual)) + rounding[index] * bounds.sum()
        if is_linear:
            room += (8 * ROUNDOFF * np.abs(beta) @ np.abs(X[rows] - centre)) @ np.abs(combined)
        if part.dual > dual + room or part.primal < primal - room:
            yield f"machine {index} states {part.dual, part.primal}, which doesn't hold {dual, primal}"
        if (
            part.status == "optimal"
            and primal - dual > 2 * limit * bounds.sum() + 1e-2 * model.tol * abs(dual) + room
        ):
            yield f"machine {index} is called optimal with a gap of {primal - dual:.2g}"

    predicted = (model.predict if "SVR" in name else model.decision_function)(case.store(both)).reshape(
        len(both), -1
    )
    expected = sums + biases
    if (
        np.abs(predicted - expected)
        > 0.1 * model.tol * scale + 8 * np.maximum(by_row, rounding) + 1e-11 * np.abs(expected)
    ).any():
        yield f"its scores are off by {np.abs(predicted - expected).max():.2g}"
    if (
        name == "OneClassSVM"
        and model.fit_status_ == 0
        and weights @ (predicted[: len(y), 0] < 0) > model.nu * weights.sum() * (1 + 1e-9)
    ):
        yield "it flags more than the share ν"
    if getattr(model, "probability", False):
        yield from false_probabilities(case, weights)


def false_probabilities(case, weights):
    """They must be a distribution and, given rows enough, not be much worse than the classes' shares."""
    chances = case.model.predict_proba(case.store(case.X_new))
    if not (np.allclose(chances.sum(axis=1), 1) and chances.min() >= 0):
        yield "its probabilities are no distribution"
    shares = np.bincount(case.y, weights) / weights.sum()
    if len(case.y) >= 40 * len(shares):
        losses = -np.log(chances[np.arange(len(chances)), case.y_new].clip(min=1e-3))
        excess = losses + np.log(shares[case.y_new].clip(min=1e-3))
        if excess.mean() > 0.1 + 3 * excess.std() / np.sqrt(len(excess)):
            yield f"its log loss is {excess.mean():.2f} above that of the classes' shares"
