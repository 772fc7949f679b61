"""Reading the column that says which group each row is in, and each group's true label."""

from collections.abc import Sequence

import numpy as np

from pqsvm.study.columns import read_categories
from pqsvm.study.stems import Stem
from pqsvm.tables.table import Table
from pqsvm.tables.text import category_codes, counted, factorize, listed, quoted


def read_groups(
    table: Table, name: str, stem: Stem | None, notes: list[str]
) -> tuple[np.ndarray, Sequence[str]]:
    """Return each row's group, and the groups' names."""
    column, codes = read_categories(table, name, notes)
    names = column.categories
    if stem and names:
        names, of_value = factorize(map(stem.of, names))
        codes = np.where(codes < 0, -1, of_value[codes])
    n_alone = int((codes < 0).sum())
    if n_alone > 0.1 * len(codes):
        # Perhaps a name was written only on its first row, and the others would leak.
        raise ValueError(
            f"{table.place(int(codes.argmin()), name)}: {counted(n_alone, 'row')} name "
            "no group. Fill in each row's group, or leave the column out with --ignore."
        )
    rest = f", and {counted(n_alone, 'row')} in none" if n_alone else ""
    notes.append(f"Groups in {quoted(name)}: {len(names):,}{rest}.")
    return with_loners(codes), names


def with_loners(codes: np.ndarray) -> np.ndarray:
    """Give each row that names no group a group of its own."""
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def read_group_truth(table: Table, name: str, groups: np.ndarray, labels: list[str]) -> np.ndarray:
    """Return each row's group's label, which need only be written on one of the group's rows."""
    texts = table.texts(name)
    codes = category_codes(texts, labels)
    of_group = np.full(groups.max() + 1, -1)
    np.maximum.at(of_group, groups, codes)
    truth = of_group[groups]
    for wrong, cause in (
        (codes == -2, f"is not one of the classes ({listed(labels)})"),
        (truth < 0, "leaves the row's group without a label"),
        ((codes >= 0) & (codes != truth), "differs from another row of the same group"),
    ):
        if wrong.any():
            row = int(wrong.argmax())
            raise ValueError(f"{table.place(row, name)}: {quoted(texts[row])} {cause}.")
    return truth
