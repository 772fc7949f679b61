"""Putting a result on the screen, and into the files that were asked for."""

from collections.abc import Sequence
from pathlib import Path

from pqsvm.cli.options import Outputs
from pqsvm.report import records
from pqsvm.report.page import Page, page_html
from pqsvm.report.pictures import render
from pqsvm.report.terminal import notify, print_result
from pqsvm.runtime.extras import require
from pqsvm.runtime.outputs import atomic_write, check_outputs
from pqsvm.study.findings import Findings
from pqsvm.tables.csv_output import csv_text
from pqsvm.tables.text import counted

_NOT_CSV = (".xlsx", ".xls", ".ods", ".sav", ".dta", ".parquet", ".gz")


def check_csv_name(path: Path | None) -> None:
    """Refuse a name under which no program could open the file."""
    if path and path.suffix.lower() in _NOT_CSV:
        raise ValueError(f"Predictions are written as CSV, which {path} would misname.")


def check_files(outputs: Outputs, inputs: Sequence[Path | None], model: Path | None = None) -> None:
    """Fail before the long work, not after it, if something asked for cannot be written."""
    folder, report = outputs.figures, outputs.report
    if folder and folder.exists() and not folder.is_dir():
        raise ValueError(f"--figures takes a folder, and {folder} is a file.")
    if folder and any(
        path and path.parent == folder for path in (model, report, outputs.predictions)
    ):
        folder.mkdir(exist_ok=True)
    in_folder = folder / "confusion.svg" if folder and folder.is_dir() else folder
    check_outputs([model, report, outputs.predictions, in_folder], inputs)
    check_csv_name(outputs.predictions)
    if report and report.suffix.lower() != ".html":
        raise ValueError(f"The report is a web page, so its name must end in .html: not {report}.")
    if report or folder:
        require("matplotlib", "plot")
    if report:
        require("jinja2", "plot")


def publish_findings(
    outputs: Outputs, findings: Findings, page: Page, record: records.Record
) -> None:
    """Publish an estimate. `record` has what JSON should hold beyond the findings."""
    record = records.findings_record(findings) | record
    if outputs.as_json:
        notify(*record["warnings"])
    publish(outputs, page, record | {"summary": page.summary, "method": page.method})
    if outputs.predictions:
        names, columns = zip(*records.prediction_columns(findings), strict=True)
        _write(outputs.predictions, csv_text(names, zip(*columns, strict=True)).encode())
        notify(f"Wrote {counted(len(columns[0]), 'prediction')} to {outputs.predictions}.")


def publish(outputs: Outputs, page: Page, record: records.Record) -> None:
    """Print the tables or the JSON, and write any report and figures."""
    print_result(records.to_json(record) if outputs.as_json else page.blocks)
    if not outputs.has_pictures:
        return
    files = [render(p, ["svg", "png"] if outputs.figures else ["svg"]) for p in page.pictures]
    if outputs.report:
        _write(outputs.report, page_html(page, [own["svg"] for own in files]).encode())
        notify(f"Wrote the report to {outputs.report}.")
    if outputs.figures:
        outputs.figures.mkdir(exist_ok=True)
        for picture, own in zip(page.pictures, files, strict=True):
            for form, content in own.items():
                _write(outputs.figures / f"{picture.name}.{form}", content)
        notify(f"Wrote {counted(len(files), 'figure')} to {outputs.figures}, as SVG and PNG.")


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
