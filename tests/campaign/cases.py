"""A fit for each seed: a machine, a kernel, a storage, a size and an awkward kind of data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM

SIZES = {"exact": (5, 300), "small": (720, 1300), "decomposition": (1400, 2200), "subsampled": (4200, 5000)}
SCALINGS = (
    "standard",
    "raw",
    "outliers",
    "timestamp",
    "price",
    "near duplicates",
    "duplicates",
    "rare class",
    "noise",
)


@dataclass
class Case:
    description: str
    model: Any
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    store: Any  # turns rows into what the model takes
    X_new: np.ndarray
    y_new: np.ndarray


def rows_and_signal(random, count, width, scaling):
    X = random.normal(size=(count, width))
    if width > 20:
        X *= random.random(X.shape) < random.choice([0.05, 1])
    signal = X @ random.normal(size=width)
    signal = signal / (signal.std() or 1) + 0.5 * np.sin(2 * X[:, -1])
    signal += (
        random.choice([0.05, 0.5]) * random.normal(size=count)
        if scaling != "noise"
        else 30 * random.normal(size=count)
    )
    if scaling == "raw":
        X = (X + random.normal(size=width) * (width <= 20)) * 10 ** random.uniform(-2, 4, width)
    elif scaling == "outliers":
        X[random.integers(0, count, 3), random.integers(0, width, 3)] = 10 ** random.uniform(2, 6, 3)
    elif scaling in ("timestamp", "price"):
        low, spread = (1.6e9, 3e7) if scaling == "timestamp" else (0.0, 1e3)
        moments = random.random(count)
        X = np.c_[X, (low + spread * moments) * random.choice([1, 1e3])]
        signal += random.choice([0, 2]) * moments
    elif scaling in ("near duplicates", "duplicates"):
        copies, sources = random.integers(0, count, (2, count // 4))
        X[copies] = X[sources] * (1 + 1e-9 * (scaling == "near duplicates"))
        signal[copies] = signal[sources] * random.choice([1, -1])
    return X, signal


def case_for(seed):
    random = np.random.default_rng(seed)
    machine = random.choice([SVC, SVR, NuSVC, NuSVR, OneClassSVM], p=[0.4, 0.25, 0.13, 0.12, 0.1])
    kernel = str(
        random.choice(["rbf", "linear", "laplacian", "poly", "precomputed"], p=[0.35, 0.35, 0.12, 0.1, 0.08])
    )
    size, scaling = random.choice(list(SIZES), p=[0.4, 0.3, 0.25, 0.05]), random.choice(SCALINGS)
    count, width = random.integers(*SIZES[size]), random.choice([1, 3, 10, 40, 150])
    width *= 6 if width == 150 and count < 900 else 1
    if kernel == "precomputed" or (kernel == "poly" and scaling in ("timestamp", "price", "raw", "outliers")):
        count = min(count, 1300)
    X, y = rows_and_signal(random, count + 300, width, scaling)

    settings = {
        "kernel": kernel,
        "n_jobs": int(random.choice([1, 2, 7])),
        "tol": random.choice([1e-3, 1e-3, 1e-5]),
    }
    settings["cache_size"] = 1 if size == "decomposition" else 200
    if machine in (SVC, SVR, NuSVR):
        settings["C"] = 10 ** random.uniform(-2, 1.5)
        settings["C"] *= 1000 if seed % 8 == 0 and kernel in ("rbf", "laplacian") and width <= 10 else 1
    if machine in (NuSVC, NuSVR, OneClassSVM):
        settings["nu"] = random.uniform(0.05, 0.7)
    if kernel in ("rbf", "laplacian"):
        settings["gamma"] = str(random.choice(["scale", "scale", "auto"]))
    if kernel == "poly":
        settings |= {"degree": int(random.integers(2, 4)), "coef0": 1.0}
    if machine is NuSVC:  # a collapsed margin takes minutes to be found out
        settings["max_iter"] = 30_000
    if random.random() < 0.08:
        settings["max_iter"] = int(10 ** random.uniform(0, 3))
    if machine in (SVC, NuSVC):
        classes = min(random.choice([2, 2, 2, 3, 6, 25]), count // 2)
        shares = np.linspace(0, 1, classes + 1)[1:-1] ** (
            0.03 if scaling == "rare class" and machine is SVC else 1
        )
        y = np.digitize(y, np.quantile(y[:count], shares))
        y[: 2 * classes] = np.arange(2 * classes) % classes
        settings |= {"multi_class": "ovr" if classes <= 6 and random.random() < 0.2 else "ovo"}
        settings |= {
            "probability": random.random() < 0.3,
            "class_weight": "balanced" if random.random() < 0.15 else None,
        }
        if settings["multi_class"] == "ovo":
            settings["decision_function_shape"] = "ovo"
    weights = random.integers(0, 4, count) * random.choice([1, 0.3]) if random.random() < 0.2 else None
    if weights is not None:
        weights[:50] = np.maximum(weights[:50], 1)

    is_sparse = kernel != "precomputed" and random.random() < 0.3
    description = (
        f"{machine.__name__}({settings}), {count} × {width}, {scaling}, {'sparse' if is_sparse else 'dense'}"
    )
    store = sparse.csr_array if is_sparse else np.asarray
    if kernel == "precomputed":
        ranks = X.argsort(axis=0).argsort(axis=0) / len(X)
        X = (1 + ranks @ ranks[:count].T / X.shape[1]) ** 2
    return Case(description, machine(**settings), X[:count], y[:count], weights, store, X[count:], y[count:])
