"""What a review keeps in memory of an audit as it last ended."""

from collections.abc import Iterable, Iterator
from typing import Any

from densedet.analytics.files import DECISIONS
from densedet.analytics.shown import read_rows
from densedet.analytics.summary import Audited
from densedet.auditing.confirmed import stored_embeddings
from densedet.boxes import CORNERS, Size
from densedet.formats.retail.catalog import Catalog
from densedet.formats.retail.corrections import CorrectionRow
from densedet.formats.retail.product_names import spellings
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run
from densedet.recognition.gallery import Gallery
from densedet.recognition.references import References
from densedet.retail.model import Correction, lasting_id
from densedet.review.pool import Pool
from densedet.storage.location import Location

Item = dict[str, Any]
"""A question of the queue, as the page gets it. Its `worth` is in facings."""
_UNSURE = 0.7
_FALSE_GAP = 8
"""In facings, what it costs to be sent to a full shelf, for each facing that is said to be missing there."""
_MOST_ASKED = 500


def figures_of(audited: Audited) -> dict[str, int | None]:
    return {"facings": audited.facings, "gaps": audited.gaps}


class Snapshot:
    def __init__(
        self,
        folder: Location,
        references: References | None,
        audited: Audited,
        rows: Iterable[CorrectionRow],
        earlier: "Snapshot | None",
    ) -> None:
        """`rows` are the corrections that it took in. It keeps the `earlier` pool, if that is of the same facings."""
        self.run, self._references = Run.open(folder), references
        self.figures, self.rows = figures_of(audited), {row.key: row for row in rows}
        ids, contents = self.run.ids(), self.run.contents()
        sections = read_rows(folder, "sections", ["image", "width", "height", "store", "date"]).to_pylist()
        latest = {(row["store"], row["date"]) for row in read_rows(folder, "visits").to_pylist() if row["latest"]}
        self.present = {row["image"] for row in sections if (row["store"], row["date"]) in latest}
        """The photos that the totals are of."""
        self.sizes = {row["image"]: Size(row["width"], row["height"]) for row in sections}
        self.photos = {
            name: PhotoResult(at, {"id": name, "content": content})
            for at, (name, content) in enumerate(zip(ids, contents, strict=True))
            if name in self.sizes
        }
        self.images = {photo.row["content"]: name for name, photo in self.photos.items()}
        self.embeddings = stored_embeddings(self.run)
        self.unfit = read_rows(folder, DECISIONS, filters=[("status", "=", "unfit")]).to_pylist()
        gallery = self._references.gallery if self._references else Gallery()
        self._made_of = self.images, self.run.attempt.stages.get("embed"), gallery.fingerprint()
        is_same = earlier and earlier._made_of == self._made_of
        positions = [photo.position for photo in self.photos.values()]
        self.pool: Pool = earlier.pool if earlier and is_same else Pool(self.run, positions, gallery)
        self.counting = self.pool.counting()
        self.questions = sorted([*self._links(), *self._gaps()], key=lambda item: -item["worth"])[:_MOST_ASKED]

    @property
    def catalog(self) -> Catalog | None:
        return self._references.catalog if self._references else None

    def content_of(self, image: str) -> str:
        return str(self.photos[image].row["content"]) if image in self.photos else ""

    def corrections(self, rows: Iterable[CorrectionRow]) -> list[tuple[CorrectionRow, Correction]]:
        """Those of the rows that are about its photos."""
        rows = list(rows)
        spelled = spellings((row.product for row in rows), self.catalog, self.run.spec.model.classes)
        found = []
        for row in rows:
            if (content := row.content or self.content_of(row.image)) in self.images:
                value = spelled.get(row.product, "") if row.box else row.value_content or self.content_of(row.value)
                found.append((row, Correction(lasting_id(row.key), content, row.action, row.box, value)))
        return found

    def _links(self) -> Iterator[Item]:
        rows = read_rows(self.run.folder, "photos", ["image", "may_overlap", "count", "store", "date"]).to_pylist()
        counts = {row["image"]: row["count"] for row in rows}
        doubts = (row for row in rows if row["may_overlap"] and row["image"] in self.photos)
        for pair, row in {tuple(sorted((row["image"], row["may_overlap"]))): row for row in doubts}.items():
            worth = min(row["count"], counts.get(row["may_overlap"], row["count"])) / 2
            yield {
                "kind": "link",
                "id": repr(pair),
                "worth": worth,
                "images": pair,
                "store": row["store"],
                "date": row["date"],
            }

    def _gaps(self) -> Iterator[Item]:
        columns = ["image", *CORNERS, "gap", "confidence", "missing_facings", "store", "date"]
        for row in read_rows(
            self.run.folder, "gaps", columns, [("current", "=", True), ("confidence", "<", _UNSURE)]
        ).to_pylist():
            box, worth = (
                [row.pop(corner) for corner in CORNERS],
                _FALSE_GAP * (1 - row["confidence"]) * row["missing_facings"],
            )
            yield row | {
                "kind": "gap",
                "id": str(row["gap"]),
                "worth": worth,
                "box": box,
                "size": self.sizes[row["image"]],
            }
