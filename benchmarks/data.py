"""Data sets, split and scaled in the same way for every solver."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import generated

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # where Debian's dataset-fashion-mnist puts it
REGRESSION = {"abalone", "cadata", "cpu_act", "kin8nm", "protein"}


@dataclass(frozen=True)
class Data:
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    def dense(self) -> "Data":
        if not sparse.issparse(self.X):
            return self
        return replace(self, X=self.X.toarray(), X_test=self.X_test.toarray())

    def scale_gamma(self) -> float:
        """What `gamma="scale"` means."""
        X = self.X
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
        return float(1 / (X.shape[1] * variance))


def load(folder: Path, name: str) -> Data:
    """Dense features and regression targets are standardised. Sparse and generated sets stay as they are."""
    if name in generated.SETS:
        X, y = generated.SETS[name]()
        split = len(y) - generated.TEST_ROWS
        return Data(X[:split], y[:split], X[split:], y[split:])
    X, y, split = _fashion_mnist() if name.startswith("fashion-mnist") else _archive(folder / f"{name}.npz")
    if not sparse.issparse(X):
        X = _standardised(X, split)
    if name in REGRESSION:
        y = _standardised(y, split)
    if name == "covtype50k":
        y = (y == 2).astype(np.float64)
    if name == "fashion-mnist-odd":
        y = y % 2
    return Data(X[:split], y[:split], X[split:], y[split:])


def _standardised(values: np.ndarray, split: int) -> np.ndarray:
    spread = values[:split].std(axis=0)
    return np.ascontiguousarray((values - values[:split].mean(axis=0)) / np.where(spread > 0, spread, 1))


def _archive(path: Path) -> tuple[Any, np.ndarray, int]:
    with np.load(path) as file:
        if "X" in file:
            X = file["X"].astype(np.float64)
        else:
            X = sparse.csr_matrix((file["data"], file["indices"], file["indptr"]), file["shape"], np.float64)
            X.sort_indices()
        return X, file["y"].astype(np.float64), int(file["n_train"])


def _fashion_mnist() -> tuple[np.ndarray, np.ndarray, int]:
    def read(kind: str, header: int) -> np.ndarray:
        parts = [(FASHION_MNIST / f"{part}-{kind}-ubyte.gz").read_bytes() for part in ("train", "t10k")]
        return np.frombuffer(b"".join(gzip.decompress(part)[header:] for part in parts), np.uint8).astype(
            float
        )

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8), 60_000
