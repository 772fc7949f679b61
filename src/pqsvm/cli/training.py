"""The commands that train: fit, evaluate and compare."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import joblib

from pqsvm.cli.file_options import Columns, Reading
from pqsvm.cli.guard import guarded
from pqsvm.cli.inputs import locate, open_table, read_examples
from pqsvm.cli.options import SCALINGS, Estimating, Extras, Outputs, Settings, Texts
from pqsvm.cli.parsing import baseline_families, group_rule, search_space
from pqsvm.cli.publishing import check_files, publish_findings
from pqsvm.report import description, methods, rankings, records, tables
from pqsvm.report.page import Page
from pqsvm.report.pictures import finding_pictures
from pqsvm.report.summary import summary
from pqsvm.report.terminal import notify, shows_progress
from pqsvm.runtime.extras import require
from pqsvm.storage.model_file import save
from pqsvm.study import importance
from pqsvm.study.cautions import caution_notes, cautions, usual_ranges
from pqsvm.study.comparison import compare
from pqsvm.study.duration import kernel_fit_seconds
from pqsvm.study.evaluation import evaluate, evaluate_by_possible_groups, final_fit
from pqsvm.study.examples import Examples, held_out_examples
from pqsvm.study.findings import Findings
from pqsvm.study.overlap import count_seen
from pqsvm.study.permutation import permutation_test
from pqsvm.study.protocol import Protocol, make_protocol
from pqsvm.study.space import Space
from pqsvm.tables.table_model import TableModel
from pqsvm.tables.text import counted


@dataclass(frozen=True)
class Job:
    """The options that the three commands have in common."""

    file: Path
    columns: Columns
    settings: Settings
    estimating: Estimating
    reading: Reading
    outputs: Outputs


@guarded()
def run_fit(job: Job, extras: Extras, output: Path | None = None) -> None:
    """Evaluate a tuned machine, and save its fit of all the rows if there is an `output`."""
    protocol = _protocol(job, output)
    space = search_space(job.settings, protocol.examples, job.estimating.seed, extras)
    if extras.importance:
        importance.check_size(protocol)
    _announce_duration(protocol.examples, space)
    verbose, model, tuning = shows_progress(), None, None
    with _on_cluster(job.estimating.scheduler):
        evaluation = evaluate(protocol, space, extras.importance, verbose)
        if_grouped = evaluate_by_possible_groups(protocol, space, verbose)
        if output or job.outputs.has_pictures or space.aim or list(space.kernel) == ["linear"]:
            model, tuning = final_fit(evaluation, verbose)
        n = extras.permutations
        chance_test = permutation_test(evaluation, n, verbose) if n else None
    findings = Findings(
        protocol,
        evaluation.verdicts,
        space.score,
        evaluation.importance,
        chance_test,
        if_grouped,
        model,
        tuning,
        _count_seen(protocol),
    )
    blocks, record = tables.finding_blocks(findings), {}
    if model:
        settings, heading = model.about["settings"], "Settings of the model of all the rows"
        blocks.append(description.settings_block(model, settings, heading, evaluation.n_settings))
        blocks += description.weight_blocks(model)
        if job.outputs.as_json:
            record = {"settings": settings} | description.decision_record(model)
        if output:
            _save(model, output)
    page = Page(
        _title(protocol),
        summary(findings, "A support vector machine"),
        blocks,
        list(finding_pictures(findings)),
        methods.evaluation_method(evaluation, findings),
        protocol.examples.notes,
    )
    publish_findings(job.outputs, findings, page, record)


@guarded()
def run_compare(job: Job, full: bool, baselines: Texts) -> None:
    """Compare the machines that the settings span with each other and with the baselines."""
    protocol = _protocol(job, for_tests=True)
    examples = protocol.examples
    families = baseline_families(baselines, examples.is_regression)
    settings = _comparison_settings(job.settings, full, examples.is_regression)
    space = search_space(settings, examples, job.estimating.seed, Extras())
    _announce_duration(examples, space)
    model, tuning = None, None
    with _on_cluster(job.estimating.scheduler):
        comparison = compare(protocol, space, families, full, shows_progress())
        if comparison.best.evaluation and job.outputs.has_pictures:
            model, tuning = final_fit(comparison.best.evaluation)
    findings = Findings(
        protocol,
        comparison.best.verdicts,
        space.score,
        if_grouped=comparison.if_grouped,
        model=model,
        tuning=tuning,
        n_seen=_count_seen(protocol),
    )
    best, n_methods = rankings.method_words(comparison.best), len(comparison.rankings[0])
    subject = f"The method that came first among {n_methods} ({best})"
    page = Page(
        _title(protocol),
        summary(findings, subject, rankings.lead_of_best(comparison)),
        rankings.comparison_blocks(comparison, findings),
        [p._replace(caption=f"{best}. {p.caption}") for p in finding_pictures(findings)],
        methods.comparison_method(comparison, findings),
        examples.notes,
    )
    publish_findings(job.outputs, findings, page, records.comparison_record(comparison))


@contextmanager
def _on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    client = require("distributed", "dask").Client(address, timeout="10s")
    with client, joblib.parallel_config(backend="dask"):
        yield


def _comparison_settings(given: Settings, full: bool, is_regression: bool) -> Settings:
    codes = ["ovo", "ovr", "ordinal", "binary_complete"][: 4 if full else 2]
    if given.q:
        # One against one has no positive side for a second norm.
        codes = ["ovr", "ordinal"][: 2 if full else 1]
    return replace(
        given,
        kernel=given.kernel or ["linear", "poly", "rbf"],
        degree=given.degree or ["2,3,4,5,6" if full else "2,3"],
        scale=given.scale or list(SCALINGS[: 3 if full else 2]),
        code=given.code or (None if is_regression else codes),
    )


def _protocol(job: Job, output: Path | None = None, for_tests: bool = False) -> Protocol:
    estimating = job.estimating
    test_file = estimating.test and locate(estimating.test)
    check_files(job.outputs, [locate(job.file), test_file], output)
    rule = group_rule(estimating.group_rule)
    examples, test = read_examples(job.file, job.columns, job.reading), None
    if test_file:
        expected = [examples.roles.target, *examples.schema.names]
        test = held_out_examples(open_table(test_file, expected, job.reading), examples)
        unusual = list(cautions(examples.schema, usual_ranges(examples), test.X))
        examples.notes.extend(test.notes + caution_notes(unusual, test.lines))
    notify(*examples.notes)
    return make_protocol(
        examples,
        cv=estimating.cv,
        test=test,
        group_rule=rule,
        seed=estimating.seed,
        for_tests=for_tests,
    )


def _announce_duration(examples: Examples, space: Space) -> None:
    if seconds := kernel_fit_seconds(examples, space):
        duration = f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{max(seconds, 1):.0f} s"
        notify(
            f"An exact kernel fit of {len(examples):,} rows should take roughly {duration}, and "
            "tuning makes many. --landmarks 1000 approximates the kernel, for large files."
        )


def _count_seen(protocol: Protocol) -> int:
    examples, test = protocol.examples, protocol.judged
    return 0 if test is examples else count_seen(examples, test)


def _title(protocol: Protocol) -> str:
    return f"Predicting {protocol.examples.roles.target} in {protocol.examples.source}"


def _save(model: TableModel, output: Path) -> None:
    save(model, output)
    notify(f"Saved the model to {output}.")
    if n_rows := model.estimator.model_.stored_rows:
        notify(
            f"The file holds {counted(n_rows, 'training row')}, which a kernel model needs to "
            "predict: share it only as you would share the data. --kernel linear holds none."
        )
