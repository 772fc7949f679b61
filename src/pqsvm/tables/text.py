"""Users' words: matching names and categories however they were typed, and showing them safely."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?"}
    | {"#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
)
# Words that can be a category in a text column, but among numbers only mean "no value".
NO_NUMBER = MISSING | {"-", "--", "–", "—", ".", "missing", "n.a."}
_MOST_LISTED = 8
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def quoted(text: str) -> str:
    """Quote a cell or a name for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Sequence[str], most: int = _MOST_LISTED) -> str:
    """Join the first few of `texts`, and count the rest."""
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def at_most(notes: list[str], most: int = 8) -> list[str]:
    """Return the first few of the notes on single columns, and count the rest."""
    if len(notes) <= most + 1:
        return notes
    return [*notes[:most], f"There are {len(notes) - most:,} more such notes on other columns."]


def counted(count: int, noun: str) -> str:
    """Return, say, "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}" + "s" * (count != 1)


def value_key(text: str) -> str:
    """Return what is left of a value without its letter case, spacing, final stop or ".0"."""
    words = " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").casefold().split())
    whole = re.fullmatch(r"\+?(-?\d+)(?:[.,]0{1,2})?", words)
    return whole[1] if whole else words.removesuffix(".") or words


def name_key(name: str) -> str:
    """Return what "Body mass (g)" and "body_mass_g" have in common."""
    return re.sub(r"[\s_()\[\]]+", "", value_key(name))


def suggestion(name: str, choices: Sequence[str]) -> str:
    """Return a sentence that offers the nearest of `choices`, or lists them."""
    by_key = {name_key(choice): choice for choice in choices}
    nearest = difflib.get_close_matches(name_key(name), by_key, n=1)
    if nearest:
        return f"Did you mean {quoted(by_key[nearest[0]])}?"
    names = [quoted(choice) for choice in choices]
    if len(names) <= _MOST_LISTED:
        return f"There are: {listed(names)}."
    # A table's target is often its last column.
    return f"There are: {listed(names)}, of which the last is {names[-1]}."


def factorize(texts: Iterable[str]) -> tuple[list[str], np.ndarray]:
    """Return the distinct texts in order of appearance, and each text's place among them."""
    places: dict[str, int] = {}
    codes = np.array([places.setdefault(text, len(places)) for text in texts], dtype=np.intp)
    return list(places), codes


def find_categories(texts: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the sorted categories, each in its commonest spelling, and the pairs merged."""
    spellings, codes = factorize(texts)
    counts = np.bincount(codes).tolist()
    commonest: dict[str, tuple[str, int]] = {}
    categories, merged = [], []
    for count, spelling in sorted(zip(counts, spellings, strict=True), key=lambda pair: -pair[0]):
        key = value_key(spelling)
        if key in MISSING:
            continue
        usual, usual_count = commonest.setdefault(key, (spelling, count))
        # Case is the meaning in the letters "a" and "A", and in the genotypes "AA", "Aa" and "aa".
        one_letter = key.isalpha() and len(set(key)) == 1 and len(spelling) <= 2
        if usual == spelling or (one_letter and (len(key) == 2 or 20 * count >= usual_count)):
            categories.append(spelling)
        else:
            merged.append((spelling, usual))
    return sorted(categories, key=_natural_order), merged


def category_codes(texts: Sequence[str], categories: Sequence[str]) -> np.ndarray:
    """Return each text's place in `categories`: -1 if it is missing, and -2 if it is unknown."""
    exact = {category: code for code, category in enumerate(categories)}
    loose = dict.fromkeys(MISSING, -1) | {value_key(text): code for text, code in exact.items()}
    spellings, codes = factorize(texts)
    found = [exact[text] if text in exact else loose.get(value_key(text), -2) for text in spellings]
    return np.array(found, dtype=np.intp)[codes]


def _natural_order(text: str) -> tuple[int, float, str, str]:
    key = value_key(text)
    if re.fullmatch(r"-?\d+(\.\d+)?", key):
        return 0, float(key), key, text
    return 1, 0.0, re.sub(r"\d+", lambda digits: digits[0].zfill(20), key), text
