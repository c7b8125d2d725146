"""Two checks of the survey that need no labels, on a set of real photos.

python -m benchmarks.shelves SET

The tilt: each assessed photo is turned by 5 degrees, and run again. The control: the detections on one product are
removed while its pixels are kept, which should make no gap.
"""

import json
import sys
from collections import Counter

import numpy as np
from PIL import Image

from densedet.boxes import Detections, Size, mostly_shared
from densedet.inference.file import Model
from densedet.merge import Em
from densedet.retail.survey import Survey, survey
from densedet.storage.images import decode, encode_jpeg
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet

TRIALS = 5


def main(photos: Location) -> None:
    model, rng, counts = Model.load(), np.random.default_rng(0), Counter()
    predictor, threshold = model.predictor(), model.count_threshold()

    def look(data: bytes) -> tuple[Image.Image, Detections]:
        proposal = predictor.propose(data, Em().min_objectness)
        picture, candidates = proposal.picture, proposal.candidates
        return picture, Em()(candidates)

    def surveyed(picture: Image.Image, found: Detections) -> Survey:
        return survey(picture, found, threshold, Size(*picture.size), "")

    for number, sample in enumerate(PhotoSet.open(photos)):
        picture, found = look(sample.data)
        if (level := surveyed(picture, found)).not_assessed:
            continue
        # The turned photo keeps its corners.
        double = decode(sample.data, Size(2 * picture.width, 2 * picture.height))
        turned = double.rotate(5 * (-1) ** number, Image.Resampling.BILINEAR, expand=True, fillcolor="grey")
        counts.update(assessed=1, rows_unchanged=surveyed(*look(encode_jpeg(turned, 95))).levels == level.levels)

        for product in rng.choice(np.flatnonzero(level.row_of), TRIALS):
            gaps = surveyed(picture, found[~mostly_shared(found.boxes, found.boxes[product])]).gaps
            boxes = np.array([gap.box for gap in gaps]).reshape(-1, 4)
            counts.update(control_trials=1, control_gaps=bool(mostly_shared(boxes, found.boxes[product]).any()))
    print(json.dumps({"photos": number + 1, **counts}, indent=1))


if __name__ == "__main__":
    main(Location.of(sys.argv[1]))
