"""The commands that use a saved model: predict, validate, show and export."""

import sys
from dataclasses import replace
from pathlib import Path

from pqsvm import datasets
from pqsvm.cli.file_options import Reading
from pqsvm.cli.guard import guarded
from pqsvm.cli.inputs import locate, open_table
from pqsvm.cli.options import Outputs, Validating
from pqsvm.cli.parsing import group_rule, items
from pqsvm.cli.publishing import check_csv_name, check_files, publish, publish_findings
from pqsvm.report import description, methods, records, tables
from pqsvm.report.page import Page
from pqsvm.report.pictures import finding_pictures, weight_pictures
from pqsvm.report.summary import summary
from pqsvm.report.terminal import notify
from pqsvm.runtime.extras import require
from pqsvm.runtime.outputs import atomic_write, check_outputs
from pqsvm.storage.model_file import load
from pqsvm.study import importance
from pqsvm.study.cautions import caution_notes, cautions
from pqsvm.study.evaluation import validate
from pqsvm.study.examples import Examples, Roles, validation_examples
from pqsvm.study.findings import Findings
from pqsvm.study.overlap import fingerprint
from pqsvm.study.permutation import validation_permutation_test
from pqsvm.study.prediction import Wanted, predict_table
from pqsvm.study.protocol import validation_protocol
from pqsvm.study.saved import Saved, as_table_model, columns_of, for_table, machine_of
from pqsvm.tables.csv_output import csv_text
from pqsvm.tables.table_model import TableModel
from pqsvm.tables.text import counted


@guarded()
def run_predict(
    model_file: Path,
    file: Path,
    reading: Reading,
    wanted: Wanted,
    index_base: int | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Write a prediction for each row of `file`."""
    check_outputs([output], [model_file, locate(file)])
    check_csv_name(output)
    saved = load(model_file)
    table = open_table(file, columns_of(saved), reading)
    wanted = replace(wanted, keep=items(list(wanted.keep), table.columns))
    skipped = set(map(table.find, [*wanted.keep, *items(reading.ignore, table.columns)]))
    model, matching = for_table(saved, table, skipped, index_base)
    columns, notes = predict_table(model, table, wanted)
    notify(table.describe(), *matching, *notes)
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
def run_validate(
    model_file: Path,
    file: Path,
    options: Validating,
    reading: Reading,
    index_base: int | None,
    outputs: Outputs,
) -> None:
    """Judge a saved model on the labelled rows of `file`."""
    check_files(outputs, [model_file, locate(file)])
    model, test = _labelled_rows(load(model_file), file, options, reading, index_base)
    notify(*test.notes)
    protocol = validation_protocol(test, group_rule(options.group_rule), options.seed)
    if options.importance:
        importance.check_size(protocol)
    verdicts, ranked = validate(protocol, model, options.importance)
    score = "r2" if model.is_regression else "balanced_accuracy"
    score, n = "cost" if "costs" in model.about else score, options.permutations
    findings = Findings(
        protocol,
        verdicts,
        score,
        ranked,
        validation_permutation_test(verdicts[0], score, n, options.seed) if n else None,
        model=model,
        n_seen=len(test) * (fingerprint(test) == model.about.get("fingerprint")),
        is_validation=True,
    )
    blocks = tables.finding_blocks(findings)
    if settings := model.about.get("settings"):
        blocks.append(description.settings_block(model, settings, "Settings of the saved model"))
    page = Page(
        f"Testing {model_file.name} on {test.source}",
        summary(findings, f"The saved model {model_file.name}"),
        blocks,
        list(finding_pictures(findings)),
        methods.validation_method(findings, model_file.name),
        test.notes,
    )
    publish_findings(outputs, findings, page, {})


@guarded()
def run_show(model_file: Path, outputs: Outputs) -> None:
    """Describe a saved model."""
    check_files(outputs, [model_file])
    saved = load(model_file)
    facts = description.describe_model(saved)
    blocks, pictures = (
        description.model_blocks(saved, facts),
        weight_pictures(as_table_model(saved)),
    )
    if outputs.as_json:
        facts |= description.decision_record(as_table_model(saved))
    publish(outputs, Page(f"The model {model_file.name}", "", blocks, pictures), facts)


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


def _labelled_rows(
    saved: Saved, file: Path, options: Validating, reading: Reading, index_base: int | None
) -> tuple[TableModel, Examples]:
    own = saved.target if isinstance(saved, TableModel) else datasets.TARGETS.get(str(file).lower())
    target = options.target or own
    table = open_table(file, [target, *columns_of(saved)] if target else columns_of(saved), reading)
    if target is None and table.sparse is None:
        raise ValueError("This model does not know its target: name the column with --target.")
    target = target or next(iter(table.columns))
    named = [target, options.group, options.group_truth, *items(reading.ignore, table.columns)]
    model, notes = for_table(saved, table, {table.find(n) for n in named if n}, index_base)
    if model.is_regression and (options.positive or options.group_truth):
        raise ValueError("This model predicts a number: --positive and --group-truth need classes.")
    if getattr(machine_of(model), "decision_function_shape", "") == "ovo":
        # The figures need a score for each class, not for each pair.
        machine_of(model).set_params(decision_function_shape="ovr")
    roles = Roles(
        target,
        options.group,
        options.group_truth,
        ignore=items(reading.ignore, table.columns),
        positive=options.positive or model.about.get("positive"),
    )
    test = validation_examples(table, model.schema, model.labels, roles)
    unusual = list(cautions(model.schema, model.ranges, test.X))
    test.notes.extend(notes + caution_notes(unusual, test.lines, table.line_word))
    return model, test
