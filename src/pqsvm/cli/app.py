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
    REGRESSION_BASELINES,
    AsJson,
    Estimating,
    Extras,
    Figures,
    IndexBase,
    ModelFile,
    Outputs,
    Report,
    Settings,
    Texts,
    Validating,
    with_option_groups,
)

app = typer.Typer(
    help="Support vector machines that predict a class or a number from a table.",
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
    extras: Extras,
    outputs: Outputs,
) -> None:
    """Tune and save a model, and estimate how it does on rows that the tuning did not see."""
    from pqsvm.cli import training

    job = training.Job(file, columns, settings, estimating, reading, outputs)
    training.run_fit(job, extras, output)


@app.command()
@with_option_groups
def evaluate(
    file: DataFile,
    columns: Columns,
    settings: Settings,
    estimating: Estimating,
    reading: Reading,
    extras: Extras,
    outputs: Outputs,
) -> None:
    """Estimate how a tuned model does on new rows, as fit does, without saving a model."""
    from pqsvm.cli import training

    training.run_fit(training.Job(file, columns, settings, estimating, reading, outputs), extras)


@app.command()
@with_option_groups
def compare(
    file: DataFile,
    columns: Columns,
    settings: Settings,
    estimating: Estimating,
    reading: Reading,
    outputs: Outputs,
    full: Annotated[
        bool, typer.Option("--full", help="More kinds of SVM, and every size of k-NN and of map.")
    ] = False,
    baselines: Annotated[
        Texts,
        typer.Option(
            metavar="LIST",
            help=f"all, none, or some of {', '.join(BASELINES)}; "
            f"for regression, of {', '.join(REGRESSION_BASELINES)}.",
        ),
    ] = None,
) -> None:
    """Compare kinds of SVM with each other and with classical methods, on the same folds."""
    from pqsvm.cli import training

    job = training.Job(file, columns, settings, estimating, reading, outputs)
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
    warnings: Annotated[
        bool, typer.Option("--warnings", help="Add a column that marks unusual rows.")
    ] = False,
    index_base: IndexBase = None,
    as_json: AsJson = False,
) -> None:
    """Write a CSV with the prediction for each row. Columns are matched by name."""
    from pqsvm.cli.applying import run_predict
    from pqsvm.study.prediction import Wanted

    wanted = Wanted(keep or (), scores, probabilities, warnings)
    run_predict(model, file, reading, wanted, index_base, output, as_json)


@app.command()
@with_option_groups
def validate(
    model: ModelFile,
    file: DataFile,
    options: Validating,
    reading: Reading,
    outputs: Outputs,
    index_base: IndexBase = None,
) -> None:
    """Test a saved model on new labelled rows, without training."""
    from pqsvm.cli.applying import run_validate

    run_validate(model, file, options, reading, index_base, outputs)


@app.command()
def show(
    model: ModelFile, as_json: AsJson = False, report: Report = None, figures: Figures = None
) -> None:
    """Describe a saved model, with its weights if it is linear."""
    from pqsvm.cli.applying import run_show

    run_show(model, Outputs(as_json, report, figures))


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


@app.command("compile")
def compile_solvers() -> None:
    """Compile the solvers for this computer now, so that no fit waits for them."""
    from pqsvm.cli.compiling import run_compile

    run_compile()
