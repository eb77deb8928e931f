"""Reading stored runs, and writing them as Markdown."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.bench import OURS, Record

ABSENT = "–"


@dataclass(frozen=True)
class Speedup:
    """How many times faster we are. It is a lower bound when a peer was stopped before any finished."""

    ratio: float
    lower_bound: bool = False

    def __str__(self) -> str:
        return f"{'> ' * self.lower_bound}{self.ratio:.{1 if self.ratio >= 2 else 2}f}x"


def fastest_peer(runs: dict[str, Record]) -> str | None:
    """The peer with the least time, or with the least cap if all were stopped."""
    for key in ("seconds", "stopped_at"):
        if times := {name: run[key] for name, run in runs.items() if name != OURS and key in run}:
            return min(times, key=times.__getitem__)
    return None


def speedup(runs: dict[str, Record]) -> Speedup | None:
    peer = fastest_peer(runs)
    if peer is None or "seconds" not in runs.get(OURS, {}):
        return None
    run = runs[peer]
    return Speedup((run.get("seconds") or run["stopped_at"]) / runs[OURS]["seconds"], "seconds" not in run)


def summary(speedups: dict[str, Speedup | None]) -> str:
    """The geometric mean and the weakest case, as a sentence. Cases with no ratio are named.

    A case's name starts with its data set's, up to a comma, and each data set counts once.
    """
    known = {name: value for name, value in speedups.items() if value}
    if not known:
        return "No case has both our time and a peer's."
    by_set = defaultdict(list)
    for name, value in known.items():
        by_set[name.split(", ")[0]].append(value.ratio)
    ratios = [geometric_mean(own) for own in by_set.values()]
    mean = Speedup(geometric_mean(ratios), any(value.lower_bound for value in known.values()))
    weakest = min(known, key=lambda name: known[name].ratio)
    text = f"Geometric mean of {len(by_set)} data sets: **{mean}**. "
    text += f"The weakest is {weakest}, at {known[weakest]}."
    unknown = [name for name in speedups if name not in known]
    return text + (f" Without a ratio: {'; '.join(unknown)}." if unknown else "")


def number(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def time_of(run: Record | None, unit: float = 1.0) -> str:
    if not run:
        return ABSENT
    if "seconds" in run:
        return number(run["seconds"] / unit)
    if "stopped_at" in run:
        return f"> {number(run['stopped_at'] / unit)}"
    return "missing" if "missing" in run else "failed"


def field(run: Record | None, name: str, style: str) -> str:
    return format(run[name], style) if run and name in run else ABSENT


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join(
        "| " + " | ".join(ABSENT if c is None else str(c) for c in line) + " |" for line in lines
    )
