"""Writing the stored results into docs/benchmarks.md."""

from pathlib import Path

from benchmarks import SUITES, figures, fits, suite
from benchmarks.bench import Results

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"
CHART = "images/benchmarks.png"
KERNEL_FITS = ("table", "further", "wide", "large", "classes")


def section(name: str, results: Results) -> str:
    return f"## {suite(name).TITLE}\n\n{suite(name).render(results[name], results)}"


def write(results: Results, docs: Path) -> None:
    parts = []
    if machine := results.get("machine", {}).get("this"):
        versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
        held = ", held to AVX2" if machine["is_held_to_avx2"] else ""
        parts.append(
            f"Processor: {machine['processor']}{held}, {machine['cores']} cores. Versions: {versions}."
        )
    cases = {name: case for key in KERNEL_FITS for name, case in results.get(key, {}).items()}
    speedups = fits.speedups({name: case for name, case in cases.items() if not name.endswith("linear")})
    if any(speedups.values()):
        parts.append(f"**The headline**: all kernel fits but the linear ones. {figures.summary(speedups)}")
        parts.append(f"![How many times faster each fit is than its fastest peer's]({CHART})")
        _chart({name: value for name, value in speedups.items() if value}, docs / CHART)
    parts += [section(name, results) for name in SUITES if name in results]
    page = docs / "benchmarks.md"
    before, rest = page.read_text(encoding="utf-8").split(BEGIN)
    page.write_text("\n\n".join([before + BEGIN, *parts, END + rest.split(END)[1]]), encoding="utf-8")


def _chart(speedups: dict[str, figures.Speedup], path: Path) -> None:
    from matplotlib.figure import Figure

    names = sorted(speedups, key=lambda name: speedups[name].ratio)
    ratios = [speedups[name].ratio for name in names]
    figure = Figure(figsize=(7, 1 + 0.22 * len(names)), layout="constrained")
    ax = figure.subplots()
    bars = ax.barh(names, [ratio - 1 for ratio in ratios], left=1, color="#0072b2")
    ax.bar_label(bars, [str(speedups[name]) for name in names], padding=3, fontsize=8)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="times faster than the fastest peer", ylim=(-0.7, len(names) - 0.3))
    ticks = [tick for tick in (0.3, 1, 3, 10, 30, 100, 300) if min(*ratios, 1) / 2 < tick < max(ratios) * 1.5]
    ax.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    ax.set_xlim(min(min(ratios) / 1.5, 1), max(*ratios, 1) * 1.5)
    ax.minorticks_off()
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
