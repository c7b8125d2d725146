"""How much the metrics would vary with another draw of photos.

Photos are resampled by their position, from a fixed seed. So two runs on the same photos get the same draws, and the
difference of their deviations is a paired bootstrap.
"""

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled
from densedet.evaluation.matching import IOU_THRESHOLDS

RESAMPLES = 1000
_BLOCK = 256
"""Photos that are resampled at once."""


class Bootstrap:
    """AP is resampled from score histograms. That is close enough for deviations, which are added to the exact AP."""

    def __init__(self, photos: int, classes: int) -> None:
        self._rng = np.random.default_rng(0)
        self._photos, self._photos_left, self._draws_left = photos, photos, np.full(RESAMPLES, photos)
        self._bins = min(max(1024 // max(classes, 1), 4), 96)
        self._edges: Floats | None = None
        self._waiting: list[tuple[np.ndarray, Ints, int]] = []
        # The first row of each sum has every photo once; the others are the resamples.
        self._histograms = np.zeros((1 + RESAMPLES, classes, 2, len(IOU_THRESHOLDS), self._bins), np.float32)
        self._positives, self._errors = np.zeros((1 + RESAMPLES, classes)), np.zeros((1 + RESAMPLES, 3))

    def add(self, records: np.ndarray, positives: Ints, count_error: int) -> None:
        """Add a photo: its `ranking.RECORD`s, its number of labels in each class, and its signed count error."""
        self._waiting.append((records, positives, count_error))
        if len(self._waiting) == min(_BLOCK, self._photos_left):
            self._resample()

    def deviations(self) -> dict[str, Floats]:
        """For each metric, every resample's value minus the value on the photos as they are."""
        absolute, squared, signed = (self._errors / self._photos).T
        values = {"mae": absolute, "rmse": np.sqrt(squared), "bias": signed}
        if self._positives[0].any():
            values["ap"] = np.array(
                [_average_precision(*row) for row in zip(self._histograms, self._positives, strict=True)]
            )
        return {name: value[1:] - value[0] for name, value in values.items()}

    def _resample(self) -> None:
        records, positives, errors = zip(*self._waiting, strict=True)
        count, self._waiting = len(records), []
        draws = self._rng.binomial(self._draws_left, count / self._photos_left)
        self._draws_left, self._photos_left = self._draws_left - draws, self._photos_left - count
        weights = np.vstack([np.ones(count), self._rng.multinomial(draws, np.full(count, 1 / count))])

        block, owners = (
            np.concatenate(records, dtype=records[0].dtype),
            np.repeat(np.arange(count), list(map(len, records))),
        )
        if self._edges is None:
            self._edges = _edges(block["key"][block["hits"] & 1 == 1], self._bins)
        each = np.zeros((count, *self._histograms.shape[1:]), np.float32)
        _fill(each, owners, block["label"], np.searchsorted(self._edges, block["key"]), block["hits"], block["ignored"])
        self._histograms += np.tensordot(weights.astype(np.float32), each, 1)
        self._positives += weights @ np.array(positives)
        self._errors += weights @ np.stack([np.abs(errors), np.square(errors), errors], axis=1)


def interval(value: float, deviations: Floats) -> tuple[float, float]:
    """The central 95% of the resampled values."""
    low, high = value + np.nanpercentile(deviations, [2.5, 97.5])
    return float(low), float(high)


def _edges(keys_of_hits: Floats, bins: int) -> Floats:
    """Most follow the first photos' hits. Some are evenly spaced, in case later photos score differently."""
    even = np.linspace(-1, 0, bins // 4)
    return np.sort(np.append(even, np.quantile(np.append(keys_of_hits, even), np.linspace(0, 1, bins - 1 - len(even)))))


@compiled
def _fill(histograms: np.ndarray, owners: Ints, labels: Ints, bins: Ints, hits: Ints, ignored: Ints) -> None:
    for row in range(len(owners)):
        for threshold in range(len(IOU_THRESHOLDS)):
            histograms[owners[row], labels[row], 0, threshold, bins[row]] += hits[row] >> threshold & 1
            histograms[owners[row], labels[row], 1, threshold, bins[row]] += 1 - (ignored[row] >> threshold & 1)


def _average_precision(histograms: np.ndarray, positives: Floats) -> float:
    if not (labelled := positives > 0).any():
        return np.nan
    right, judged = histograms[labelled].astype(np.float64).swapaxes(0, 1)
    precision = right.cumsum(-1) / np.maximum(judged.cumsum(-1), 1)
    envelope = np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]
    return float(((right * envelope).sum(-1) / positives[labelled, None]).mean())
