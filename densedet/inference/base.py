"""What a run needs of a model, whoever made it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from densedet.boxes import Candidates, Detections, Size, rescaled
from densedet.errors import InputError
from densedet.inference.runtimes.devices import Device, Precision, Runtime
from densedet.media.pixels import Pixels
from densedet.merge import AnyMerger, Em
from densedet.stopwatch import Stopwatch
from densedet.storage.location import Location

FAINT = 0.01
"""Half of a shelf photo's detections score less. No count threshold that calibration tries is so low."""
ALWAYS_KEPT = 300
"""However faint they are, so that AP at SKU-110K's limit of 300 detections is untouched."""


@dataclass(frozen=True, eq=False)
class Proposal:
    """What a network makes of one photo, before merging."""

    picture: Image.Image
    """The photo as the network saw it: upright, resized and in RGB."""
    candidates: Candidates
    """In the picture's pixels."""
    photo: Size
    """Of the upright original."""
    shelf: NDArray[np.float32] | None = None
    """The shelf head's logits: height / 8 x width / 8 (both rounded up) x maps. None without such a head."""
    earlier: tuple[Size, ...] = ()
    """The pictures' sizes in the passes before the last."""


class BasePredictor(ABC):
    """A model that is ready to run. Threads may share one, and a photo's result depends on that photo alone."""

    def __init__(self) -> None:
        self.stopwatch = Stopwatch()

    @abstractmethod
    def propose(self, pixels: Pixels, min_objectness: float) -> Proposal:
        """Run the network on a photo. Raises `PhotoError` if it is no readable picture."""

    def concurrency(self, cores: int) -> int:
        """How many photos must be under way, each in a thread of its own, to keep these cores and the device busy."""
        return cores

    def shelf_maps(self, picture: Image.Image) -> NDArray[np.float32]:
        """As `Proposal.shelf`, for an RGB picture at its own size. Only for a model with a shelf head."""
        raise NotImplementedError

    def detect(self, photo: bytes | Pixels, merger: AnyMerger) -> Detections:
        """The objects in a photo, in pixels of the upright original."""
        proposal = self.propose(photo if isinstance(photo, Pixels) else Pixels(photo), merger.min_objectness)
        return in_photo(merger(proposal.candidates), proposal.candidates.frame, proposal.photo)


class DetectionModel(ABC):
    @property
    def kept_as(self) -> str | None:
        """The suffix of the file that `keep` writes. None for a model that can only be opened by its name again."""
        return None

    def keep(self, file: Location) -> None:
        """Write a copy for `open_kept`."""
        self.save(file)

    @property
    @abstractmethod
    def classes(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def count_thresholds(self) -> dict[str, float]:
        """By `merger.key`: each merger scores in its own way, and so does each of its settings."""

    @property
    def default_merger(self) -> AnyMerger:
        return Em()

    @property
    def has_shelf_head(self) -> bool:
        """Whether its proposals have `shelf`."""
        return False

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of what decides the candidates. Calibrating a model leaves it unchanged."""

    @abstractmethod
    def runtime(self, device: Device, precision: Precision = "auto") -> Runtime:
        """The fastest way to run on such a device, which need not be in this machine.

        Call it before sending the model to workers: a model may export itself here, and then carries the export along.
        """

    @abstractmethod
    def predictor(self, runtime: Runtime | None = None, threads: int | None = None) -> BasePredictor:
        """By default on the CPU's fastest runtime. `threads` work on each photo: by default, one for each core."""

    def require_storable(self, path: Location) -> None:  # noqa: B027
        """Raise `InputError` if `save` cannot write such a file."""

    def save(self, path: Location, count_thresholds: dict[str, float] | None = None) -> None:
        """Write the model, with other thresholds if they are given."""
        raise NotImplementedError

    def count_threshold(self, merger: AnyMerger | None = None) -> float:
        """The threshold that was chosen for these very settings. By default, for the model's own merger."""
        if (key := (merger or self.default_merger).key) not in self.count_thresholds:
            raise InputError(
                f"The model has no count threshold for the merger {key}. Choose one with `densedet calibrate` and "
                "the same merger, or pass --count-threshold."
            )
        return self.count_thresholds[key]


def in_photo(detections: Detections, frame: Size, photo: Size) -> Detections:
    """Move detections, best first, from the network's input onto the original photo, and drop the faint tail."""
    kept = detections[: max(np.count_nonzero(detections.scores >= FAINT), ALWAYS_KEPT)]
    return replace(kept, boxes=rescaled(kept.boxes, frame, photo).clip(0, (*photo, *photo)))
