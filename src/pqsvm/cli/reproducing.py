"""The command that repeats the paper's experiment."""

from pathlib import Path

from pqsvm import datasets
from pqsvm.cli.guard import guarded
from pqsvm.cli.options import Texts
from pqsvm.cli.parsing import choices
from pqsvm.report import rankings, records
from pqsvm.report.terminal import print_result, shows_progress
from pqsvm.runtime.outputs import atomic_write, check_outputs
from pqsvm.study.paper import reproduce
from pqsvm.tables.csv_output import csv_text

_CSV_COLUMNS = ("p", "q", "dataset", "paper", "reproduced", "stderr")


@guarded()
def run_reproduce(csv: Path | None, names: Texts, as_json: bool) -> None:
    """Print our figures beside the paper's."""
    check_outputs([csv], [])
    chosen = choices("--dataset", names, datasets.NAMES) or datasets.NAMES
    cells = reproduce(chosen, shows_progress())
    if csv:
        rows = (
            [f"{c.p:g}", f"{c.q:g}", c.dataset, c.paper, round(c.reproduced, 4), round(c.stderr, 4)]
            for c in cells
        )
        with atomic_write(csv) as file:
            file.write(csv_text(_CSV_COLUMNS, rows).encode())
    record = {"table": [cell._asdict() for cell in cells]}
    print_result(records.to_json(record) if as_json else [rankings.paper_block(cells)])
