"""A `Subproblem` whose β and gradient are on a device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.backends.array.stack import Members, Selection, Stack, Update, Variables
from widemargin.backends.cpu.subproblem import CpuSubproblem, scattered
from widemargin.dual.problem import Floats, Indices, is_free
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.device import DeviceArray
from widemargin.solvers.backend import WorkingSet

# Has one of the stack's methods answer a request. The number is the step's place in a round.
Ask = Callable[[int, Callable[[Any], list[Any]], Any], Any]


class ArraySubproblem:
    """Problem `number` of a stack. If the stack has others, it can `ask` together with them.

    The device finds the candidates for a working set, and the host selects among those by the usual rule.
    """

    def __init__(self, stack: Stack, number: int = 0, ask: Ask | None = None) -> None:
        self.stack, self.number, self.device, self._ask = stack, number, stack.device, ask
        self.problem, self.resources = stack.problems[number], stack.resources[number]
        self.tiles: Tiles = stack.tiles
        self.size, self.ends = len(self.problem.rows), np.zeros((2, 2))
        # If this is a part of another: that one, and these variables' places in it and in the whole problem.
        self.outer: ArraySubproblem | None = None
        self.places = self.variables = np.arange(self.size)
        self.members = self._candidates = self.places[:0]
        self._among_candidates: CpuSubproblem
        self._counts: Indices | None = None  # of the support vectors and the free variables

    def ask(self, step: int, method: Callable[[Any], list[Any]], request: Any) -> Any:
        if self._ask is not None:
            return self._ask(step, method, request)
        with self.device.active():
            return method([request])[0]

    def _own(self, values: DeviceArray) -> DeviceArray:
        return values[self.number, : self.size]

    @property
    def is_cached(self) -> bool:
        return self.stack.cache is not None and not self.stack.cache.is_full

    def _is_free(self) -> DeviceArray:
        beta, _, lower, upper = map(self._own, self.stack.variables)
        return is_free(beta, lower, upper)

    def _counted(self) -> Indices:
        """`update` keeps them current, which spares each round a wait for the device."""
        if self._counts is None:
            with self.device.active():
                xp, is_support = self.device.xp, self._own(self.stack.variables.beta) != 0
                masks = xp.astype(xp.stack([is_support, self._is_free()]), xp.int64)
                self._counts = self.device.download(xp.sum(masks, axis=1)).copy()
        return self._counts

    def count_support(self) -> int:
        return int(self._counted()[0])

    def count_free(self) -> int:
        return int(self._counted()[1])

    def select_working_set(self, most: int, fresh: int, all_free: bool) -> float:
        if all_free:
            with self.device.active():
                self.members = self.device.download(self.device.xp.nonzero(self._is_free())[0])[:most]
        kinds = 2 if self.problem.split == self.size else 4
        found = self.ask(1, self.stack.candidates, Selection(self.number, self.members, 1 + fresh // kinds))
        places, firsts = np.unique(found[0].astype(np.int64), return_index=True)
        places, firsts = places[places < self.size], firsts[places < self.size]
        among = CpuSubproblem(
            self.tiles, self.problem.restricted(places), found[1, firsts], found[2, firsts], self.resources
        )
        among.set_members(places.searchsorted(self.members))
        violation = among.select_working_set(most, fresh, False)
        self._candidates, self._among_candidates = places, among
        self.members, self.ends = places[among.members], among.ends
        return violation

    def working_set(self) -> WorkingSet:
        among = self._among_candidates
        members = np.sort(among.members)  # so that kernel rows are read from memory in order
        kernel = self.ask(2, self.stack.kernels, Members(self.number, self._candidates[members]))
        return WorkingSet(among.problem, among.beta, among.gradient, members, kernel)

    def update(self, working_set: WorkingSet, values: Floats) -> float:
        among, changes = self._among_candidates, values - working_set.beta[working_set.members]
        before = among.count_support(), among.count_free()
        among.beta[working_set.members] = values
        if self._counts is not None:
            self._counts += np.subtract((among.count_support(), among.count_free()), before)
        moved = np.flatnonzero(changes)
        places = self._candidates[working_set.members[moved]]
        self.ask(0, self.stack.update, Update(self.number, places, values[moved], changes[moved]))
        return float(changes @ changes)

    def shrink(self, reach: float, most: float) -> "ArraySubproblem | None":
        """By the rule of `find_near`."""
        cuts = []
        for top, bottom in self.ends[: 1 if self.problem.split == self.size else 2].tolist():
            inset = max(0.0, top - bottom) * (0.5 - reach)
            cuts += [min(top, bottom) + inset, inset - max(top, bottom)]
        device, xp = self.device, self.device.xp
        with device.active():
            finite_cuts = device.upload(np.maximum(cuts, np.finfo(float).min)[:, None])
            is_near = xp.any(self.stack.scores()[self.number, :, : self.size] >= finite_cuts, axis=0)
            near = xp.nonzero(is_near)[0]
            return self._part(device.download(near)) if 0 < near.shape[0] <= most * self.size else None

    def subsample(self, share: float) -> "ArraySubproblem":
        with self.device.active():
            return self._part(scattered(self.size, share))

    def _part(self, places: Indices) -> "ArraySubproblem":
        stack, device = self.stack, self.device
        chosen, held = device.upload(places), 0 if stack.cache is None else stack.cache.nbytes
        variables = Variables(
            *(device.take(self._own(values), chosen)[None, :] for values in stack.variables)
        )
        resources = self.resources._replace(cache_bytes=self.resources.cache_bytes - held)
        inner = ArraySubproblem(Stack(stack.tiles, [self.problem.restricted(places)], variables, [resources]))
        inner.outer, inner.places, inner.variables = self, places, self.variables[places]
        positions = places.searchsorted(self.members).clip(max=len(places) - 1)
        inner.members = positions[places[positions] == self.members]
        return inner

    def unshrink(self, inner: "ArraySubproblem") -> None:
        """Only a lone problem is ever shrunk, since those of a larger stack are cached."""
        device, places = self.device, inner.places
        for name in "cache", "_left":
            vars(inner.stack).pop(name, None)
        with device.active():
            beta, gradient = map(self._own, self.stack.variables[:2])
            inner_beta, inner_gradient = map(inner._own, inner.stack.variables[:2])
            chosen = device.upload(places)
            differences = inner_beta - device.take(beta, chosen)
            moved = device.xp.nonzero(differences)[0]
            changes, others = device.download(device.take(differences, moved)), np.ones(self.size, bool)
            others[places] = False
            device.put(beta, chosen, inner_beta)
            update = Update(self.number, places[device.download(moved)], changes[:0], changes)
            self.stack.subtract([update], others.nonzero()[0])
            device.put(gradient, chosen, inner_gradient)
        self.members, self._counts = places[inner.members], None

    def write_beta(self, out: Floats) -> None:
        if self.outer is not None:
            self.outer.write_beta(out)
        with self.device.active():
            out[self.variables] = self.device.download(self._own(self.stack.variables.beta))

    def read_gradient(self) -> Floats:
        with self.device.active():
            return self.device.download(self._own(self.stack.variables.gradient))

    def replace_gradient(self, gradient: Floats) -> None:
        with self.device.active():
            self.stack.variables.gradient[self.number, : self.size] = self.device.upload(gradient)
