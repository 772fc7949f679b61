"""Finding the subjects that several rows come from, by the data and by the columns' names.

A model that has trained on some of a subject's rows scores too well on the others. Each column
whose values repeat, and each stem of an id, earns points for the signs of a subject.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pqsvm.study import near_copies
from pqsvm.study.columns import ID_NAME, SUBJECT_NAME, Column, Survey, why_no_feature
from pqsvm.study.likeness import (
    FEWEST_SUBJECTS,
    MANY_SUBJECTS,
    VALUES_PER_CLASS,
    Likeness,
    Rows,
    measure,
)
from pqsvm.study.stems import Stem, likely_stems
from pqsvm.tables.schema import TextColumn
from pqsvm.tables.table import cell_text
from pqsvm.tables.text import factorize, quoted

NEAR_COPIES = "near copies"

_CERTAIN, _DOUBTFUL = 3, 2
# `Likeness.nearer` for near copies (3 points) and for rows that are merely alike (1 point).
_COPIES, _ALIKE = 0.9, 0.7
# `Likeness.agreement` for one target but for some mistakes (2 points) and related ones (1 point).
_ONE_TARGET, _RELATED = 0.85, 0.4
# `Likeness.ordered` from which a number's size means something, as an id's does not.
_ORDERED = 0.7
# The chance that any column of a table of unrelated rows shows a given sign.
_FALSE_ALARMS = 0.002
# In a wide table, ids stand near an edge: this many columns are tried from each.
_FROM_EACH_EDGE = 50

_RECORD_NAME = re.compile(
    r"(sample|specimen|case|record|mrn|mouse|rat|user|customer|speaker|individual|family|pid|uid)"
    r"[\W_]*(no|nr|num|number|code|name)?\W*",
    re.IGNORECASE,
)
# These are constant within a subject, so that the data alone cannot tell them from its id.
_TRAIT_NAME = re.compile(
    r"(^|[\W_])(age|weight|height|mass|bmi|income|salary|dose|score|years?)([\W_]|$)", re.IGNORECASE
)


class Tie(NamedTuple):
    """What ties a subject's rows: a column or its stem, or only their being near copies."""

    column: str | None
    stem: Stem | None = None


class Subjects(NamedTuple):
    """Each row's subject, or -1. Those that are not `certain` call for a second estimate."""

    tie: Tie
    groups: np.ndarray
    names: list[str]
    certain: bool


@dataclass
class _Candidate:
    column: str
    stem: Stem | None
    codes: np.ndarray
    names: list[str]
    is_number: bool
    looks_like_id: bool
    points: int = 0
    why: str = ""


def find_subjects(
    survey: Survey, y: np.ndarray, n_classes: int, chosen: Collection[str], notes: list[str]
) -> Subjects | None:
    """Return the subjects, if there are any, and leave their ids out of the survey's features.

    The user has said what the `chosen` columns are for, so those can only raise a doubt.
    """
    rows = _rows(survey, y, n_classes)
    ranked = _ranked(survey, rows)
    certain = [found for found in ranked if found.points >= _CERTAIN]
    ids = [found for found in certain if found.column not in chosen]
    if ids and (ids[0] is certain[0] or ids[0].looks_like_id):
        best = _outermost(ids)
        _leave_out(survey, [ids[0], *(found for found in ids if found.looks_like_id)])
        notes.append(
            f"{_rows_of(best)} stay in one fold, as with --group: {best.why}, so they seem to "
            f"come from one subject. To undo this, give --use {quoted(best.column)}."
        )
        return Subjects(Tie(best.column, best.stem), best.codes, best.names, True)
    copies = None if certain else near_copies.find_copies(rows)
    if ranked and ranked[0].points >= _DOUBTFUL and not (copies and copies.certain):
        best = ranked[0]
        notes.append(
            f"{_rows_of(best)} may come from one subject: {best.why}. If so, an estimate that "
            f"parts them is too high. Settle it with --group COLUMN or --group none."
        )
        return Subjects(Tie(best.column, best.stem), best.codes, best.names, False)
    return copies and _of_copies(copies, notes)


def check_groups(
    survey: Survey,
    y: np.ndarray,
    n_classes: int,
    chosen: Collection[str],
    groups: np.ndarray | None,
    notes: list[str],
) -> None:
    """Given the user's own groups, leave out plain ids, and say if subjects are parted."""
    ranked = _ranked(survey, _rows(survey, y, n_classes))
    ids = [found for found in ranked if found.points >= _CERTAIN and found.looks_like_id]
    _leave_out(survey, [found for found in ids if found.column not in chosen])
    if ids and groups is not None and not _contains(groups, ids[0].codes):
        notes.append(
            f"Warning: the estimate may be too high. {_rows_of(ids[0])} seem to come from one "
            "subject, but --group parts them. Without --group they stay in one fold."
        )


def _rows(survey: Survey, y: np.ndarray, n_classes: int) -> Rows:
    return Rows({name: column.values for name, column in survey.features().items()}, y, n_classes)


def _leave_out(survey: Survey, ids: list[_Candidate]) -> None:
    survey.left_out.update({found.column: "subject id" for found in ids})


def _rows_of(found: _Candidate) -> str:
    if found.stem is None:
        return f"Rows that share a value of {quoted(found.column)}"
    return f"Rows that share a stem of {quoted(found.column)}, such as {quoted(found.names[0])},"


def _of_copies(copies: near_copies.Copies, notes: list[str]) -> Subjects | None:
    fact = f"{'Most' if copies.certain else 'Many'} rows have near copies, as repeated samples do."
    if copies.certain:
        notes.append(f"{fact} Each row stays in one fold with its copies; --group none undoes it.")
    else:
        # Without groups there is no second estimate to draw the eye.
        lead = "Warning: the estimate may be too high. " * (copies.groups is None)
        notes.append(
            f"{lead}{fact} If that is what they are, an estimate that parts them is too high. "
            "Settle it with --group COLUMN or --group none."
        )
    return None if copies.groups is None else Subjects(Tie(None), copies.groups, [], copies.certain)


def _ranked(survey: Survey, rows: Rows) -> list[_Candidate]:
    """Return the candidates with their points, the likeliest first."""
    names = [
        name for name, column in survey.columns.items() if column.n_distinct >= FEWEST_SUBJECTS
    ]
    tried = {name for name in names if ID_NAME.search(name) or SUBJECT_NAME.fullmatch(name)}
    for order in (names, names[::-1]):
        possible = (name for name in order if _may_be_id(survey.columns[name]))
        tried.update(islice(possible, _FROM_EACH_EDGE))
    candidates = [
        candidate
        for name in names
        if name in tried
        for candidate in _candidates(survey.columns[name])
    ]
    least_z = -ndtri(_FALSE_ALARMS / max(len(candidates), 1))
    for found in candidates:
        count_copies = found.looks_like_id or not found.is_number
        _judge(found, measure(rows, found.codes, found.column, count_copies), rows, least_z)
    return sorted(candidates, key=_rank)


def _rank(found: _Candidate) -> tuple[int, ...]:
    """Of equals, a column with fewer values merges subjects, and a stem with more splits them."""
    is_stem = found.stem is not None
    n_values = len(found.names) * (1 if is_stem else -1)
    return -found.points, not found.looks_like_id, found.is_number, is_stem, n_values


def _may_be_id(column: Column) -> bool:
    if isinstance(column.kind, TextColumn):
        return True
    if column.kind.unit or _TRAIT_NAME.search(column.kind.name):
        return False
    # 12.1 and 12.2 may be two samples of subject 12.
    decimals = int(column.n_distinct == len(column.values))
    return np.array_equal(column.values, column.values.round(decimals), equal_nan=True)


def _candidates(column: Column) -> Iterator[_Candidate]:
    """Yield the column and its stems, where they divide the rows as subjects might."""
    name, is_number = column.kind.name, not isinstance(column.kind, TextColumn)
    if isinstance(column.kind, TextColumn):
        names, codes = list(column.kind.categories), column.values
        is_code = all(re.fullmatch(r"[^\d\s]*[^\W\d]\S*\d\S*", text) for text in names)
    else:
        values, codes = np.unique(column.values, return_inverse=True)
        names = [cell_text(value) for value in values[: column.n_distinct].tolist()]
        codes = np.where(column.present, codes, -1)
        is_code = bool(codes[0] == 0 and np.isin(np.diff(column.values), (0, 1)).all())
        is_code &= bool(values[0] in (0, 1) or values[0] % 100 == 1)
    left_out = why_no_feature(column)
    whole = _Candidate(name, None, codes, names, is_number, False)
    named = bool(ID_NAME.search(name) or SUBJECT_NAME.fullmatch(name))
    whole.looks_like_id = named or is_code or bool(_RECORD_NAME.fullmatch(name))
    whole.looks_like_id |= left_out in ("code", "row id")
    if _named_subject(whole) or _divides_evenly(codes, whole.looks_like_id):
        yield whole
    all_differ = len(names) == len(codes)
    if left_out in ("dates", "times", "free text") or not (whole.looks_like_id or all_differ):
        return
    seen: set[int] = set()
    for stem in likely_stems(names):
        stems, of_name = factorize(map(stem.of, names))
        stem_codes = np.where(codes < 0, -1, of_name[codes])
        if (key := hash(of_name.tobytes())) not in seen and len(stems) < len(names):
            seen.add(key)
            if _divides_evenly(stem_codes, whole.looks_like_id):
                yield _Candidate(name, stem, stem_codes, stems, is_number, whole.looks_like_id)


def _divides_evenly(codes: np.ndarray, looks_like_id: bool) -> bool:
    """Whether nearly every row has a value, several values repeat, and none is dominant."""
    counts = np.bincount(codes[codes >= 0], minlength=1)
    return bool(
        counts.sum() >= 0.9 * len(codes)
        and (counts > 1).sum() >= FEWEST_SUBJECTS
        and counts.max() <= max(0.5 if looks_like_id else 0.2, 2 / len(counts)) * len(codes)
    )


def _named_subject(found: _Candidate) -> bool:
    """Whether the name alone settles it, for a column in which some of many values repeat."""
    n_values, n_present = len(found.names), (found.codes >= 0).sum()
    if found.stem or not MANY_SUBJECTS <= n_values < n_present:
        return False
    is_id = ID_NAME.search(found.column) and 2 * n_values > n_present
    return bool(is_id or SUBJECT_NAME.fullmatch(found.column))


def _judge(found: _Candidate, likeness: Likeness, rows: Rows, least_z: float) -> None:
    """Give a candidate its points, and the reasons for them."""
    signs = {}
    if likeness.nearer.reaches(_COPIES, least_z):
        signs["they are near copies of each other"] = 3
    elif likeness.nearer.reaches(_ALIKE, least_z):
        signs["they resemble each other"] = 1
    # A good predictor gives the target too, but so do its next values.
    maybe_amount = found.is_number and not found.looks_like_id
    predicts = maybe_amount and not signs and not likeness.beyond_next.reaches(_RELATED, least_z)
    agreement = likeness.agreement
    target = "label" if rows.n_classes else "target"
    if not predicts and len(found.names) >= VALUES_PER_CLASS * rows.n_classes:
        if agreement.reaches(_ONE_TARGET, least_z):
            # A model would look up the label of a word that never has another.
            looked_up = rows.n_classes and not found.is_number and agreement.size == 1
            signs[f"they have the same {target}, or nearly"] = 3 if looked_up else 2
        elif agreement.reaches(_RELATED, least_z):
            signs[f"their {target}s are related"] = 1
    if _named_subject(found):
        signs["the column is named like an id"] = 2 * _CERTAIN
    elif found.looks_like_id:
        signs["the column looks like an id"] = 1
    found.points, found.why = sum(signs.values()), " and ".join(list(signs)[:2])

    counts = np.bincount(found.codes[found.codes >= 0])
    if len(counts) < MANY_SUBJECTS and not SUBJECT_NAME.fullmatch(found.column):
        found.points = min(found.points - 2, _CERTAIN if found.looks_like_id else _DOUBTFUL)
    if maybe_amount and likeness.ordered >= _ORDERED:
        found.points = 0
    if maybe_amount and 2 * (counts == 1).sum() > len(found.codes):
        found.points = min(found.points, _DOUBTFUL)


def _outermost(certain: list[_Candidate]) -> _Candidate:
    """Return the likeliest candidate, or one that contains it, as patients contain samples."""
    best = certain[0]
    for other in certain[1:]:
        coarser = MANY_SUBJECTS <= len(other.names) < len(best.names)
        if coarser and other.looks_like_id and _contains(other.codes, best.codes):
            best = other
    return best


def _contains(outer: np.ndarray, inner: np.ndarray) -> bool:
    """Whether the rows that share a code of `inner` also share one of `outer`."""
    outer, inner = outer[inner >= 0], inner[inner >= 0]
    return len(np.unique(inner * (outer.max() + 2) + outer + 1)) == len(np.unique(inner))
