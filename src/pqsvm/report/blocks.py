"""The pieces of a result, which the terminal and the page each lay out in their own way."""

from dataclasses import dataclass
from math import isnan
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pqsvm.metrics import Estimate


@dataclass(frozen=True)
class Block:
    """A titled table of plain text. Its first `n_names` columns are words, the rest figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    footnote: str = ""
    n_names: int = 1


def percent(share: float) -> str:
    """Write a share as "96.7%"."""
    return "–" if isnan(share) else f"{share:.1%}"


def with_interval(estimate: "Estimate") -> str:
    """Write an estimate as "96.7% (92.4–98.6)"."""
    interval = f" ({100 * estimate.low:.1f}–{100 * estimate.high:.1f})" if estimate.n else ""
    return percent(estimate.value) + interval


def setting_text(value: Any) -> str:
    """Write a setting's value as it is typed on the command line."""
    if isinstance(value, dict):
        return ",".join(f"{name}={setting_text(entry)}" for name, entry in value.items())
    if isinstance(value, list):
        return ", ".join(map(setting_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else "none" if value is None else str(value)
