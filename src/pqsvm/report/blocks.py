"""The pieces of a result, which the terminal and the page each lay out in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Block:
    """A titled table of plain text. Its first `n_names` columns are words, the rest figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    footnote: str = ""
    n_names: int = 1
    warnings: Sequence[str] = ()
