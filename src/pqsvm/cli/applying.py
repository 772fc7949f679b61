"""The commands that use a saved model: predict and show."""

import sys
from pathlib import Path

from pqsvm.cli.file_options import Reading
from pqsvm.cli.guard import guarded
from pqsvm.cli.inputs import locate, open_table
from pqsvm.cli.options import Texts
from pqsvm.cli.parsing import items
from pqsvm.report import page, records, tables
from pqsvm.report.terminal import notify, print_result
from pqsvm.runtime.extras import require
from pqsvm.runtime.outputs import atomic_write, check_outputs
from pqsvm.storage.model_file import load
from pqsvm.study.prediction import columns_of, machine_of, predict_table
from pqsvm.tables.csv_output import csv_text
from pqsvm.tables.text import counted


@guarded()
def run_predict(
    model_file: Path,
    file: Path,
    reading: Reading,
    output: Path | None,
    keep: Texts,
    scores: bool,
    probabilities: bool,
    as_json: bool,
) -> None:
    """Write a prediction for each row of `file`."""
    check_outputs([output], [model_file, locate(file)])
    if output and output.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz"):
        raise ValueError(f"Predictions are written as CSV, which {output} would misname.")
    model = load(model_file)
    table = open_table(file, columns_of(model), reading)
    columns, notes = predict_table(
        model,
        table,
        keep=items(keep, table.columns),
        ignore=items(reading.ignore, table.columns),
        scores=scores,
        probabilities=probabilities,
    )
    notify(*notes)
    on_screen = output is None and sys.stdout.isatty()
    if as_json:
        text = records.to_json(columns) + "\n"
    else:
        text = csv_text(list(columns), zip(*columns.values(), strict=True), on_screen)
    if output:
        with atomic_write(output) as stream:
            stream.write(text.encode())
        notify(f"Wrote {counted(len(table), 'prediction')} to {output}.")
    else:
        # As bytes, since a label must survive a console encoding that lacks its letters.
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


@guarded()
def run_show(model_file: Path, as_json: bool, report: Path | None) -> None:
    """Describe a saved model."""
    check_outputs([report], [model_file])
    model = load(model_file)
    facts = records.describe_model(model)
    blocks = [tables.model_block(facts)]
    if report:
        pictures = page.weight_pictures(model if hasattr(model, "schema") else machine_of(model))
        page.write_page(report, f"The model {model_file.name}", blocks, pictures)
    print_result(records.to_json(facts) if as_json else blocks)


@guarded()
def run_export(model_file: Path, output: Path) -> None:
    """Write a saved model as ONNX."""
    check_outputs([output], [model_file])
    require("onnx", "onnx")
    from pqsvm.onnx.graph import to_onnx

    exported = to_onnx(load(model_file))
    with atomic_write(output) as stream:
        stream.write(exported.SerializeToString())
    notify(f"Wrote {output}, with {counted(len(exported.graph.input), 'input')}.")
