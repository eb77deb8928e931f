"""`widemargin train` and `predict`: against DuckDB reading the same file, and against another release.

Set `EARLIER_RELEASE` to the `src` folder of that release to race it.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks import data, figures
from benchmarks.bench import OURS, Bench, Cases, Results
from benchmarks.racing import Job, timed

TITLE = "The table commands"

EARLIER, READER = "earlier release", "DuckDB"
TRAINED = ("cadata", "protein", "ijcnn1", "covtype50k")
LARGE = "two million generated rows"


def _write(path: Path, columns: dict[str, Any]) -> None:
    with duckdb.connect() as database:
        database.from_arrow(pa.table(columns)).write_csv(str(path))


def _generated(path: Path, count: int) -> None:
    """Ten columns of numbers, one of categories, and two classes that overlap."""
    random = np.random.default_rng(0)
    X, colour = random.normal(size=(10, count)).round(4), random.choice(["red", "green", "blue"], count)
    y = np.where(X[0] + X[1] * X[2] + (colour == "red") + random.normal(size=count) > 0, "yes", "no")
    _write(path, {f"x{place}": values for place, values in enumerate(X)} | {"colour": colour, "y": y})


def _train(side: str, path: Path, *flags: str) -> Any:
    source = {"PYTHONPATH": os.environ["EARLIER_RELEASE"]} if side == EARLIER else {}
    command = [sys.executable, "-m", "widemargin", "train", str(path), "-t", "y", "--json", *flags]
    return json.loads(
        subprocess.run(command, env=os.environ | source, check=True, capture_output=True).stdout
    )


def _training(side: str, path: Path) -> Job:
    _train(side, path.with_name("few.csv"))  # fills the cache of compiled code
    return Job(partial(_train, side, path), lambda summary: summary)


def _predicting(folder: Path) -> Job:
    from widemargin.cli.predict import predict

    predict(folder / "model.wm", folder / "few.csv", folder / "out.csv")
    return Job(partial(predict, folder / "model.wm", folder / "many.csv", folder / "out.csv"))


def _preparing(folder: Path) -> Job:
    from widemargin.tables.column_options import ColumnOptions
    from widemargin.tables.dataset import prepare
    from widemargin.tables.heading import ReadOptions
    from widemargin.tables.reading import joined, read_batches

    def run(name: str) -> None:
        prepare(joined(read_batches(folder / name, ReadOptions(), print)), ColumnOptions("y"), print)

    run("few.csv")
    return Job(partial(run, "many.csv"))


def _reading(folder: Path) -> Job:
    database = duckdb.connect()
    return Job(lambda: database.read_csv(str(folder / "many.csv")).to_arrow_table().num_rows)


def _record_training(bench: Bench, name: str, path: Path, sides: list[str]) -> None:
    runs = {}
    for side in sides:
        runs[side], summary = timed(partial(_training, side, path))
        if summary:
            runs[side]["score"] = summary["held_out"].get("accuracy") or summary["held_out"]["r2"]
    bench.record(name, {"runs": runs})


def measure(bench: Bench) -> None:
    sides = [EARLIER, OURS] if "EARLIER_RELEASE" in os.environ and not bench.ours_only else [OURS]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _generated(folder / "few.csv", 5000)
        for name in filter(bench.wants, TRAINED):
            if (bench.folder / f"{name}.npz").exists():
                X, y, _ = data._archive(bench.folder / f"{name}.npz")
                _write(
                    folder / "data.csv", {f"x{place}": values for place, values in enumerate(X.T)} | {"y": y}
                )
                _record_training(bench, name, folder / "data.csv", sides)
        if bench.wants(LARGE):
            _generated(folder / "data.csv", 2_000_000)
            _record_training(bench, LARGE, folder / "data.csv", [OURS])
        steps = {"`predict`, with a linear model": _predicting, "`train`, reading and preparing": _preparing}
        if wanted := [*filter(bench.wants, steps)]:
            _generated(folder / "many.csv", 1_000_000)
            _train(OURS, folder / "few.csv", "--kernel", "linear", "-o", str(folder / "model.wm"))
        for name in wanted:
            jobs = {READER: _reading, OURS: steps[name]}
            bench.record(name, {"runs": {side: timed(partial(job, folder))[0] for side, job in jobs.items()}})


def render(cases: Cases, results: Results) -> str:
    def row(name: str, peer: str) -> list[str]:
        ours, other = cases[name]["runs"].get(OURS), cases[name]["runs"].get(peer)
        speedup = figures.speedup(cases[name]["runs"])
        share = f"{1 / speedup.ratio:.2f}" if speedup else figures.ABSENT
        scores = " / ".join(figures.field(run, "score", ".4f") for run in (ours, other))
        return [name, figures.time_of(other), figures.time_of(ours), share, *[scores] * (peer == EARLIER)]

    read = [name for name, case in cases.items() if READER in case["runs"]]
    return "\n\n".join(
        [
            "A default `widemargin train` on each set as CSV, start-up included, and its held-out score.",
            figures.table(
                ["seconds", EARLIER, OURS, "ours / earlier", "accuracy or R², ours / earlier"],
                [row(name, EARLIER) for name in cases if name not in read],
            ),
            "A million generated rows of 12 columns as CSV, without start-up. DuckDB only reads them.",
            figures.table(["seconds", READER, OURS, "ours / DuckDB"], [row(name, READER) for name in read]),
        ]
    )
