"""The figures of a finished run, as `results.json` and `--json` give them."""

from pydantic import Field

from densedet.evaluation.by_class import ClassScores, Confusion
from densedet.evaluation.label_issues import Doubted
from densedet.evaluation.scorer import Metrics, Protocol
from densedet.formats.labels.health import SKU110K_SPLITS, sku110k_splits
from densedet.formats.parse_report import ParseReport
from densedet.settings import Settings
from densedet.storage.location import Location

PAPER = Metrics(ap=0.492, ap75=0.556, ar300=0.554, precision_at_recall_50=0.834, mae=14.52, rmse=23.99)
"""Soft-IoU with the EM-Merger on SKU-110K's test split (Goldman et al., CVPR 2019)."""
LISTED_CONFUSIONS = 100


class Coverage(Settings):
    expected: int
    scored: int
    failed: int
    reused: int | None = Field(default=None, exclude_if=lambda reused: reused is None)
    """The photos that this command did not run the network for. Only in `eval`."""


class Published(Settings):
    metrics: Metrics
    not_comparable: str | None
    """Why these figures cannot be set against the run's, if they cannot."""

    @classmethod
    def beside(cls, ids: list[str], protocol: Protocol) -> "Published | None":
        """The paper's figures, where the photos are named as SKU-110K's test photos are."""
        if sku110k_splits(ids)["test"] < len(ids):
            return None
        reason = None
        if len(ids) != SKU110K_SPLITS["test"]:
            reason = f"these are {len(ids):,} photos, not the {SKU110K_SPLITS['test']:,} of the test split"
        elif protocol.max_detections != 300:
            reason = "the paper takes 300 detections a photo"
        return cls(metrics=PAPER, not_comparable=reason)


class Summary(Settings):
    format_version: int = 2
    metrics: Metrics
    intervals: dict[str, tuple[float, float]]
    """95%, from resampling the photos."""
    undefined: dict[str, str]
    """Why each null metric is null."""
    protocol: Protocol
    own_threshold: bool = False
    """The count threshold is the model's, not one given by hand."""
    images: Coverage
    complete: bool
    """No more photos failed than was allowed."""
    failures: dict[str, str]
    skipped: tuple[str, ...] = ()
    """Files among the photos that are in no format that is read, such as videos."""
    understood: ParseReport = ParseReport()
    without_predictions: int
    """Photos that have labels and did not fail, yet have no detection at any score."""
    objects: int
    outcomes: dict[str, int] | None
    ap50_costs: dict[str, float] | None = None
    """What AP50 would gain without each kind of error, as TIDE defines them."""
    classes: dict[str, ClassScores] = Field(default_factory=dict)
    confusions: tuple[Confusion, ...] = ()
    """The commonest `LISTED_CONFUSIONS`."""
    label_issues: Doubted | None = None
    paper: Published | None
    merger: str | None = None
    runtime: dict[str, str | None] | None = None
    """The engine, device and precision that really ran the network."""
    generated: bool = False
    verified: bool
    seconds: float
    worker_seconds: dict[str, float] = Field(default_factory=dict)
    """What this command spent on each step, summed over the workers."""
    report: Location | None = None
    tables: dict[str, Location] = Field(default_factory=dict)
    """The files beside the report, by table."""
    photo_folder: Location | None = Field(default=None, exclude_if=lambda folder: folder is None)
    """Where `score` was told that the photos are."""
