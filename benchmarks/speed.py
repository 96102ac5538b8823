"""Time fitting and prediction beside the peers, interleaved, and print ratios beside test loss.

A ratio is the fastest peer's time over sapwood's: of all peers, and of those whose loss is at most 1% over that of
LightGBM or scikit-learn. Each time is the best of the repeats; a peer that is over three times slower than the
fastest peer to fit is not repeated. A fit starts after a pause, with the processor's caches cold. For a short one,
``--detail`` also gives the best of several in a row.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from contestants import FAMILIES
from scoring import mean_loss
from threadpoolctl import threadpool_limits
from workloads import ODD_SHAPES, WORKLOADS, Workload


def timed(function, *args, repeats=1):
    best = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*args)
        best = min(best, time.perf_counter() - start)
    return best, result


def race(w, family, contestants, threads, repeats):
    """Return each contestant's times and loss."""
    results = {contestant: dict.fromkeys(("fit", "again", "batch", "row"), np.inf) for contestant in contestants}
    for repeat in range(repeats):
        fastest = min((results[peer]["fit"] for peer in contestants[1:]), default=np.inf)
        for contestant, result in results.items():
            if repeat and contestant is not contestants[0] and result["fit"] > 3 * fastest:  # ours may have compiled
                continue
            time.sleep(0.05)  # lets the last library's threads stop spinning
            fit, predict = timed(contestant, w, threads)
            batch, predicted = timed(predict, w.X_test, repeats=2)
            row, _ = timed(predict, w.X_test[:1], repeats=30)
            again = timed(contestant, w, threads, repeats=20)[0] if family == "tree" and fit < 0.1 else np.inf
            seconds = {"fit": fit, "again": again, "batch": batch, "row": row}
            result.update({key: min(result[key], value) for key, value in seconds.items()})
            result["loss"] = mean_loss(w.y_test, predicted, w.classes, family)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="?", help="folder of Parquet tables with their index.json")
    parser.add_argument("--families", nargs="+", default=list(FAMILIES))
    parser.add_argument("--workloads", nargs="+", default=[w.name for w in WORKLOADS])
    parser.add_argument("--skip", nargs="+", default=[], help="peers to leave out")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--detail", action="store_true", help="print every library's figures")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for family in args.families:
        contestants = [c for c in FAMILIES[family] if not any(name in c.__name__ for name in args.skip)]
        race(
            Workload("warm-up", 600, 13, 2, boost={"trees": 5}, forest_trees=5).load(None),
            family,
            contestants,
            args.threads,
            1,
        )
        print(f"\n| {family} | Fit, s | Fit | Fit, at equal loss | Batch | One row | Loss |\n|" + " --- |" * 7)
        ratios = []
        for w in WORKLOADS + ODD_SHAPES:
            if w.name not in args.workloads or not (w.rows or args.tables):
                continue
            with threadpool_limits(args.threads):
                results = race(w.load(args.tables), family, contestants, args.threads, args.repeats)
            ours, cells = results[contestants[0]], []
            for key in ("fit", "batch", "row"):
                peer = min(contestants[1:], key=lambda c: results[c][key], default=contestants[0])
                ratios.append(results[peer][key] / ours[key])
                cells.append(f"{ratios[-1]:.1f}× {peer.__name__.removesuffix('_' + family)}")
            reference = results[contestants[:2][-1]]
            equals = [c for c in contestants[1:] if results[c]["loss"] <= 1.01 * reference["loss"]] or contestants
            peer = min(equals, key=lambda c: results[c]["fit"])
            ratios += [results[peer]["fit"] / ours["fit"], reference["fit"] / ours["fit"]]
            cells.insert(1, f"{ratios[-2]:.1f}× {peer.__name__.removesuffix('_' + family)}")
            print(
                f"| {w.name} | {ours['fit']:.3f} | {' | '.join(cells)} | {ours['loss'] / reference['loss']:.3f} |",
                flush=True,
            )
            for contestant, r in results.items() if args.detail else ():
                times = f"{r['fit']:8.3f} s{r['batch'] * 1e3:9.2f} ms{r['row'] * 1e6:8.0f} µs"
                again = f"  {r['again'] * 1e3:.3f} ms in a row" if r["again"] < np.inf else ""
                print(f"    {contestant.__name__:20}{times}  {r['loss']:.5g}{again}")
        means = np.exp(np.log(ratios).reshape(-1, 5).mean(axis=0))
        print(f"| Geometric mean | | {means[0]:.1f}× | {means[3]:.1f}× | {means[1]:.1f}× | {means[2]:.1f}× | |")
        print(f"\nFit against {contestants[:2][-1].__name__} alone: {means[4]:.1f}×")


if __name__ == "__main__":
    main()
