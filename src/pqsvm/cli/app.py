"""The commands and their options. Their work is imported on use, so that --help is quick."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import pqsvm
from pqsvm.cli.file_options import Columns, DataFile, Reading
from pqsvm.cli.options import (
    BASELINES,
    AsJson,
    Estimating,
    ModelFile,
    Report,
    Settings,
    Texts,
    with_option_groups,
)

app = typer.Typer(
    help="Support vector classification of tables, with a norm for each class.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    if arguments is None:
        # Searching the imported libraries for garbage would take a third of a short command.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    app(arguments, prog_name="pqsvm")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pqsvm {pqsvm.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
@with_option_groups
def fit(
    file: DataFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ],
    columns: Columns,
    settings: Settings,
    estimating: Estimating,
    reading: Reading,
    probability: Annotated[
        bool, typer.Option("--probability", help="Let the model give probabilities.")
    ] = False,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Tune and save a model, and estimate its accuracy on rows that the tuning did not see."""
    from pqsvm.cli import training

    job = training.Job(file, columns, settings, estimating, reading, as_json, report)
    training.run_fit(job, output, probability)


@app.command()
@with_option_groups
def evaluate(
    file: DataFile,
    columns: Columns,
    settings: Settings,
    estimating: Estimating,
    reading: Reading,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Estimate sensitivity, specificity and accuracy as fit does, without saving a model."""
    from pqsvm.cli import training

    training.run_fit(training.Job(file, columns, settings, estimating, reading, as_json, report))


@app.command()
@with_option_groups
def compare(
    file: DataFile,
    columns: Columns,
    settings: Settings,
    estimating: Estimating,
    reading: Reading,
    full: Annotated[
        bool, typer.Option("--full", help="Three scalings, degrees 2 to 6 and four codes.")
    ] = False,
    baselines: Annotated[
        Texts, typer.Option(metavar="LIST", help=f"all, none, or some of {', '.join(BASELINES)}.")
    ] = None,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Compare scalings, kernels, codes, norms and classical classifiers on the same folds."""
    from pqsvm.cli import training

    job = training.Job(file, columns, settings, estimating, reading, as_json, report)
    training.run_compare(job, full, baselines)


@app.command()
@with_option_groups
def predict(
    model: ModelFile,
    file: DataFile,
    reading: Reading,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the CSV here.")
    ] = None,
    keep: Annotated[
        Texts, typer.Option("--keep", "--id", metavar="COLUMNS", help="Columns to copy over.")
    ] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Add each class's score.")] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a CSV with the predicted class of each row. Columns are matched by name."""
    from pqsvm.cli.applying import run_predict

    run_predict(model, file, reading, output, keep, scores, probabilities, as_json)


@app.command()
def show(model: ModelFile, as_json: AsJson = False, report: Report = None) -> None:
    """Describe a saved model."""
    from pqsvm.cli.applying import run_show

    run_show(model, as_json, report)


@app.command()
def export(
    model: ModelFile,
    onnx: Annotated[Path, typer.Option("--onnx", metavar="FILE", help="Where to write it.")],
) -> None:
    """Write a saved model, with its preprocessing, for any ONNX runtime."""
    from pqsvm.cli.applying import run_export

    run_export(model, onnx)


@app.command()
def reproduce(
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the figures as CSV.")
    ] = None,
    dataset: Annotated[
        Texts, typer.Option(metavar="LIST", help="Only some of glass, iris, thyroid, ecoli.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Repeat the experiment of the paper that introduced the method, beside its figures."""
    from pqsvm.cli.reproducing import run_reproduce

    run_reproduce(csv, dataset, as_json)
