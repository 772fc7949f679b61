"""The commands that train: fit, evaluate and compare."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import joblib

from pqsvm import datasets
from pqsvm.cli.file_options import Columns, Reading
from pqsvm.cli.guard import guarded
from pqsvm.cli.inputs import locate, open_table, roles_of
from pqsvm.cli.options import BASELINES, SCALINGS, Estimating, Settings, Texts
from pqsvm.cli.parsing import choice, choices, search_space
from pqsvm.report import methods, page, records, tables
from pqsvm.report.blocks import Block
from pqsvm.report.terminal import notify, print_result, shows_progress
from pqsvm.runtime.extras import require
from pqsvm.runtime.outputs import check_outputs
from pqsvm.storage.model_file import save
from pqsvm.study.comparison import Comparison, compare
from pqsvm.study.duration import kernel_fit_seconds
from pqsvm.study.evaluation import evaluate, final_fit
from pqsvm.study.examples import held_out_examples, training_examples
from pqsvm.study.protocol import Protocol, make_protocol
from pqsvm.study.space import Space


@dataclass(frozen=True)
class Job:
    """The options that the three commands have in common."""

    file: Path
    columns: Columns
    settings: Settings
    estimating: Estimating
    reading: Reading
    as_json: bool
    report: Path | None


@contextmanager
def _on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    client = require("distributed", "dask").Client(address, timeout="10s")
    with client, joblib.parallel_config(backend="dask"):
        yield


@guarded()
def run_fit(job: Job, output: Path | None = None, probability: bool = False) -> None:
    """Evaluate a tuned machine, and save its fit of all the rows if there is an `output`."""
    protocol, space = _prepare(job, job.settings, output)
    with _on_cluster(job.estimating.scheduler):
        evaluation = evaluate(protocol, space, shows_progress())
        if output or job.report:
            fit = final_fit(evaluation, probability, shows_progress())
    blocks = tables.verdict_blocks(protocol, evaluation.verdicts)
    method = methods.evaluation_method(evaluation)
    record = records.estimate_record(protocol, evaluation.verdicts) | {"method": method}
    pictures = page.verdict_pictures(evaluation.verdicts) if job.report else []
    if output or job.report:
        record["settings"] = settings = fit.model.about["settings"]
        blocks.append(tables.settings_block(settings, evaluation.n_settings))
        pictures += page.fit_pictures(fit, space.score)
        if output:
            save(fit.model, output)
            notify(f"Saved the model to {output}.")
    _finish(job, protocol, record, blocks, pictures)


@guarded()
def run_compare(job: Job, full: bool, baselines: Texts) -> None:
    """Compare the machines that the settings span with each other and with the baselines."""
    families = choices("--baselines", baselines or ["all"], ("all", "none", *BASELINES))
    families = [name for name in BASELINES if name in families or "all" in families]
    protocol, space = _prepare(job, _comparison_settings(job.settings, full), for_tests=True)
    with _on_cluster(job.estimating.scheduler):
        comparison = compare(protocol, space, families, shows_progress())
    record = records.comparison_record(comparison)
    record["method"] = methods.comparison_method(comparison)
    pictures = _comparison_pictures(comparison) if job.report else []
    _finish(job, protocol, record, tables.comparison_blocks(comparison), pictures)


def _comparison_settings(given: Settings, full: bool) -> Settings:
    codes = ["ovo", "ovr", "ordinal", "binary_complete"][: 4 if full else 2]
    return replace(
        given,
        kernel=given.kernel or ["linear", "poly", "rbf"],
        degree=given.degree or ["2,3,4,5,6" if full else "2,3"],
        scale=given.scale or list(SCALINGS[: 3 if full else 2]),
        # One against one has no positive side for a second norm.
        code=given.code or (["ovr", "ordinal"][: 2 if full else 1] if given.q else codes),
    )


def _comparison_pictures(comparison: Comparison) -> list[page.Picture]:
    """Show the best method, and the best machine, which has scores and a tuning to draw."""
    entries = [standing.entry for standing in comparison.rankings[0]]
    machine = next((entry for entry in entries if entry.evaluation), None)
    pictures = []
    for entry in [entries[0]] + [machine] * (machine is not entries[0]):
        if entry is not None:
            whose = f" ({entry.name}, {entry.scale})"
            pictures += page.verdict_pictures(entry.verdicts, whose)
            if entry.evaluation:
                fit = final_fit(entry.evaluation)
                pictures += page.fit_pictures(fit, comparison.space.score, whose)
    return pictures


def _prepare(
    job: Job, settings: Settings, output: Path | None = None, for_tests: bool = False
) -> tuple[Protocol, Space]:
    estimating = job.estimating
    test_file = estimating.test and locate(estimating.test)
    check_outputs([output, job.report], [locate(job.file), test_file])
    if job.report:
        page.check_extra()
    rule = estimating.group_rule and choice(
        "--group-rule", estimating.group_rule, ("any", "majority")
    )
    shipped = locate(job.file) != job.file
    target = job.columns.target or (datasets.TARGET if shipped else None)
    table = open_table(job.file, [target] if target else [], job.reading)
    examples = training_examples(table, roles_of(job.columns, job.reading, table, target))
    test = None
    if test_file:
        expected = [examples.roles.target, *examples.schema.names]
        test = held_out_examples(open_table(test_file, expected, job.reading), examples)
        examples.notes.extend(test.notes)
    space = search_space(settings, examples.labels, estimating.seed)
    notify(*examples.notes)
    protocol = make_protocol(
        examples,
        cv=estimating.cv,
        test=test,
        group_rule=rule,
        seed=estimating.seed,
        for_tests=for_tests,
    )
    if seconds := kernel_fit_seconds(examples, space):
        duration = f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{max(seconds, 1):.0f} s"
        notify(
            f"An exact kernel fit of {len(examples):,} rows should take roughly {duration}, and "
            "tuning makes many. --landmarks 1000 approximates the kernel, for large files."
        )
    return protocol, space


def _finish(
    job: Job,
    protocol: Protocol,
    record: records.Record,
    blocks: list[Block],
    pictures: list[page.Picture],
) -> None:
    print_result(records.to_json(record) if job.as_json else blocks)
    if job.report:
        examples = protocol.examples
        title = f"Predicting {examples.roles.target} in {examples.source}"
        page.write_page(job.report, title, blocks, pictures, record["method"], examples.notes)
        notify(f"Wrote the report to {job.report}.")
