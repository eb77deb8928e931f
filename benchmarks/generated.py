"""Generated data, for the shapes that the public sets lack."""

from functools import partial

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.preprocessing import scale

TEST_ROWS = 1000  # after the training rows
Labelled = tuple[np.ndarray, np.ndarray]


def embeddings(rows: int, classes: int, noise: float) -> Labelled:
    """Rows of length 1 and 768 features, most of whose spread lies in 64 directions."""
    random = np.random.default_rng(0)
    y = random.permutation(rows + TEST_ROWS) % classes
    hidden = random.normal(size=(classes, 64))[y] + noise * random.normal(size=(len(y), 64))
    X = hidden @ (random.normal(size=(64, 768)) / np.sqrt(np.arange(1, 65))[:, None])
    X += 0.3 * random.normal(size=X.shape)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y.astype(float)


def normal(rows: int, features: int) -> Labelled:
    X = np.random.default_rng(0).normal(size=(rows + TEST_ROWS, features))
    return X, (X[:, :50].sum(axis=1) > 0).astype(float)


def many_classes(classes: int, rows_each: int, features: int) -> Labelled:
    random = np.random.default_rng(0)
    y = np.arange(classes * rows_each + TEST_ROWS) % classes
    return random.normal(size=(classes, features))[y] + random.normal(size=(len(y), features)), y.astype(
        float
    )


def spectra(rows: int, features: int) -> Labelled:
    """Mixtures of 30 peaks on a sloping baseline. The class depends on the ratios of a few."""
    random, places = np.random.default_rng(0), np.linspace(0, 1, features)
    heights = random.lognormal(0, 0.5, (rows + TEST_ROWS, 30))
    peaks = np.exp(-(((places - random.random((30, 1))) / random.uniform(0.005, 0.04, (30, 1))) ** 2))
    X = heights @ peaks + random.normal(0, 0.3, (len(heights), 1)) * places
    y = heights[:, 0] * heights[:, 1] > heights[:, 2] * random.lognormal(0, 0.2, len(heights))
    return X + random.normal(0, 0.1, X.shape), y.astype(float)


def friedman(rows: int) -> Labelled:
    X, y = make_friedman1(rows + TEST_ROWS, noise=1.0, random_state=0)
    return scale(X), scale(y)


SETS = {
    "spectra": partial(spectra, 5000, 1500),
    "friedman": partial(friedman, 15_000),
    "embeddings": partial(embeddings, 20_000, 2, 6),
    "embeddings-50": partial(embeddings, 10_000, 50, 2),
    "normal-3000x4096": partial(normal, 3000, 4096),
    "normal-1000x20000": partial(normal, 1000, 20_000),
    "normal-150x50000": partial(normal, 150, 50_000),
    "300-classes": partial(many_classes, 300, 10, 32),
    "100-classes": partial(many_classes, 100, 20, 128),
}
