"""Needleman-Wunsch alignment of what is planned with what is seen: a shelf's facings, or a bay's shelves."""

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled

_PAIR, _DROP, _SKIP = 0, 1, 2


@compiled
def align(scores: Floats, drops: Floats, skips: Floats, trims: Floats) -> tuple[float, Ints]:
    """The best order-keeping alignment of N planned items with M seen ones, and its score.

    `scores` (N x M) is the gain of each pair. `drops` (N x M+1) is the cost of leaving a planned item out just before a
    seen one, or after the last. Leaving a seen item out costs `skips` (M), or `trims` before or after all planned ones.

    For each planned item the result has 2j + 1 if it is paired with seen item j, and 2j if it is dropped before j.
    """
    planned, seen = scores.shape
    best = np.zeros(seen + 1)
    moves = np.full((planned + 1, seen + 1), _SKIP, np.int8)
    for j in range(seen):
        best[j + 1] = best[j] - trims[j]
    for i in range(planned):
        diagonal = best[0]
        best[0] -= drops[i, 0]
        moves[i + 1, 0] = _DROP
        for j in range(seen):
            paired, dropped = diagonal + scores[i, j], best[j + 1] - drops[i, j + 1]
            skipped = best[j] - (trims[j] if i == planned - 1 else skips[j])
            diagonal, best[j + 1] = best[j + 1], max(paired, dropped, skipped)
            # Ties go to the earliest pairs: a short run of a product fills its first places.
            if skipped < best[j + 1]:
                moves[i + 1, j + 1] = _DROP if dropped == best[j + 1] else _PAIR

    places = np.zeros(planned, np.int64)
    i, j = planned, seen
    while i:
        move = moves[i, j]
        if move != _DROP:
            j -= 1
        if move != _SKIP:
            i -= 1
            places[i] = 2 * j + (move == _PAIR)
    return float(best[seen]), places


@compiled
def overlap_scores(scores: Floats, planned_starts: Ints, seen_starts: Ints, drop: float, skips: Floats) -> Floats:
    """The score of each planned sequence with each seen one, where either may run past the other's ends.

    `scores` and `skips` are those of all the sequences joined. The starts end with the total length.
    """
    result = np.zeros((len(planned_starts) - 1, len(seen_starts) - 1))
    for a in range(result.shape[0]):
        for b in range(result.shape[1]):
            start, stop = seen_starts[b], seen_starts[b + 1]
            block = scores[planned_starts[a] : planned_starts[a + 1], start:stop]
            drops = np.zeros((len(block), stop - start + 1))
            drops[:, 1:-1] = drop
            result[a, b] = align(block, drops, skips[start:stop], np.zeros(stop - start))[0]
    return result
