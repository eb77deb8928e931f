"""A matrix whose rows lie on the workers, and the passes over it that come before a fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from distributed import Future

from widemargin.cluster.crew import Crew
from widemargin.cluster.loading import checked_chunks, released
from widemargin.cluster.shard import Shard, stacked
from widemargin.kernels.digests import row_digests
from widemargin.kernels.layout import Matrix
from widemargin.kernels.summaries import first_twins, variance
from widemargin.machines.dealing import projections
from widemargin.solvers.problem import Floats, Indices


class RemoteRows:
    """Indexing fetches some rows to the driver."""

    def __init__(self, crew: Crew) -> None:
        self.crew, self._whole = crew, list[Future]()
        widths, sizes = zip(*crew.persevere(lambda: crew.ask(_measure)), strict=True)
        self.shape, self.nbytes = (len(crew.owners), widths[0]), sum(sizes)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Indices) -> Matrix:
        def fetch() -> Matrix:
            places, own_rows = self.crew.share(rows, rows)
            return stacked(self.crew.ask(_take, own_rows))[np.concatenate(places).argsort()]

        return self.crew.persevere(fetch)

    def whole(self) -> Future:
        """All the rows as one matrix, for tasks on the workers."""
        if not self._whole:
            with released() as chunks:
                chunks += checked_chunks(self.crew.client, self.crew.X, self.crew.check)
                self._whole.append(self.crew.client.submit(_joined, chunks))
        return self._whole[0]

    def release(self) -> None:
        self.crew.dismiss(*self._whole)

    def by_row(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """function(shard, *arguments) gives a value for each of a shard's rows. Return those of all rows."""
        crew = self.crew
        return crew.persevere(
            lambda: crew.merged(crew.split(np.arange(len(self))), crew.ask(function, *arguments))
        )


def _measure(shard: Shard) -> tuple[int, int]:
    X = shard.X
    return X.shape[1], X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes


def _joined(chunks: list[Matrix | None]) -> Matrix:
    return stacked([chunk for chunk in chunks if chunk is not None])


def _take(shard: Shard, rows: Indices) -> Matrix:
    return shard.X[shard.places(rows)]


@row_digests.register
def _digests(X: RemoteRows) -> Floats:
    return X.crew.digests


@first_twins.register(RemoteRows)
def _first_twins(X: RemoteRows, rows: Indices, tags: Any) -> Indices:
    return first_twins(X.crew.digests, rows, tags)


@projections.register(RemoteRows)
def _projections(X: RemoteRows, seed: int = 0) -> Floats:
    return X.by_row(_own_projections, seed)


def _own_projections(shard: Shard, seed: int) -> Floats:
    return projections(shard.X, seed)


@variance.register(RemoteRows)
def _variance(X: RemoteRows, rows: Indices, weights: Floats) -> float:
    def gather() -> list[tuple[float, float, float]]:
        return X.crew.ask(_moments, *X.crew.share(rows, rows, weights)[1:])

    totals, means, variances = np.array([part for part in X.crew.persevere(gather) if part[0]]).T
    shares, distances = totals / totals.sum(), means - means[0]
    with np.errstate(over="ignore", invalid="ignore"):
        return float(shares @ (variances + (distances - shares @ distances) ** 2))


def _moments(shard: Shard, rows: Indices, weights: Floats) -> tuple[float, float, float]:
    if not len(rows):
        return 0.0, 0.0, 0.0
    places, total = shard.places(rows), weights.sum()
    spread = variance(shard.X, places, weights)
    mean = weights @ shard.X.mean(axis=1)[places] / total if spread else shard.X[places[0], 0]
    return total, mean, spread
