"""Finding the row of column names among the first rows of a file, and the rows that go with it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median_high

from pqsvm.tables.table import TRANSPOSE_ADVICE
from pqsvm.tables.text import MISSING, NO_NUMBER, name_key, quoted

Row = tuple[int, list[str]]

_NUMERIC = re.compile(r"[+-]?[$€£¥]?[.,]?\d[\d.,]*([eE][+-]?\d+)?%?")
_ORANGE_TYPES = re.compile(r"[cdst]?|continuous|discrete|string|text|time|basket|\S+( \S+)+")
_ORANGE_FLAGS = re.compile(r"((class|meta|ignore|weight|[cmiw]|\S+=\S+) ?)*")
# Qualtrics writes the most: the questions, and then their ids.
_MOST_LABEL_ROWS = 2


@dataclass
class Header:
    """The names, the number of rows before the cases, and what those rows declare by position."""

    names: list[str]
    n_rows: int
    how_read: str = ""
    categorical: list[int] = field(default_factory=list)
    no_features: dict[int, str] = field(default_factory=dict)


def find_header(
    top: list[Row], source: str, line_word: str, expected: Sequence[str], present: bool | None
) -> Header:
    """Read the header. `present` is what the user says of there being one, if anything."""
    rows = [[cell.strip() for cell in cells] for _, cells in top]
    if present is False:
        start = wide_rows(rows)[0]
        names = [str(number) for number in range(1, len(rows[start]) + 1)]
        return Header(names, start, ", with no header")
    keys = {name_key(name) for name in expected}
    start = _header_index(rows, keys)
    names, body = rows[start], rows[start + 1 :]
    header = Header(names, start + 1, f", header on {line_word} {top[start][0]}" * bool(start))
    if present is None and not _has_wanted_names(names, body, keys) and _is_a_case(names, body):
        raise ValueError(
            f"{source} seems to have no header, as its first {line_word} looks like the others. "
            "Add column names, or give --no-header and name the columns by number, from 1. "
            "If these are the names, give --header."
        )
    if present is None and (name := _name_of_a_row(names, body, keys)):
        raise ValueError(f"In {source}, {quoted(name)} seems to name a row. {TRANSPOSE_ADVICE}")
    # NumPy writes its header as a comment.
    names[0] = names[0].removeprefix("# ") if len(names) > 1 else names[0]
    if _has_row_names(names, body):
        names.insert(0, "")
        header.no_features[0] = "row names"
    if n_skipped := _orange_rows(header, body) or _label_rows(names, body):
        lines = " and ".join(str(line) for line, _ in top[start + 1 :][:n_skipped])
        header.how_read += f", without the units or descriptions on {line_word} {lines}"
        header.n_rows += n_skipped
    return header


def is_numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell))


def wide_rows(rows: Sequence[list[str]]) -> list[int]:
    """Return the places of the rows that are too full to be titles or comments."""
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    usual = median_high(widths[len(widths) // 2 :])
    return [index for index, width in enumerate(widths) if 2 * width > usual]


def _header_index(rows: list[list[str]], keys: set[str]) -> int:
    wide = wide_rows(rows)

    def names_found(index: int) -> int:
        cells = rows[index]
        # Some names may be numbers, such as wavelengths, but then the rows above are comments.
        if index != wide[0] and any(map(is_numeric, cells)) and not _is_comment(rows[index - 1]):
            return 0
        return len(keys.intersection(map(name_key, cells))) if keys else 0

    return max(wide, key=lambda index: (names_found(index), not _is_comment_above(rows, index)))


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "!", "%", "//"))


def _is_comment_above(rows: list[list[str]], index: int) -> bool:
    """Whether a row is a comment, and not a header that starts like one."""
    below = rows[index + 1 : index + 2]
    return _is_comment(rows[index]) and any(not any(map(is_numeric, cells)) for cells in below)


def _columns(width: int, body: list[list[str]]) -> dict[int, list[str]]:
    """Return the values of the columns near each edge, which are enough to judge a row by."""
    rows = [cells for cells in body if len(cells) >= width]
    places = range(width) if width <= 60 else [*range(40), *range(width - 20, width)]
    return {
        place: [cells[place] for cells in rows if cells[place].casefold() not in MISSING]
        for place in places
    }


def _mostly_numeric(values: list[str]) -> bool:
    return 2 * sum(map(is_numeric, values)) > len(values)


def _has_wanted_names(names: list[str], body: list[list[str]], keys: set[str]) -> bool:
    """Whether a row has all the wanted names, or the one wanted word is not also below it."""
    places = [place for place, name in enumerate(names) if name_key(name) in keys]
    if len(places) != 1:
        return len(keys) > 1 and len({name_key(names[place]) for place in places}) == len(keys)
    name, place = names[places[0]], places[0]
    return not is_numeric(name) and all(cells[place : place + 1] != [name] for cells in body)


def _is_a_case(names: list[str], body: list[list[str]]) -> bool:
    """Whether the supposed names are like the values under them."""
    if names in ([str(first + n) for n in range(len(names))] for first in (0, 1)):
        return False  # pandas numbers the columns that have no names
    n_like = n_unlike = 0
    for place, values in _columns(len(names), [row for row in body if row != names]).items():
        name = names[place]
        if name.casefold() in MISSING or not values:
            continue
        if _mostly_numeric(values) and not is_numeric(name):
            return False
        if _mostly_numeric(values) or name in values:
            n_like += 1
        elif 2 * len(set(values)) <= len(values):
            n_unlike += 1
    numbers = [float(name) for name in names if re.fullmatch(r"\d+(\.\d+)?", name)]
    # Wavelengths and years are names, and are known by their order.
    in_order = len(numbers) > 5 and numbers in (sorted(set(numbers)), sorted(set(numbers))[::-1])
    return n_like > 2 * n_unlike and not in_order


def _name_of_a_row(names: list[str], body: list[list[str]], keys: set[str]) -> str:
    """Return a wanted name that heads a row of values, as in a table with a case in each column."""
    if name_key(names[0]) in keys:
        repeats = len(names) > 4 and 2 * len(set(names)) <= sum(map(bool, names)) + 1
        return names[0] if repeats else ""
    if keys.isdisjoint(map(name_key, names)):
        return next((cells[0] for cells in body if name_key(cells[0]) in keys), "")
    return ""


def _has_row_names(names: list[str], body: list[list[str]]) -> bool:
    """Whether each row starts with a name of its own that the header skips, as R writes them."""
    longer = [cells for cells in body if len(cells) == len(names) + 1]
    firsts = {cells[0] for cells in longer}
    # A few rows may each have a stray separator, and different first values by chance.
    enough = len(body) >= 10 or (len(body) > 2 and not any(map(is_numeric, firsts)))
    counting = firsts == {str(number) for number in range(1, len(body) + 1)} and len(body) > 2
    return len(firsts) == len(body) and (enough or counting) and any(cells[-1] for cells in longer)


def _orange_rows(header: Header, body: list[list[str]]) -> int:
    """Take in the rows of types and of roles that Orange writes, and return their number."""
    if len(body) < 2 or not all(map(_ORANGE_TYPES.fullmatch, body[0])):
        return 0
    types, flags = body[:2]
    has_flags = all(map(_ORANGE_FLAGS.fullmatch, flags))
    has_flags &= "class" in flags or "meta" in flags or not all(flags)
    if not has_flags and not {"discrete", "continuous"}.intersection(types):
        return 0
    header.categorical = [
        place for place, kind in enumerate(types) if kind in ("d", "discrete") or " " in kind
    ]
    for place, flag in enumerate(flags if has_flags else ()):
        if {"meta", "m", "ignore", "i", "weight", "w"}.intersection(flag.split()):
            header.no_features[place] = "marked as no feature"
    return 1 + has_flags


def _label_rows(names: list[str], body: list[list[str]]) -> int:
    """Count the rows of units or descriptions: words above every column of numbers."""
    columns = _columns(len(names), body[_MOST_LABEL_ROWS:])
    numeric = [place for place, values in columns.items() if _mostly_numeric(values)]
    for count, cells in enumerate(body[:_MOST_LABEL_ROWS]):
        filled = [
            place
            for place in columns
            if place < len(cells) and cells[place].casefold() not in NO_NUMBER
        ]
        words = [cells[place] for place in filled if place in numeric]
        like_a_case = any(cells[place] in columns[place] for place in filled) or any(
            re.match(r"[<>≤≥=~ ]*[+-]?[.,]?\d+(?![/^\d])", word) for word in words
        )
        # One word beside other values is more likely a mistake, which must be reported.
        enough = len(words) > 1 or (words and (len(filled) == 1 or words[0][0] in "(["))
        if like_a_case or not enough:
            return count
    return min(len(body), _MOST_LABEL_ROWS)
