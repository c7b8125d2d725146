"""An audit's corrections, from their file to its stages."""

from densedet.analytics.files import CORRECTED_TABLES
from densedet.auditing.confirmed import confirmed, embeddings_of, learnt
from densedet.auditing.corrections import PhotoFinder, Placed, in_force, place
from densedet.formats.retail.corrections import read_corrections
from densedet.jobs.products import KnownProducts
from densedet.options.audits import AuditJob
from densedet.pipeline.run import Run
from densedet.pipeline.sources import Source
from densedet.recognition.gallery import Gallery
from densedet.retail.model import Correction
from densedet.storage.folders import CORRECTIONS


class Corrections:
    def __init__(self, job: AuditJob) -> None:
        """Reads the file, so that a bad row stops the audit before its first photo."""
        self._job, self._exists = job, (job.out / CORRECTIONS).is_file()
        self.rows = read_corrections(job.out / CORRECTIONS, job.encoding)
        self.tables = CORRECTED_TABLES * self._exists
        self.placed: list[Placed] = []
        self.in_force: list[Correction] = []

    def place(self, run: Run, source: Source, known: KnownProducts) -> Gallery | None:
        """Finds their photos. Returns what facings are named by, which is empty for a review that has no names yet."""
        if self.rows:
            self.placed = place(self.rows, photos := PhotoFinder(run, source), run, known.spelled)
            self.in_force = in_force(self.placed)
        if not known.references:
            return Gallery() if self._exists else None
        if not (named := confirmed(self.in_force)):
            return known.references.gallery
        embeddings = embeddings_of(named, photos, run, source, unrotated=self._job.ignore_exif_rotation)
        return learnt(known.references.gallery, named, embeddings)
