"""Run many seeds, print each false statement, and count the endings and the solvers."""

import sys
import time
from collections import Counter

from campaign.running import run

count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
tally, faults = Counter(), 0
for seed in range(first, first + count):
    began = time.perf_counter()
    outcome = run(seed)
    tally.update([outcome.status, *outcome.solvers])
    faults += bool(outcome.faults)
    if outcome.faults or time.perf_counter() - began > 10:
        print(
            f"seed {seed}, {time.perf_counter() - began:.0f} s, {outcome.status}: {outcome.description}",
            *outcome.faults[:3],
            sep="\n  ",
            flush=True,
        )
print(f"{count} fits, {faults} with a false statement. {dict(tally)}")
sys.exit(faults > 0)
