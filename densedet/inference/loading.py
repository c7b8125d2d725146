"""Finding the model that a name means."""

from pathlib import Path

from densedet.errors import InputError
from densedet.inference.base import DetectionModel
from densedet.inference.file import Model
from densedet.storage.location import Location

BUNDLED_NAME = "bundled"
HUB = "hf://"


def open_model(name: str) -> DetectionModel:
    """`bundled`, a path, an s3:// URI, or `hf://OWNER/REPOSITORY[@REVISION]/FILE`. A .onnx file is YOLO's."""
    if name == BUNDLED_NAME:
        return Model.load()
    try:
        file = Location.of(_download(name) if name.startswith(HUB) else name)
    except ValueError as error:
        raise InputError(f"--model: {error}.") from None
    if not file.is_file():
        raise InputError(
            f"There is no model file at {file}. Give one that `densedet train` wrote, or a YOLO .onnx file."
        )
    if not name.lower().endswith(".onnx"):
        return Model.load(file)
    from densedet.inference.yolo import YoloModel

    return YoloModel.load(file)


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    parts = name.removeprefix(HUB).split("/", 2)
    if len(parts) < 3:
        raise ValueError(f"{name} names no file. Write {HUB}OWNER/REPOSITORY/FILE")
    repository, _, revision = parts[1].partition("@")
    try:
        return Path(hf_hub_download(f"{parts[0]}/{repository}", parts[2], revision=revision or None))
    except OSError as error:
        raise ValueError(
            f"{name} could not be fetched. Check the name, and HF_TOKEN if it is private ({error})"
        ) from None
