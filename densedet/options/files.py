"""The jobs that read and write label files: `pack`, `score` and `export`."""

from typing import Annotated, Literal

from pydantic import AliasChoices, Field, PositiveInt

from densedet.options.base import Argument, Job, Option, OverwriteOption
from densedet.settings import Share
from densedet.storage.location import Location

FORMATS = "CSV, Parquet, COCO, YOLO, Pascal VOC, CVAT, Label Studio, LabelMe or CARPK."
Format = Literal[
    "csv", "coco", "ultralytics", "yolo", "yolo-pose", "yolo-polygon", "voc", "cvat", "label-studio", "labelme", "carpk"
]
BoxFormat = Literal["coco", "csv", "parquet", "yolo", "cvat", "label-studio"]
LabelFrame = Literal["upright", "stored"]
"""Whether boxes were drawn after or before a photo's EXIF rotation."""
DateOrder = Literal["day-first", "month-first", "year-first"]

SplitOption = Annotated[str | None, Option("Which split of the labels or the data set, such as val.", "NAME")]
EncodingOption = Annotated[str | None, Option("Of text files that are not Unicode, as windows-1252.", "NAME")]
IgnoreRotationOption = Annotated[bool, Option("Use photos as they are stored: their EXIF rotation is false.")]
ClassMapOption = Annotated[
    str | None, Option("The labelled class that a predicted class or number means, as 0=cola,1=tea.", "PAIRS")
]


class Locating(Job):
    """Which photos of a data set in another tool's layout are meant."""

    split: SplitOption = None
    image_column: Annotated[
        str | None, Option("The column of the photos' bytes or paths, in Parquet.", "NAME", "recognised")
    ] = None


class Reading(Job):
    """How labels are read, in every job that takes them."""

    split: SplitOption = None
    label_format: Annotated[Format | None, Option("The labels' format.", default="recognised")] = None
    label_columns: Annotated[
        str | None, Option("What the labels' columns hold, as image,left,top,width,height,skip,class.", "NAMES")
    ] = None
    rename_classes: Annotated[str | None, Option("Name or join the labels' classes, as 0=cola,Cola=cola.", "PAIRS")] = (
        None
    )
    encoding: EncodingOption = None
    metadata: Annotated[Location | None, Option("An image column, and others to slice errors by.", "CSV")] = None


class LabelledPhotos(Reading, Locating):
    """How labels are put on photos, in every job that takes both."""

    labels: Annotated[Location | None, Option(f"{FORMATS} Only the photos named are taken.", "PATH")] = None
    only_present: Annotated[bool, Option("Leave out the labels of photos that IMAGES lacks.")] = False
    label_frame: Annotated[LabelFrame | None, Option("Whether boxes were drawn after or before EXIF rotation.")] = None
    ignore_exif_rotation: IgnoreRotationOption = False


class Scoring(Job):
    """The protocol of `eval` and `score`."""

    max_detections: Annotated[PositiveInt | None, Option("For AP; published results use 300.", default="no cap")] = None
    count_threshold: Annotated[
        Share | None, Option("The least score that counts.", default="the model's; 0.5 without one")
    ] = None
    class_agnostic: Annotated[bool, Option("Score every box as one class.")] = False
    class_map: ClassMapOption = None
    verify: Annotated[bool, Option("Score again with pycocotools, and fail on a difference.")] = False


class PackJob(LabelledPhotos):
    images: Annotated[Location, Argument("A folder tree or s3:// prefix of photos.", "IMAGES")]
    out: Annotated[Location, Option("The set to write.", "SET")]
    shard_size: Annotated[PositiveInt | None, Option("Photos in a shard.", default="up to 64")] = None


class ScoreJob(Reading, Scoring):
    labels: Annotated[Location, Option(FORMATS, "PATH")]
    predictions: Annotated[Location, Option("COCO or Ultralytics results, or any format of labels.", "PATH")]
    ignore_exif_rotation: IgnoreRotationOption = False
    prediction_format: Annotated[Format | None, Option("The predictions' format.", default="recognised")] = None
    prediction_columns: Annotated[
        str | None, Option("What the predictions' columns hold, as class,score,cx,cy,width,height.", "NAMES")
    ] = None
    out: Annotated[Location | None, Option("Also write a run, with its report.", "RUN")] = None
    images: Annotated[Location | None, Option("The photos, for the pictures in the report of --out.", "IMAGES")] = None
    skip_unknown_photos: Annotated[bool, Option("Leave out photos without labels.")] = False


class Writing(Job):
    """Where boxes go, and for which tool."""

    out: Annotated[Location, Option("The file to write, or the folder for yolo.", "PATH")]
    format: Annotated[BoxFormat, Option("How the boxes are written.")]
    image_url: Annotated[
        str | None,
        Option("For label-studio: the URL of the photos' folder.", "URL", "its storage of local files or S3"),
    ] = None
    overwrite: OverwriteOption = False


class ExportJob(Writing):
    run: Annotated[
        Location,
        Argument("What `eval`, `audit` or `score` wrote. For onnx, a model file or `bundled`.", "RUN_OR_MODEL"),
        Field(validation_alias=AliasChoices("run", "model")),
    ]
    format: Annotated[Literal[BoxFormat, "onnx"], Option("Of the boxes, or of the model.")]  # type: ignore[assignment]
    counted: Annotated[bool, Option("In coco and csv too, only the boxes that count. AP needs the others.")] = False
    raw: Annotated[bool, Option("Of an audit: the detector's own boxes, without names, gaps or corrections.")] = False
    precision: Annotated[
        Literal["fp32", "int8"] | None, Option("For onnx: int8 is quicker on a CPU.", default="fp32")
    ] = None
    count_threshold: Annotated[Share | None, Option("For onnx: the least score kept.", default="the model's")] = None
