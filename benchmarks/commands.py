"""The wm-svm commands against LIBSVM's, as whole processes: starting, reading and writing included."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import dump_svmlight_file

from benchmarks import data, figures
from benchmarks.bench import OURS, Bench, Cases, Results
from benchmarks.racing import Job, race

TITLE = "Whole commands against LIBSVM's"

PEER = "LIBSVM"
FLAGS = {"a9a": "-c 1", "ijcnn1": "-c 32 -g 2"}  # LIBSVM's defaults; its authors' values for ijcnn1


def _job(side: str, command: str, arguments: str, folder: Path) -> Job:
    program = (
        [sys.executable, "-m", f"widemargin.cli.libsvm.{command}"] if side == OURS else [f"svm-{command}"]
    )
    words = [word.format(folder=folder, side=side) for word in arguments.split()]
    run = partial(subprocess.run, program + words, check=True, stdout=subprocess.DEVNULL)
    if side == OURS:
        run()  # fills the cache of compiled code
    return Job(run)


def measure(bench: Bench) -> None:
    for name, flags in FLAGS.items():
        if not bench.wants(name) or not (bench.folder / f"{name}.npz").exists():
            continue
        sides = [OURS, PEER] if shutil.which("svm-train") else [OURS]
        X, y, split = data._archive(bench.folder / f"{name}.npz")
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            dump_svmlight_file(X[:split], y[:split], str(folder / "train"), zero_based=False)
            dump_svmlight_file(X[split:], y[split:], str(folder / "test"), zero_based=False)
            for command, arguments in [
                ("train", flags + " {folder}/train {folder}/{side}.model"),
                ("predict", "{folder}/test {folder}/{side}.model {folder}/{side}.out"),
            ]:
                runs, _ = race(
                    bench, {side: partial(_job, side, command, arguments, folder) for side in sides}
                )
                for side, run in runs.items():
                    if command == "predict" and "seconds" in run:
                        run["score"] = np.mean(np.loadtxt(folder / f"{side}.out") == y[split:])
                bench.record(f"{name}, {command}" + f" `{flags}`" * (command == "train"), {"runs": runs})
                sides = [side for side in sides if "seconds" in runs.get(side, {})]  # those that have a model


def render(cases: Cases, results: Results) -> str:
    rows = []
    for name, case in cases.items():
        peer, ours = case["runs"].get(PEER), case["runs"].get(OURS)
        scores = " / ".join(figures.field(run, "score", ".4f") for run in (ours, peer))
        rows.append(
            [name, figures.time_of(peer), figures.time_of(ours), figures.speedup(case["runs"]), scores]
        )
    return figures.table(["seconds", PEER, OURS, "ratio", "test accuracy, ours / LIBSVM's"], rows)
