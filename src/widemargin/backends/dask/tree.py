"""The tree along which a request goes out and its answers come back, so that no process talks to many."""

from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import Any

DRIVER_BRANCHES = 2  # whatever the number of workers
WORKER_BRANCHES = 3  # a level of the tree costs about as much as writing to two more children

Combine = Callable[[list[Any]], Any]  # makes one answer of several, and may be given its own results


def branches(first: int, stop: int, most: int = WORKER_BRANCHES) -> list[range]:
    """Cut some workers into even runs. The first of each run passes requests on to the rest of it."""
    count = min(most, stop - first)
    edges = [first + (stop - first) * branch // count for branch in range(count)]
    return [range(*ends) for ends in pairwise([*edges, stop])]


def families(runs: list[range]) -> Iterator[tuple[int, list[int]]]:
    """Each worker of these runs that has children, and those children."""
    for run in runs:
        if below := branches(run.start + 1, run.stop):
            yield run.start, [branch.start for branch in below]
            yield from families(below)


def chained(lists: list[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(lists))


def summed(answers: list[Any]) -> Any:
    """Of numbers or arrays, or of tuples of them, place by place."""
    return tuple(map(sum, zip(*answers, strict=True))) if isinstance(answers[0], tuple) else sum(answers)
