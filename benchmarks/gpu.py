"""A GPU against this machine's CPU, on generated data: `python -m benchmarks.gpu`.

With `--numpy`, the array back end runs on NumPy instead, on Fashion-MNIST, which shows its overhead.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import data, machine
from benchmarks.generated import Labelled
from widemargin import SVC
from widemargin.backends.array import devices
from widemargin.runtime.device import HOST

PREDICTED = 10_000  # rows
WARM_UP = 5000  # rows, which compile or load all the code that a fit needs


def images(rows: int) -> Labelled:
    """Ten overlapping classes of 784 features, most of whose spread lies in 32 directions."""
    random = np.random.default_rng(0)
    y = random.integers(10, size=rows)
    hidden = 0.6 * random.normal(size=(10, 32))[y] + random.normal(size=(rows, 32))
    X = hidden @ random.normal(size=(32, 784)) / 32**0.5 + 0.5 * random.normal(size=(rows, 784))
    return X.astype(np.float32), y


def long_table(rows: int) -> Labelled:
    """Two classes of 54 features, with enough noise that about a third of the rows are support vectors."""
    random = np.random.default_rng(0)
    hidden = random.normal(size=(rows, 6))
    y = hidden[:, 0] + np.sin(2 * hidden[:, 1]) + 0.55 * random.normal(size=rows) > 0
    X = hidden @ random.normal(size=(6, 54)) / 6**0.5 + 0.1 * random.normal(size=(rows, 54))
    return X.astype(np.float32), y


CASES = {"images": (images, 60_000, 10.0), "long table": (long_table, 500_000, 1.0)}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Results come to the host, so the device has finished when the call returns."""
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def compare(name: str, X: np.ndarray, y: np.ndarray, C: float, label: str, repeats: int) -> None:
    """X starts on the host, so its way to the device is timed too."""
    seconds = {}
    for device, shown in ("cuda", label), ("cpu", "cpu"):
        SVC(C=C, device=device).fit(X[:WARM_UP], y[:WARM_UP]).predict(X[:PREDICTED])
        runs = [timed(partial(SVC(C=C, device=device).fit, X, y)) for _ in range(repeats)]
        seconds[device], model = min(runs, key=lambda run: run[0])
        predicting, _ = timed(partial(model.predict, X[:PREDICTED]))
        print(
            f"{name}, {len(X):,} × {X.shape[1]}, {shown}: fit {seconds[device]:.2f} s, "
            f"{min(len(X), PREDICTED):,} predictions {predicting:.2f} s, "
            f"{len(model.support_) / len(X):.0%} support vectors; {model.certificate_}",
            flush=True,
        )
    print(f"{name}: {label} fits at {seconds['cpu'] / seconds['cuda']:.2f} times the CPU back end's speed")


def card(gpu: devices.Gpu) -> str:
    if isinstance(gpu, devices.TorchGpu):
        import torch

        return f"{torch.cuda.get_device_name(gpu.place)} through PyTorch {torch.__version__}"
    import cupy

    name = cupy.cuda.runtime.getDeviceProperties(gpu.place.id)["name"].decode()
    return f"{name} through CuPy {cupy.__version__}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only name the GPU, or fail if there is none")
    parser.add_argument("--numpy", action="store_true", help="time the array back end on NumPy")
    parser.add_argument("--share", type=float, default=1.0, help="of the rows to use")
    parser.add_argument("--repeats", type=int, default=1, help="of each fit, of which the fastest counts")
    arguments = parser.parse_args()
    print(f"Processor: {machine.processor()}, {machine.describe()['cores']} cores")
    if arguments.numpy:
        fashion = data.load(Path(), "fashion-mnist")
        rows = slice(int(arguments.share * len(fashion.y)))
        with patch.object(devices, "open_device", lambda name: HOST):
            compare("Fashion-MNIST", fashion.X[rows], fashion.y[rows], 10.0, "NumPy", arguments.repeats)
        return
    try:
        print(f"GPU: {card(devices.open_device('cuda'))}")
    except devices.NoDeviceError as error:
        raise SystemExit(str(error)) from None
    if arguments.check:
        return
    for name, (generate, rows, C) in CASES.items():
        compare(f"Generated {name}", *generate(int(arguments.share * rows)), C, "cuda", arguments.repeats)


if __name__ == "__main__":
    main()
