"""Write a run's detections in another tool's format."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import compress

from pydantic import ConfigDict

from densedet.boxes import Detections
from densedet.errors import InputError
from densedet.formats.labels.writers import Detected, box_csv, coco, cvat, label_studio, own_folder, parquet, yolo
from densedet.jobs import tool_photos
from densedet.jobs.exported_boxes import AuditsBoxes, Boxed, DetectorsBoxes
from densedet.options.base import Outcome
from densedet.options.files import ExportJob, Writing
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run
from densedet.settings import Settings
from densedet.storage.documents import read_document, require_free
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.threads import in_threads

_FOR_LABELLING = ("yolo", "cvat", "label-studio")
"""These hold counted boxes only, and leave a failed photo out, since it would pass for an empty shelf."""
_SETUPS = {"cvat": cvat, "label-studio": label_studio}
_Chosen = Callable[[], Iterator[Boxed]]
"""Goes through the photos that are written."""


class Exported(Outcome):
    out: Location
    setup: Location | None
    """The labels to set a labelling tool's project up with."""
    copies: Location | None
    """The folder with copies of the photos that the tool could not open, such as HEIC files or those in a set."""
    photos: int
    detections: int
    count_threshold: float
    counted: bool
    """Whether only the boxes at or above the count threshold were written."""
    failures: dict[str, str]
    """These photos have no boxes, which does not mean that they hold nothing."""


class _AuditSummary(Settings):
    model_config = ConfigDict(extra="ignore")

    format_version: int = 2
    count_threshold: float


def export(job: ExportJob) -> Outcome:
    if job.format == "onnx":
        from densedet.jobs.export_model import export_model

        return export_model(job)
    if job.precision or job.count_threshold is not None:
        raise InputError("--precision and --count-threshold are for --format onnx. A run keeps its own.")
    run = Run.open(job.run)
    if run.spec.kind == "audit" and run.summary.is_file():
        threshold = read_document(_AuditSummary, run.summary).count_threshold
    else:
        threshold = run.read_summary().protocol.count_threshold
    require_writable(job, run.attempt.source, unrotated=run.attempt.ignore_exif_rotation)
    if "fuse" in run.attempt.stages and not job.raw:  # an audit of 0.4.0 has no such stage
        boxes = AuditsBoxes(run, threshold, products_as_classes=job.format != "parquet")
        return write_run(run, job, threshold, counted=True, boxes=boxes)
    return write_run(run, job, threshold, counted=job.counted)


def require_writable(job: Writing, photos: Location, names: Sequence[str] = (), *, unrotated: bool) -> None:
    """Refuse what would lose a file, or show boxes in the wrong place. The photos' `names` let it say more early."""
    if job.image_url and job.format != "label-studio":
        raise InputError("--image-url is for --format label-studio.")
    if job.format == "yolo":
        _require_folder(job.out, photos, overwrite=job.overwrite)
        yolo.file_names(tool_photos.file_names(names))
        return
    if unrotated and job.format in _FOR_LABELLING:
        raise InputError(
            f"{job.format} would turn these photos by the EXIF rotation that was ignored, and misplace their boxes. "
            "Use --format yolo, which writes the photos without it."
        )
    for file in filter(None, (job.out, _setup_file(job))):
        require_free(file, overwrite=job.overwrite)
    if (setup := _setup_file(job)) and setup.is_file() and not _SETUPS[job.format].is_setup(setup.read_bytes()):
        raise InputError(f"{setup} is not as densedet wrote it, and would be lost. Move it, or choose another --out.")
    if job.format in _SETUPS and any(tool_photos.shown_name(name) != name for name in names):
        _require_folder(_copies_folder(job), photos, overwrite=job.overwrite)


def _require_folder(folder: Location, photos: Location, *, overwrite: bool) -> None:
    """Pictures that were written among the photos would be taken for more of them."""
    own_folder.require_free(folder, overwrite=overwrite)
    if folder.path_below(photos) is not None or photos.path_below(folder) is not None:
        raise InputError(f"{folder} and {photos} lie one within the other. Choose an --out apart from the photos.")


def write_run(
    run: Run,
    job: Writing,
    threshold: float,
    *,
    counted: bool,
    only: Collection[str] | None = None,
    boxes: DetectorsBoxes | None = None,
) -> Exported:
    """Write all of a run's photos, or `only` those."""
    counted |= job.format in _FOR_LABELLING
    every, failures, written = boxes or DetectorsBoxes(run, threshold if counted else 0), {}, []
    copies: dict[str, str] = {}

    def chosen() -> Iterator[Boxed]:
        for each in every:
            name, error = each.result.row["id"], each.result.row["error"]
            if error:
                failures[name] = error
            if (only is None or name in only) and not (error and job.format in _FOR_LABELLING):
                yield each

    def detected(each: Boxed) -> tuple[Photo, Detections]:
        if not (photo := each.result.photo).error:
            written.append(len(each.detections))
        return photo, each.detections

    if job.format == "yolo":
        _write_yolo(run, job, chosen, detected, every.classes)
    elif job.format == "parquet":
        photos = ((*detected(each), each.products) for each in chosen())
        parquet.write(job.out, photos, every.classes, with_products=every.has_products)
    else:
        copies = _write_copies(run, job, chosen) if job.format in _SETUPS else {}
        _write_file(job, map(detected, chosen()), every.classes, run.attempt.source, copies)
    return Exported(
        out=job.out,
        setup=_setup_file(job),
        copies=_copies_folder(job) if copies else None,
        photos=len(written),
        detections=sum(written),
        count_threshold=threshold,
        counted=counted,
        failures=failures,
    )


def _write_yolo(
    run: Run,
    job: Writing,
    chosen: _Chosen,
    detected: Callable[[Boxed], tuple[Photo, Detections]],
    classes: Sequence[str],
) -> None:
    waiting: dict[str, PhotoResult] = {}

    def photos() -> Iterator[tuple[Photo, Detections]]:
        for each in chosen():
            photo, detections = detected(each)
            waiting[name := tool_photos.shown_name(photo.id)] = each.result
            yield replace(photo, id=name), detections

    names = yolo.file_names(tool_photos.file_names(each.result.row["id"] for each in chosen()))
    with own_folder.rewriting(job.out, names, overwrite=job.overwrite) as add:
        yolo.write(add, photos(), classes, lambda photo: tool_photos.shown_file(run, waiting.pop(photo.id)))


def _write_copies(run: Run, job: Writing, chosen: _Chosen) -> dict[str, str]:
    """Copy the photos that the tool could not open where they lie. Returns each copy's name, by its photo's."""
    source, folder = run.attempt.source, _copies_folder(job)

    def needs_copy(name: str) -> bool:
        is_served = job.image_url and tool_photos.shown_name(name) == name and not (source / name).is_file()
        return not (is_served or tool_photos.shown_in_place(source, name))

    names = [each.result.row["id"] for each in chosen()] if run.spec.kind != "score" else []
    if not (wanted := set(compress(names, in_threads(needs_copy, names)))):
        return {}
    _require_folder(folder, source, overwrite=job.overwrite)
    copies, results = {}, (each.result for each in chosen() if each.result.row["id"] in wanted)
    with own_folder.rewriting(folder, tool_photos.file_names(sorted(wanted)), overwrite=job.overwrite) as add:
        for name, content in in_threads(lambda each: (each.row["id"], tool_photos.shown_file(run, each)), results):
            if content is not None:
                copies[name] = tool_photos.shown_name(name)
                add(copies[name], content)
    return copies


def _write_file(
    job: Writing, photos: Detected, classes: tuple[str, ...], source: Location, copies: dict[str, str]
) -> None:
    if job.format == "label-studio":
        folders = (source, _copies_folder(job).absolute())
        original, copy = (label_studio.urls_below(folder, job.image_url) for folder in folders)
        label_studio.write(
            job.out, photos, classes, lambda name: copy(copies[name]) if name in copies else original(name)
        )
    else:
        renamed = ((replace(photo, id=copies.get(photo.id, photo.id)), boxes) for photo, boxes in photos)
        {"coco": coco, "csv": box_csv, "cvat": cvat}[job.format].write(job.out, renamed, classes)
    if setup := _setup_file(job):
        setup.publish(_SETUPS[job.format].setup(classes))


def _setup_file(job: Writing) -> Location | None:
    if job.format not in _SETUPS:
        return None
    return Location(job.out.uri.removesuffix(".json").removesuffix(".xml") + _SETUPS[job.format].SETUP)


def _copies_folder(job: Writing) -> Location:
    return Location(f"{job.out}.photos")
