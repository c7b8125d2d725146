"""The figures of a finished run, as `results.json` and `--json` give them."""

from densedet.data.location import Location
from densedet.metrics.scorer import Metrics, Protocol
from densedet.settings import Settings


class Coverage(Settings):
    expected: int
    scored: int
    failed: int


class Summary(Settings):
    format_version: int = 1
    metrics: Metrics
    undefined: dict[str, str]
    """Why each null metric is null."""
    protocol: Protocol
    images: Coverage
    complete: bool
    """No more photos failed than was allowed."""
    failures: dict[str, str]
    objects: int
    merger: str
    generated: bool
    verified: bool
    seconds: float
    worker_seconds: dict[str, float]
    """By stage, summed over the workers."""
    report: Location
