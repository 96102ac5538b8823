"""Time every feature beside the tool that a user would otherwise call: ``python benchmarks/sweep.py [PATTERN]``.

Each case runs on a small and a large table. A ratio is the peer's time over sapwood's, so below 1 sapwood is slower,
and the worst case is printed first. ``growth`` is sapwood's time for a row of the large table over that of the small.
"""

import argparse
import compileall
import gc
import math
import re
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

SIZES = 1_000, 100_000
ENOUGH_SECONDS, MOST_RUNS = 0.2, 20


def processor_time() -> float:
    """Count this process and those that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def fastest(run: Callable[[], object], least_runs: int, clock: Callable[[], float] = time.perf_counter) -> float:
    """Return the best time. A quick call is repeated more often than ``least_runs``."""
    seconds: list[float] = []
    gc.collect()  # or a full collection may land on the only run that counts
    while len(seconds) < least_runs or (sum(seconds[1:] or seconds) < ENOUGH_SECONDS and len(seconds) < MOST_RUNS):
        start = clock()
        run()
        seconds.append(clock() - start)
    return min(seconds)


def line(name: str, peer: str, times: list[tuple[float, float]]) -> str:
    cells = "".join(f"{ours * 1000:11,.1f}{theirs / ours:8.2f}".replace("nan", "   ") for ours, theirs in times)
    growth = times[1][0] / times[0][0] * SIZES[0] / SIZES[1]
    return f"{name:36}{cells}{growth:8.2f}  {peer}"


def worst_ratio(times: list[tuple[float, float]]) -> float:
    return min(math.inf if math.isnan(theirs) else theirs / ours for ours, theirs in times)


def main() -> None:
    from sweep_cases import CASES
    from sweep_inputs import Inputs

    import sapwood

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose names match")
    parser.add_argument("--processor", action="store_true", help="count processor time, for a busy machine")
    arguments = parser.parse_args()
    clock = processor_time if arguments.processor else time.perf_counter
    warnings.simplefilter("ignore")
    compileall.compile_dir(sapwood.__path__[0], quiet=1)  # as pip has done for the peers
    results = []
    with tempfile.TemporaryDirectory() as folder:
        tables = [Inputs(rows, Path(folder, str(rows))) for rows in SIZES]
        for name, ours, peer, theirs in (case for case in CASES if re.search(arguments.pattern, case[0])):
            # The first run may fit the model or write the file that a case needs, so there are at least two.
            times = [tuple(fastest(partial(f, t), 2, clock) if f else math.nan for f in (ours, theirs)) for t in tables]
            results.append((name, peer, times))
            print(line(*results[-1]), file=sys.stderr, flush=True)
    print("\n" + " " * 36 + "".join(f"{rows:14,} rows" for rows in SIZES))
    print("case".ljust(36) + "         ms   ratio" * len(SIZES) + "  growth  peer")
    for result in sorted(results, key=lambda result: worst_ratio(result[2])):
        print(line(*result))


if __name__ == "__main__":
    main()
