"""Checks of the audit that need no labels, on a set of real photos.

python -m benchmarks.shelves SET

Each assessed photo is run again tilted by 5 degrees, which should keep its rows, and turned by one, two or three right
angles, which should be flagged.
"""

import json
import sys
from collections import Counter

from PIL import Image

from densedet.inference.base import in_photo
from densedet.inference.file import Model
from densedet.media.images import decode, encode_jpeg
from densedet.media.pixels import Pixels
from densedet.merge import Em
from densedet.retail.model import Survey
from densedet.retail.shelves.reading import TURNED, read_shelves
from densedet.retail.shelves.survey import survey
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet


def main(photos: Location) -> None:
    model, counts = Model.load(), Counter()
    predictor = model.predictor()

    def surveyed(picture: Image.Image) -> Survey:
        proposal = predictor.propose(Pixels(encode_jpeg(picture, 95)), Em().min_objectness)
        detections = in_photo(Em()(proposal.candidates), proposal.candidates.frame, proposal.photo)
        seen = read_shelves(proposal.picture, proposal.shelf, detections, proposal.photo, predictor.shelf_maps)
        return survey(seen, detections.counted(model.count_threshold()).boxes, proposal.photo, 0.5)[0]

    for number, sample in enumerate(PhotoSet.open(photos)):
        picture = decode(sample.data, sample.photo.size.scaled(1400 / max(sample.photo.size)))
        level = surveyed(picture)
        counts.update(photos=1, upright_flagged=TURNED in level.flags)
        if not level.not_assessed:
            tilted = picture.rotate(5 * (-1) ** number, Image.Resampling.BILINEAR, expand=True, fillcolor="grey")
            turned = picture.rotate(90 * (1 + number % 3), expand=True)
            counts.update(
                assessed=1,
                rows_unchanged=surveyed(tilted).levels == level.levels,
                turned_flagged=TURNED in surveyed(turned).flags,
            )
    print(json.dumps(counts, indent=1))


if __name__ == "__main__":
    main(Location.of(sys.argv[1]))
