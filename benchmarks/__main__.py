"""Run the suites, and print each case and then a summary table in Markdown."""

import argparse
import math
import os
import random
import re
import sys
from collections import defaultdict
from contextlib import suppress
from importlib import import_module

# Where these are set, OpenBLAS runs slower kernels than a user's would.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

from scipy import sparse  # noqa: E402
from threadpoolctl import threadpool_info  # noqa: E402

import pqsvm  # noqa: E402
from benchmarks import other_tasks, suites, survey  # noqa: E402
from benchmarks.data import Sample, Sets  # noqa: E402
from benchmarks.studies import STUDIES  # noqa: E402
from benchmarks.summary import Result, draw_chart, print_table  # noqa: E402
from benchmarks.timing import measure  # noqa: E402

SUITES = {suite.__name__: suite for suite in (*suites.SUITES, *other_tasks.SUITES, survey.survey)}
# The runs behind docs/benchmarks.md. The limits keep the whole to half an hour on two cores.
PUBLISHED = (
    "kernel --rows 12000 --share 0.6 --cap 6 --enough 20",
    "predict --rows 3000 --share 0.75",
    "probability --cap 3 --enough 30",
    "codes --rows 2000 --cap 3 --enough 30",
    "kernel_regression --rows 10000 --share 0.4 --cap 4 --enough 20",
    "nu --rows 10000 --share 0.4 --cap 4 --enough 20",
    "linear linear_svc --share 0.4 --cap 3 --enough 60",
    "linear_svr --share 0.5 --cap 2 --enough 60",
    "text --rows 25000",
    "norms --rows 3000 --share 0.6 --cap 3 --enough 150",
    "regression_norms --rows 10000 --share 0.3 --cap 3 --enough 150",
    "wide --only khan|wide5000\\b --cap 4 --enough 100",
    "grid regression_grid --rows 1500 --share 0.7 --cap 8 --enough 80",
    "leave_one_out --rows 300 --share 0.7",
    "permutations --cap 60",
    "landmarks --rows 50000",
    "survey --rows 2000 --share 0.3 --cap 1 --enough 10",
    f"{' '.join(STUDIES)} --rows 8000",
)
QUICK_ROWS = 1000
QUALITIES = "accuracy", "r2", "inliers", "log_loss", "score"


def warm_up(sets):
    """Load our code and oneDAL's once, before the children fork: loading is reported apart."""
    with suppress(ImportError):
        import_module("sklearnex.svm")
    X, y, *_ = sets.load(Sample("smooth", 3500))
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
    line = f"{case:64} {mine['seconds'] * 1e3:9.2f} ms {peak:7.1f} MB | {peer['name']:9}"
    line += f" {peer['seconds'] * 1e3:9.2f} ms | {mark}{peer['seconds'] / mine['seconds']:7.1f}x"
    if "objective" in peer and "objective" in mine:
        line += f" | peer's objective {peer['objective'] / mine['objective'] - 1:+.1e}"
    for name in QUALITIES:
        if name in mine:
            line += f" | {name} {mine[name]:.3f}" + (f" / {peer[name]:.3f}" if name in peer else "")
    return line


def is_chosen(case, options):
    """The case's name seeds the draw, so that nobody picks the cases and every run has the same."""
    return re.search(options.only, case) and random.Random(case).random() < options.share


def run(options, tables):
    sets = Sets(options.folder, min(options.rows, QUICK_ROWS if options.quick else math.inf))
    for name in options.suites:
        if name in STUDIES:
            STUDIES[name](sets)
            continue
        for table, case, ours, peers in SUITES[name](sets):
            if is_chosen(f"{table}: {case}", options):
                mine, peer = run_case(ours, peers, options.cap, options.enough)
                ratio = peer["seconds"] / mine["seconds"]
                tables[table].append(Result(ratio, case, "capped" in peer))
                print(describe(f"{table}: {case}", mine, peer), flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("folder", help="holds the data sets that docs/benchmarks.md lists")
    parser.add_argument(
        "suites",
        nargs="*",
        help=f"any of {', '.join(SUITES | STUDIES)}; all by default, as published",
    )
    parser.add_argument("--quick", action="store_true", help="only the smaller cases")
    parser.add_argument("--rows", type=float, default=math.inf, help="cut sets to this many rows")
    parser.add_argument("--share", type=float, default=1, help="run this share of the cases")
    parser.add_argument("--chart", help="draw the ratios in this SVG file")
    parser.add_argument("--only", default="", help="a regular expression that cases must match")
    parser.add_argument("--cap", type=float, default=60, help="seconds that a peer may run")
    parser.add_argument("--enough", type=float, default=1e9, help="stop a peer at this ratio")
    options = parser.parse_args()
    for library in threadpool_info():
        print(*(library.get(key) for key in ("internal_api", "version", "architecture")))
    warm_up(Sets(options.folder))
    tables = defaultdict(list)
    if options.suites:
        run(options, tables)
    else:
        for line in PUBLISHED:
            own = parser.parse_args([options.folder, *line.split(), *sys.argv[2:]])
            if not (options.quick and own.suites[0] in STUDIES):
                run(own, tables)
    if tables:
        print_table(tables)
    if tables and options.chart:
        draw_chart(tables, options.chart)


if __name__ == "__main__":
    main()
