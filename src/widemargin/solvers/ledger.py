"""What all the views of one problem share: its kernel, its means, and what it has spent."""

import math

import numpy as np

from widemargin.kernels.gram import Gram
from widemargin.kernels.tiles import Tiles
from widemargin.solvers.conditions import ROUNDOFF, ROUNDOFF_32
from widemargin.solvers.problem import Floats, Indices


class Ledger:
    def __init__(self, gram: Gram, rows: Indices, threads: int, cache_bytes: int) -> None:
        self.gram, self.threads, self.cache_bytes = gram, threads, cache_bytes
        self.precise = False  # whether kernel values are computed in float64
        self.evaluations = 0
        self.work = 0.0  # cycles
        self.drift = 0.0  # Σ‖change of β‖² since residuals were last recomputed
        self.travel = 0.0  # the same since the start
        diagonal = np.abs(gram.diagonal[rows])
        self.magnitude = math.sqrt(diagonal.max()) * math.sqrt(diagonal.mean())  # of kernel values

    @property
    def tiles(self) -> Tiles:
        return self.gram.exact if self.precise else self.gram.fast

    @property
    def is_rough(self) -> bool:
        return self.tiles.dtype == np.float32

    def charge(self, values: int, tiles: Tiles) -> None:
        self.evaluations += values
        self.work += values * tiles.cost

    def product(self, rows: Indices, sources: Indices, coefficients: Floats, tiles: Tiles) -> Floats:
        self.charge(len(rows) * len(sources), tiles)
        return tiles.product(rows, sources, coefficients, self.threads)

    def record_move(self, squared_distance: float) -> None:
        self.drift += squared_distance
        self.travel += squared_distance

    def noise(self, squared_distance: float) -> float:
        """The usual error of a residual after moves of this size. Roundings add like a random walk."""
        return 2 * (ROUNDOFF_32 if self.is_rough else ROUNDOFF) * self.magnitude * math.sqrt(squared_distance)
