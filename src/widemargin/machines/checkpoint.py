"""A file that follows a fit's progress, so that a fit that was killed can go on from there."""

import hashlib
import os
import threading
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.kernels.digests import row_digests
from widemargin.kernels.kernel import Kernel
from widemargin.machines.machine import Machine
from widemargin.machines.reductions import Posed
from widemargin.machines.sample import Sample
from widemargin.machines.starts import made_feasible
from widemargin.runtime.atomic import atomic_path
from widemargin.solvers.control import RECORDING_PAUSE
from widemargin.solvers.problem import Floats

_SHARE_OF_TIME = 0.02  # that writing may take


class Checkpoint:
    """Holds the β that aren't 0, numbered through all of a machine's batches, and a digest of the data."""

    def __init__(
        self, path: str | os.PathLike[str], machine: Machine, kernel: Kernel, X: Any, sample: Sample
    ) -> None:
        self.path, self.digest = Path(path), _digest(machine, kernel, X, sample)
        self.variables, self.values = np.empty(0, np.int64), np.empty(0)
        self.begin = self.end = 0  # the variables of the batch in hand
        self.due, self.lock = time.monotonic() + RECORDING_PAUSE, threading.Lock()
        if self.path.exists() and self.path.stat().st_size:
            self._read()

    def _read(self) -> None:
        try:
            with np.load(self.path, allow_pickle=False) as file:
                digest, self.variables, self.values = str(file["digest"]), file["variables"], file["values"]
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
            raise ValueError(f"{self.path} is not a checkpoint. Delete it, or name another file.") from None
        if digest != self.digest:
            raise ValueError(
                f"The checkpoint {self.path} belongs to other data, or to another kind of machine. "
                "Delete it, or name another file."
            )

    def resume(self, posed: Posed, start: Floats) -> Floats:
        """Turn to the next batch. Return the point at which it was left, or else `start`."""
        self.begin, self.end = self.end, self.end + len(start)
        own = slice(*self.variables.searchsorted([self.begin, self.end]))
        if own.start == own.stop:
            return start
        guess = np.zeros(len(start))
        guess[self.variables[own] - self.begin] = self.values[own]
        return made_feasible(posed, guess)  # C may have changed, or a thread was in mid-step

    def offer(self, beta: Floats) -> None:
        """Save the batch's point if it is time. Any thread may call this."""
        with self.lock:
            if time.monotonic() >= self.due:
                self.save(beta.copy())

    def save(self, beta: Floats) -> None:
        began, present = time.monotonic(), np.flatnonzero(beta)
        first, last = self.variables.searchsorted([self.begin, self.end])
        self.variables = np.concatenate([self.variables[:first], present + self.begin, self.variables[last:]])
        self.values = np.concatenate([self.values[:first], beta[present], self.values[last:]])
        with atomic_path(self.path) as draft, draft.open("wb") as file:
            np.savez(file, digest=self.digest, variables=self.variables, values=self.values)
        self.due = began + max(RECORDING_PAUSE, (time.monotonic() - began) / _SHARE_OF_TIME)


def _digest(machine: Machine, kernel: Kernel, X: Any, sample: Sample) -> str:
    """The same for the same rows, dense or sparse, on one machine or on many."""
    digest = hashlib.sha256(f"{machine.kind} {machine.multi_class}".encode())
    if kernel.function is None:
        digest.update(row_digests(X).tobytes())
    else:
        from joblib import hash as hash_of_items

        digest.update(hash_of_items(X).encode())
    for vector in sample.owners, sample.targets, sample.row_weights:
        digest.update(np.ascontiguousarray(vector, np.float64).tobytes())
    return digest.hexdigest()
