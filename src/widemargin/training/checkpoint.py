"""A file that follows a fit's progress, so that a fit that was killed can go on from there."""

import hashlib
import threading
import time
import warnings
import zipfile
from pathlib import Path

import numpy as np

from widemargin.dual.feasibility import made_feasible, scaled_to_fit
from widemargin.dual.problem import Batch, Floats
from widemargin.runtime.atomic import PathLike, atomic_path, refuse_unwritable
from widemargin.training.job import Job

PAUSE = 1.0  # seconds between writes, at least
_SHARE_OF_TIME = 0.02  # that writing may take


class Checkpoint:
    """Holds the β that aren't 0, numbered through all of a fit's batches, and a digest of the data."""

    def __init__(self, path: PathLike, job: Job) -> None:
        refuse_unwritable(path)
        self.path, self.digest = Path(path), digest_of(job)
        self.variables, self.values = np.empty(0, np.int64), np.empty(0)
        self.begin = self.end = 0  # the variables of the batch in hand
        self.due, self.lock, self.has_warned = time.monotonic() + PAUSE, threading.Lock(), False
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

    def resume(self, batch: Batch) -> Floats | None:
        """Turn to the next batch. Returns the point at which it was left, if it was begun."""
        self.begin, self.end = self.end, self.end + len(batch.rows)
        own = slice(*self.variables.searchsorted([self.begin, self.end]))
        if own.start == own.stop:
            return None
        guess = np.zeros(len(batch.rows))
        guess[self.variables[own] - self.begin] = self.values[own]
        return made_feasible(
            batch, scaled_to_fit(batch, guess)
        )  # C may have changed, or a thread was in mid-step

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
        try:
            with atomic_path(self.path) as draft, draft.open("wb") as file:
                np.savez(file, digest=self.digest, variables=self.variables, values=self.values)
        except OSError as error:  # the fit is worth more than its checkpoint
            if not self.has_warned:
                cause = error.strerror or error
                message = f"The checkpoint {self.path} can't be written: {cause}. The fit goes on."
                warnings.warn(message, UserWarning, stacklevel=2)
            self.has_warned = True
        self.due = began + max(PAUSE, (time.monotonic() - began) / _SHARE_OF_TIME)


def digest_of(job: Job) -> str:
    """The same for the same rows, dense or sparse, on one machine or on many. Released files depend on it."""
    multi_class = getattr(job.formulation, "multi_class", "ovo")
    digest = hashlib.sha256(f"{job.formulation.name} {multi_class}".encode())
    digest.update(job.data.checksum(job.kernel.function is None))
    for vector in job.rows.owners, job.rows.targets, job.rows.row_weights:
        digest.update(np.ascontiguousarray(vector, np.float64).tobytes())
    return digest.hexdigest()
