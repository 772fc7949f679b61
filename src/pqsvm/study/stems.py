"""The part of an id that several rows share, such as "M300" of "M300_1" and "M300_2"."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

# An id divides at its punctuation, and perhaps also where letters meet digits.
_PATTERNS = (r"[^\W_]+", r"\d+|[^\W\d_]+")
# An id with more parts is a hash.
_MOST_PARTS = 12
# A useful stem leaves at most this share of different values among ids that sort together.
_FEWER, _WINDOW = 0.97, 2_000


class Stem(NamedTuple):
    """A slice of the parts of an id that match `pattern`; or else all but its final `digits`."""

    pattern: str = ""
    start: int = 0
    stop: int | None = None
    digits: int = 0

    def of(self, text: str) -> str:
        if self.digits:
            return text[: -self.digits] or text
        parts = list(re.finditer(self.pattern, text))[self.start : self.stop]
        return text[parts[0].start() : parts[-1].end()] if parts else text


def likely_stems(ids: Sequence[str]) -> Iterator[Stem]:
    """Yield the ways in which these different, sorted ids may share a stem."""
    # Cutting every id is slow, so two samples rule out the ways that are repeated or useless.
    spread, together = ids[:: 1 + len(ids) // 200], ids[len(ids) // 2 :][:_WINDOW]
    together = ids if len(ids) <= 2 * _WINDOW else together
    tried = {tuple(spread)}
    for pattern in _PATTERNS:
        n_parts = max(len(re.findall(pattern, text)) for text in spread)
        # The replicate may follow the subject, come before it, or do both.
        for cut in range(1, n_parts if n_parts <= _MOST_PARTS else 0):
            for stem in (Stem(pattern, 0, cut), Stem(pattern, cut), Stem(pattern, cut, cut + 1)):
                stems = tuple(map(stem.of, spread))
                if stems not in tried and len(set(stems)) > 2:
                    tried.add(stems)
                    if len(set(map(stem.of, together))) < _FEWER * len(together):
                        yield stem
    for digits in (1, 2):
        if _counts_replicates(together, digits):
            yield Stem(digits=digits)


def _counts_replicates(ids: Sequence[str], digits: int) -> bool:
    """Whether the last digits count up under each stem, as in 1011, 1012, 1021 and 1022."""
    if not all(len(text) > digits and text[-digits:].isdecimal() for text in ids):
        return False
    endings = np.array([int(text[-digits:]) for text in ids])
    _, stems, sizes = np.unique(
        [text[:-digits] for text in ids], return_inverse=True, return_counts=True
    )
    # Plain serial numbers count up too, but through every ending.
    return len(set(endings)) < 10**digits and (endings <= sizes[stems]).mean() > 0.9
