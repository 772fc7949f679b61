"""Run the suites, and print each case and then a summary table in Markdown."""

import argparse
import math
import os
import re
import statistics
import sys
from collections import defaultdict
from functools import partial

# Where these are set, OpenBLAS runs slower kernels than a user's would.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

from scipy import sparse  # noqa: E402
from threadpoolctl import threadpool_info  # noqa: E402

import pqsvm  # noqa: E402
from benchmarks.data import Sample, load  # noqa: E402
from benchmarks.studies import STUDIES  # noqa: E402
from benchmarks.suites import SUITES  # noqa: E402
from benchmarks.timing import measure  # noqa: E402

# The runs behind docs/benchmarks.md. The caps keep the whole under two hours on two cores.
PUBLISHED = (
    "text --cap 60 --enough 10",
    "wide --cap 60 --enough 60",
    "linear linear_svc --cap 8 --enough 60",
    "selection --cap 50 --enough 130",
    "kernel --cap 20 --enough 15",
    "norms --quick --cap 5 --enough 150",
    "predict probability --quick",
    "codes --cap 30 --enough 25",
    "landmarks --cap 150",
    "survey --cap 6 --enough 10",
    " ".join(STUDIES),
)


def warm_up(folder):
    """Load our compiled code once, before the children fork: compiling is reported apart."""
    X, y, *_ = load(folder, Sample("smooth", 3500))
    for model in (pqsvm.SVC(), pqsvm.SVC(kernel="linear")):
        model.fit(X, y + (X[:, 0] > 3)).predict(X.astype("float32"))
        model.set_params(probability=True).fit(sparse.csr_array(X[:99]), y[:99])


def run_case(ours, peers, cap, enough):
    mine = measure(ours, 10 * cap, trace=True)
    if mine is None:
        raise RuntimeError("pqsvm failed")
    # A peer is never stopped so soon that it could seem the faster one.
    cap = max(min(cap, enough * mine["seconds"]), 0.5, 3 * mine["seconds"])
    fastest = {"name": "-", "seconds": cap, "capped": True}
    for peer in peers:
        # A later peer matters only if it beats the best so far.
        figures = measure(peer, min(cap, max(0.5, fastest["seconds"])))
        if (
            figures
            and "claims_optimum" in figures
            and figures["objective"] > 1.01 * mine["objective"]
        ):
            continue
        if figures and (figures["seconds"] < fastest["seconds"] or fastest["name"] == "-"):
            fastest = figures | {"name": peer.name}
    return mine, fastest


def describe(case, mine, peer):
    mark = "<" if mine.get("capped") else ">" if peer.get("capped") else " "
    peak = mine.get("peak_mb", math.nan)
    line = f"{case:52} {mine['seconds'] * 1e3:9.2f} ms {peak:7.1f} MB | {peer['name']:9}"
    line += f" {peer['seconds'] * 1e3:9.2f} ms | {mark}{peer['seconds'] / mine['seconds']:7.1f}x"
    if "objective" in peer and "objective" in mine:
        line += f" | peer's objective {peer['objective'] / mine['objective'] - 1:+.1e}"
    for name in ("accuracy", "log_loss"):
        if name in mine:
            line += f" | {name} {mine[name]:.3f}" + (f" / {peer[name]:.3f}" if name in peer else "")
    return line


def run(options, tables):
    for name in options.suites:
        if name in STUDIES:
            STUDIES[name](partial(load, options.folder))
            continue
        for table, case, ours, peers in SUITES[name](partial(load, options.folder), options.quick):
            if re.search(options.only, f"{table}: {case}"):
                mine, peer = run_case(ours, peers, options.cap, options.enough)
                tables[table].append((peer["seconds"] / mine["seconds"], case, "capped" in peer))
                print(describe(f"{table[:12]}: {case}", mine, peer), flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("folder", help="holds the data sets that docs/benchmarks.md lists")
    parser.add_argument(
        "suites",
        nargs="*",
        help=f"any of {', '.join(SUITES | STUDIES)}; all by default, as published",
    )
    parser.add_argument("--quick", action="store_true", help="only the smaller cases")
    parser.add_argument("--only", default="", help="a regular expression that cases must match")
    parser.add_argument("--cap", type=float, default=60, help="seconds that a peer may run")
    parser.add_argument("--enough", type=float, default=1e9, help="stop a peer at this ratio")
    options = parser.parse_args()
    for library in threadpool_info():
        print(*(library.get(key) for key in ("internal_api", "version", "architecture")))
    warm_up(options.folder)
    tables = defaultdict(list)
    if options.suites:
        run(options, tables)
    else:
        for line in PUBLISHED:
            own = parser.parse_args([options.folder, *line.split(), *sys.argv[2:]])
            if not (options.quick and own.suites[0] in STUDIES):
                run(own, tables)
    if not tables:
        return
    print(
        "\n| suite | cases | capped | geometric mean | worst | worst case |\n" + "| --- " * 6 + "|"
    )
    for table, rows in tables.items():
        mean, (worst, case, capped) = statistics.geometric_mean(row[0] for row in rows), min(rows)
        counts = f"{len(rows)} | {sum(row[2] for row in rows)}"
        print(f"| {table} | {counts} | {mean:.1f}× | {'≥' * capped}{worst:.1f}× | {case} |")


if __name__ == "__main__":
    main()
