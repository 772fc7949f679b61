"""The options that several commands share, in groups. Nothing slow is imported here."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

KERNELS = ("linear", "rbf", "poly", "sigmoid", "laplacian")
SCALINGS = ("standard", "minmax", "none")
LOSSES = ("hinge", "squared_hinge", "zero_one")
CODES = (
    *("auto", "ovo", "ovr", "ordinal"),
    *("binary_complete", "ternary_complete", "dense_random", "sparse_random"),
)
SCORES = ("balanced_accuracy", "accuracy", "f1_macro", "matthews_corrcoef", "roc_auc")
REGRESSION_SCORES = ("r2", "rmse", "mae")
BASELINES = (
    *("logistic", "forest", "knn", "lda", "qda"),
    *("mahalanobis", "bayes", "kernel-bayes", "tree", "som"),
)
REGRESSION_BASELINES = ("ridge", "knn", "forest")

Text = str | None
Texts = list[str] | None


def panel(title: str) -> Callable[..., Any]:
    def option(names: str, metavar: str | None, text: str, **more: Any) -> Any:
        return typer.Option(
            *names.split(), metavar=metavar, help=text, rich_help_panel=title, **more
        )

    return option


_estimate = panel("The estimate")
_setting = panel("Settings: one value fixes a setting, and a list such as 1,10,100 is tried")
_decision = panel("Decisions")
_output = panel("Output")

AsJson = Annotated[bool, _output("--json", None, "Print one JSON object in place of tables.")]
Report = Annotated[Path | None, _output("--report", "FILE.html", "Also write a page with plots.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by pqsvm.")]
Figures = Annotated[
    Path | None, _output("--figures", "FOLDER", "Also write each plot as SVG and PNG.")
]
IndexBase = Annotated[
    int | None,
    typer.Option(
        min=0, max=1, metavar="0|1", help="A LIBSVM file's first index, for a model from Python."
    ),
]
GroupRule = Annotated[
    Text, _estimate("--group-rule", "RULE", "Also judge whole groups: any or majority.")
]
Seed = Annotated[int, _estimate("--seed", "N", "The seed of all random choices.", min=0)]
Importance = Annotated[
    bool, _estimate("--importance", None, "Find how much each column matters on the test rows.")
]
Permutations = Annotated[
    int | None,
    _estimate(
        "--permutations",
        "N",
        "Get a p-value against chance from N runs on shuffled labels.",
        min=1,
        max=1_000_000,
    ),
]


@dataclass
class Outputs:
    as_json: AsJson = False
    report: Report = None
    figures: Figures = None
    predictions: Annotated[
        Path | None,
        _output("--predictions", "FILE.csv", "Also write each tested row's score and fold."),
    ] = None

    @property
    def has_pictures(self) -> bool:
        return bool(self.report or self.figures)


@dataclass
class Extras:
    """What fit and evaluate can add to one machine's estimate."""

    probability: Annotated[
        bool, _decision("--probability", None, "Give probabilities, and check their calibration.")
    ] = False
    sensitivity: Annotated[
        Text,
        _decision("--sensitivity", "0.9", "Set the threshold to find this share of positives."),
    ] = None
    specificity: Annotated[
        Text, _decision("--specificity", "0.9", "Set it to clear this share of the other rows.")
    ] = None
    importance: Importance = False
    permutations: Permutations = None


@dataclass
class Validating:
    target: Annotated[
        Text, _estimate("--target -t", "COLUMN", "The true labels. Default: the model's target.")
    ] = None
    positive: Annotated[
        Text, _estimate("--positive", "LABEL", "The class that sensitivity refers to.")
    ] = None
    group: Annotated[
        Text, _estimate("--group", "COLUMN", "The subject of each row, for the intervals.")
    ] = None
    group_rule: GroupRule = None
    group_truth: Annotated[
        Text, _estimate("--group-truth", "COLUMN", "Each group's true label, for --group-rule.")
    ] = None
    importance: Importance = False
    permutations: Permutations = None
    seed: Seed = 0


@dataclass
class Estimating:
    cv: Annotated[
        Text,
        _estimate(
            "--cv", "FOLDS", "5, 3x20, loo or holdout. The default depends on the number of rows."
        ),
    ] = None
    test: Annotated[Path | None, _estimate("--test", "FILE", "Test on this file instead.")] = None
    group_rule: GroupRule = None
    seed: Seed = 0
    scheduler: Annotated[
        Text, _estimate("--scheduler", "ADDRESS", "Spread the fits over this Dask cluster.")
    ] = None


@dataclass
class Settings:
    kernel: Annotated[Texts, _setting("--kernel", "LIST", ", ".join(KERNELS) + ".")] = None
    C: Annotated[
        Texts, _setting("--C -C", "LIST", "How closely to fit the rows; inf for a hard margin.")
    ] = None
    gamma: Annotated[Texts, _setting("--gamma", "LIST", "The kernel's gamma, or scale.")] = None
    degree: Annotated[Texts, _setting("--degree", "LIST", "The degree of poly.")] = None
    coef0: Annotated[
        Texts, _setting("--coef0", "LIST", "The constant of poly and sigmoid. Default: 1.")
    ] = None
    epsilon: Annotated[
        Texts,
        _setting("--epsilon", "LIST", "Regression: errors to ignore, in deviations of the target."),
    ] = None
    p: Annotated[
        Texts,
        _setting(
            "--p",
            "LIST",
            "The positive class's norm, 1 to inf. It measures inputs, not the penalty: "
            "inf gives sparse weights. Default: 2.",
        ),
    ] = None
    q: Annotated[Texts, _setting("--q", "LIST", "The other side's norm. Default: p.")] = None
    class_norms: Annotated[
        Texts, _setting("--class-norms", "A=1,B=inf", "A norm for each class. Repeat to try more.")
    ] = None
    loss: Annotated[Texts, _setting("--loss", "LIST", ", ".join(LOSSES) + ".")] = None
    code: Annotated[Texts, _setting("--code", "LIST", ", ".join(CODES) + ".")] = None
    scale: Annotated[Texts, _setting("--scale", "LIST", ", ".join(SCALINGS) + ".")] = None
    class_weight: Annotated[
        Texts,
        _setting(
            "--class-weight", "LIST", "balanced (the default), none or A=5,B=1. Repeat to try more."
        ),
    ] = None
    costs: Annotated[
        Texts,
        _decision(
            "--costs",
            "A=5,B=1",
            "The cost of missing each class; A:B=5 is that of calling an A row B. Others cost 1.",
        ),
    ] = None
    score: Annotated[
        Text,
        _setting(
            "--score",
            "NAME",
            f"Tune for {', '.join(SCORES)}; or {', '.join(REGRESSION_SCORES)}. Default: the first.",
        ),
    ] = None
    landmarks: Annotated[
        int | None,
        _setting("--landmarks", "M", "Approximate kernels with M rows, for large files.", min=1),
    ] = None


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the dataclass."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    flat = [
        inner.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for p in own
        for inner in (
            inspect.signature(p.annotation).parameters.values() if p.name in groups else [p]
        )
    ]

    @wraps(command)
    def gathered(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    gathered.__dict__["__signature__"] = inspect.Signature(flat)
    gathered.__annotations__ = {p.name: p.annotation for p in flat}
    return gathered
