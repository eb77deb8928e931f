"""What `compress` loses and gains on the dense cases: `python -m benchmarks.compression DATA [CASE...]`."""

import sys
import time
from pathlib import Path

from benchmarks import data
from benchmarks.table import CASES
from widemargin import SVC, SVR, compress


def _prediction_seconds(model: SVC | SVR, rows: data.Data) -> float:
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        model.predict(rows.X_test)
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def main(folder: str, *wanted: str) -> None:
    for case in CASES:
        if wanted and case.dataset not in wanted:
            continue
        rows = data.load(Path(folder), case.dataset).dense()
        model = (SVR if case.dataset in data.REGRESSION else SVC)(**case.parameters).fit(rows.X, rows.y)
        score, whole = model.score(rows.X_test, rows.y_test), _prediction_seconds(model, rows)
        cells = [case.name, f"{len(model.support_):,}", f"{score:.4f}"]
        for share in 10, 5:
            began = time.perf_counter()
            small = compress(model, rows.X, n_vectors=len(model.support_) // share)
            seconds, loss = time.perf_counter() - began, score - small.score(rows.X_test, rows.y_test)
            cells += [f"{loss:.4f}", f"{whole / _prediction_seconds(small, rows):.1f}x", f"{seconds:.1f} s"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
