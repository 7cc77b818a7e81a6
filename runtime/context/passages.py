"""Finding the passages of a long text that match a query, in any language."""

import re
from collections import Counter
from itertools import islice

from mullover.runtime.context.similarity import words

_AROUND, _PASSAGE, _OVERLAP = 200, 600, 100


def matching(text: str, query: str, start: int, limit: int) -> list[tuple[int, int]]:
    """Up to `limit` spans from `start` on: those around the query as it is written, in order, or
    else those that have most of its rarer words, best first."""
    exact = re.compile(r"\s+".join(map(re.escape, query.split())), re.I)
    spans: list[tuple[int, int]] = []
    while len(spans) < limit and (found := exact.search(text, spans[-1][1] if spans else start)):
        spans.append((max(found.start() - _AROUND, 0), min(found.end() + _AROUND, len(text))))
    return spans or list(islice(_by_words(text, query, start), limit))


def _by_words(text: str, query: str, start: int) -> list[tuple[int, int]]:
    if not (wanted := words(query, numbers=True)):
        return []
    # Only a passage with the stem of a wanted word is worth splitting into words.
    stems = re.compile("|".join(map(re.escape, wanted)), re.I)
    shared = {
        at: wanted & words(text[at : at + _PASSAGE], numbers=True)
        for at in range(start, len(text), _PASSAGE - _OVERLAP)
        if stems.search(text, at, at + _PASSAGE)
    }
    counts = Counter(word for found in shared.values() for word in found)
    scores = {at: sum(1 / counts[word] for word in found) for at, found in shared.items() if found}
    return [
        (at, min(at + _PASSAGE, len(text))) for at in sorted(scores, key=lambda at: -scores[at])
    ]
