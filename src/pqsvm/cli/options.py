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
SCORES = ("accuracy", "balanced_accuracy", "f1_macro", "matthews_corrcoef", "roc_auc")
BASELINES = ("knn", "lda", "qda", "mahalanobis", "bayes", "kernel-bayes", "tree", "som")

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
_output = panel("Output")

AsJson = Annotated[bool, _output("--json", None, "Print one JSON object in place of tables.")]
Report = Annotated[Path | None, _output("--report", "FILE.html", "Also write a page with plots.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by pqsvm.")]


@dataclass
class Estimating:
    cv: Annotated[
        Text,
        _estimate(
            "--cv", "FOLDS", "5, 3x20, loo or holdout. The default depends on the number of rows."
        ),
    ] = None
    test: Annotated[Path | None, _estimate("--test", "FILE", "Test on this file instead.")] = None
    group_rule: Annotated[
        Text, _estimate("--group-rule", "RULE", "Also judge whole groups: any or majority.")
    ] = None
    seed: Annotated[int, _estimate("--seed", "N", "The seed of all random choices.", min=0)] = 0
    scheduler: Annotated[
        Text, _estimate("--scheduler", "ADDRESS", "Spread the fits over this Dask cluster.")
    ] = None


@dataclass
class Settings:
    kernel: Annotated[Texts, _setting("--kernel", "LIST", ", ".join(KERNELS) + ".")] = None
    C: Annotated[
        Texts, _setting("--C -C", "LIST", "The cost of errors; inf for a hard margin.")
    ] = None
    gamma: Annotated[Texts, _setting("--gamma", "LIST", "The kernel's gamma, or scale.")] = None
    degree: Annotated[Texts, _setting("--degree", "LIST", "The degree of poly.")] = None
    coef0: Annotated[
        Texts, _setting("--coef0", "LIST", "The constant of poly and sigmoid. Default: 1.")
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
        Texts, _setting("--class-weight", "LIST", "none, balanced, or A=5,B=1. Repeat to try more.")
    ] = None
    score: Annotated[str, _setting("--score", "NAME", f"Tune for {', '.join(SCORES)}.")] = (
        "accuracy"
    )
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
