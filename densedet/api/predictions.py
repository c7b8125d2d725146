"""Detections that know their photo and classes, so that they can be drawn and put in a table."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from densedet.api.inputs import Photo, encoded
from densedet.boxes import Detections, Size
from densedet.errors import InputError
from densedet.media.images import encode_jpeg
from densedet.storage.location import Location

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_NOTEBOOK_SIDE, _SHOWN = 1000, 12


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Detections):
    """A photo's `boxes`, `scores` and `labels`, best first. A notebook shows it as a picture."""

    image: str
    """The photo's path, its name within a folder, or its place in a list."""
    size: Size
    """The upright photo's width and height, in pixels."""
    classes: tuple[str, ...]
    source: Photo | Location | None = None
    """What `plot` draws on."""
    products: np.ndarray | None = field(default=None, kw_only=True)
    """With a catalogue: each box's product, or None where it is unknown."""
    product_scores: np.ndarray | None = field(default=None, kw_only=True)

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in super()._columns().items() if name != "source"}

    @property
    def names(self) -> list[str]:
        """Each box's product or, without a catalogue, its class."""
        if self.products is not None:
            return [product or "unknown" for product in self.products]
        return [self.classes[label] for label in self.labels]

    def counts(self) -> dict[str, int]:
        """How many boxes each of the `names` has, most first."""
        return dict(Counter(self.names).most_common())

    def plot(self, photo: Photo | None = None, *, long_side: int = 1600) -> Image.Image:
        """The photo with its boxes, and their names if there are several, at most `long_side` pixels long.

        `photo` is needed only where the photos came from an iterator.
        """
        from densedet.report.named_boxes import draw_named
        from densedet.report.overlay import reduced

        if (source := self.source if photo is None else photo) is None:
            raise InputError("This prediction does not hold its photo. Pass it to `plot`.")
        named = self.products is not None or len(self.classes) > 1
        picture = reduced(encoded(source), self.size, long_side)
        return draw_named(picture, self.boxes, self.size, self.names if named else None)

    def to_arrow(self) -> "pa.Table":
        """A row for each box: `image`, `x1`, `y1`, `x2`, `y2`, `class` and `score`, and any product."""
        import pyarrow as pa

        columns = {
            "image": pa.repeat(self.image, len(self)),
            **dict(zip(("x1", "y1", "x2", "y2"), self.boxes.T, strict=True)),
            "class": pa.array(self.classes, pa.string()).take(self.labels),
            "score": self.scores,
        }
        if self.products is not None:
            columns |= {"product": pa.array(self.products, pa.string()), "product_score": self.product_scores}
        return pa.table(columns)

    def to_pandas(self) -> "pd.DataFrame":
        """As `to_arrow`. It needs pandas."""
        return self.to_arrow().to_pandas()

    def __repr__(self) -> str:
        return f"<Prediction{f' of {self.image!r}' if self.image else ''}: {len(self):,} boxes>"

    def _repr_jpeg_(self) -> bytes | None:
        return None if self.source is None else encode_jpeg(self.plot(long_side=_NOTEBOOK_SIDE), 85)


class Predictions(list[Prediction]):
    """A `Prediction` for each photo. A notebook shows the first ones as pictures."""

    def __init__(self, predictions: Iterable[Prediction] = ()) -> None:
        super().__init__(predictions)
        self.failures: dict[str, str] = {}
        """The photos of a folder that have no prediction, with the cause."""

    def counts(self) -> dict[str, int]:
        """Each photo's number of boxes, by its `image`."""
        return {each.image: len(each) for each in self}

    def to_arrow(self) -> "pa.Table":
        """A row for each box of every photo."""
        import pyarrow as pa

        nothing = Prediction(*vars(Detections.of()).values(), "", Size(0, 0), ())  # type: ignore[call-arg, arg-type]
        return pa.concat_tables(each.to_arrow() for each in self or [nothing])

    def to_pandas(self) -> "pd.DataFrame":
        """As `to_arrow`. It needs pandas."""
        return self.to_arrow().to_pandas()

    def __repr__(self) -> str:
        failed = f", {len(self.failures):,} failed" if self.failures else ""
        return f"<Predictions: {sum(map(len, self)):,} boxes in {len(self):,} photos{failed}>"

    def _repr_html_(self) -> str:
        from base64 import b64encode
        from html import escape

        figures = (
            '<figure style="display:inline-block;margin:4px"><img alt="" src="data:image/jpeg;base64,'
            f'{b64encode(encode_jpeg(each.plot(long_side=400), 80)).decode()}">'
            f"<figcaption>{escape(each.image)}: {len(each):,}</figcaption></figure>"
            for each in self[:_SHOWN]
            if each.source is not None
        )
        return f"<p>{escape(repr(self)[1:-1])}</p>{''.join(figures)}"
