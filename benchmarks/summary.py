"""Turn the cases' ratios into a Markdown table and a chart."""

import statistics
from typing import NamedTuple

NOT_A_RACE = "plain survey"  # its peer is our own default fit


class Result(NamedTuple):
    ratio: float  # the fastest peer's time over ours
    case: str
    is_capped: bool  # the peer was stopped, so the ratio is a lower bound


def _mean(results):
    return statistics.geometric_mean(result.ratio for result in results)


def print_table(tables):
    print("\n| suite | cases | capped | geometric mean | worst | the worst case |")
    print("| --- " * 6 + "|")
    for table, results in tables.items():
        worst, capped = min(results), sum(result.is_capped for result in results)
        figures = f"{_mean(results):.1f}× | {'≥ ' * worst.is_capped}{worst.ratio:.1f}×"
        print(f"| {table} | {len(results)} | {capped} | {figures} | {worst.case} |")


def draw_chart(tables, path):
    """A dot for each case and a bar at each suite's geometric mean."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    names = sorted(set(tables) - {NOT_A_RACE}, key=lambda name: _mean(tables[name]))
    figure = Figure(figsize=(7.5, 1 + 0.24 * len(names)), layout="constrained")
    axes = figure.subplots()
    for place, name in enumerate(names):
        ratios, mean = [result.ratio for result in tables[name]], _mean(tables[name])
        axes.plot(ratios, [place] * len(ratios), "o", color="#0072b2", alpha=0.35, ms=4, mew=0)
        axes.plot(mean, place, "|", color="#d55e00", ms=13, mew=2.5)
    axes.axvline(1, color="black", linewidth=0.8)
    labels = [f"{name}: {_mean(tables[name]):.1f}×" for name in names]
    axes.set(xscale="log", yticks=range(len(names)), yticklabels=labels, ylim=(-0.7, len(names)))
    axes.set_xlabel("Speed against the fastest peer: each case, and the geometric mean")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "pqsvm"}):
        figure.savefig(path, metadata={"Date": None})
