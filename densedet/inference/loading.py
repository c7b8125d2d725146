"""Finding the model that a name means."""

import re
from pathlib import Path

from densedet.errors import InputError
from densedet.formats.text import read_lines
from densedet.inference.adapters.model import AdaptedModel, Detector
from densedet.inference.base import DetectionModel
from densedet.inference.file import BUNDLED, Model
from densedet.storage.documents import read_document
from densedet.storage.hub import without_telemetry
from densedet.storage.location import Location

BUNDLED_NAME, LARGE_NAME = "bundled", "bundled-large"
_IN_PACKAGE = {BUNDLED_NAME: BUNDLED, LARGE_NAME: BUNDLED.parent / "shelves-large.safetensors"}
HUB = "hf://"
TORCHVISION = "torchvision://"
SMALLEST_TILE = 128
_FUNCTION = re.compile(r"(?P<module>.+\.py|[^\W\d][\w.]+):(?P<function>[^\W\d]\w*)")
_SETTING = re.compile(r",(tile|weights|classes)=")


def open_model(name: str) -> DetectionModel:
    """The names are listed in docs/any-detector.md."""
    if name in _IN_PACKAGE:
        return Model.load(_IN_PACKAGE[name])
    name, settings = _split(name)
    try:
        tile = _tile(settings.pop("tile")) if "tile" in settings else None
        detector = _foreign_detector(name, settings)
        if unused := [*settings, *(["tile"] if tile and not detector else [])]:
            raise ValueError(f"{name} takes no `{unused[0]}`")
        if detector:
            return AdaptedModel(detector, tile)
        file = Location.of(_download(name) if name.startswith(HUB) else name)
    except ValueError as error:
        raise InputError(f"--model: {error}.") from None
    if not file.is_file():
        on_hub = f" For a model on Hugging Face, write {HUB}{name}." if re.fullmatch(r"[\w-]+/[\w-]+", name) else ""
        raise InputError(
            f"There is no model file at {file}. Give one that `densedet train` wrote, or a YOLO .onnx file.{on_hub}"
        )
    return _of_file(file, name)


def open_kept(file: Location) -> DetectionModel:
    """What a model's `keep` wrote. A function's code runs when it is used, as that of any `--model` does."""
    if not file.name.endswith(".json"):
        return _of_file(file, file.name)
    from densedet.inference.adapters.function import FunctionDetector, KeptFunction

    kept = read_document(KeptFunction, file)
    return AdaptedModel(FunctionDetector.of_kept(kept), kept.tile)


def _of_file(file: Location, name: str) -> DetectionModel:
    if not name.lower().endswith(".onnx"):
        return Model.load(file)
    from densedet.inference.adapters.yolo import YoloModel

    return YoloModel.load(file)


def local_files(name: str) -> list[str]:
    """The paths that a model's name holds."""
    name, settings = _split(name)
    files = [value for key, value in settings.items() if key != "tile"]
    if function := _FUNCTION.fullmatch(name):
        file = function["module"].removesuffix(".py") + ".py"
        return [*files, file] if file == function["module"] or Path(file).is_file() else files
    return files if name in _IN_PACKAGE or name.startswith((HUB, TORCHVISION)) else [*files, name]


def _split(name: str) -> tuple[str, dict[str, str]]:
    """A model's name without the settings after its commas, and those."""
    name, *pairs = _SETTING.split(name)
    return name, dict(zip(pairs[::2], pairs[1::2], strict=True))


def _foreign_detector(name: str, settings: dict[str, str]) -> Detector | None:
    """The settings that it uses are taken out."""
    if name.startswith(TORCHVISION):
        from densedet.inference.adapters.torchvision_zoo import TorchvisionDetector

        weights = Location.of(settings.pop("weights")) if "weights" in settings else None
        return TorchvisionDetector(name.removeprefix(TORCHVISION), weights, _class_names(settings))
    if (on_hub := name.startswith(HUB) and name.rstrip("/").count("/") < 4) or Path(name, "config.json").is_file():
        from densedet.inference.adapters.hugging_face import TransformersDetector

        return TransformersDetector(_download(name) if on_hub else Path(name), name)
    if (function := _FUNCTION.fullmatch(name)) and not Path(name).is_file():
        from densedet.inference.adapters.function import FunctionDetector

        return FunctionDetector(function["module"], function["function"], _class_names(settings))
    return None


def _tile(text: str) -> int:
    if not text.isdecimal() or int(text) < SMALLEST_TILE:
        raise ValueError(f"`tile` is a number of pixels, from {SMALLEST_TILE}, not {text}")
    return int(text)


def _class_names(settings: dict[str, str]) -> list[str] | None:
    return read_lines(Location.of(settings.pop("classes")), None) if "classes" in settings else None


@without_telemetry()
def _download(name: str) -> Path:
    """A file of the hub, or a folder with a repository's configuration and weights."""
    from huggingface_hub import hf_hub_download, snapshot_download

    owner, _, rest = name.removeprefix(HUB).partition("/")
    named, _, file = rest.partition("/")
    repository, _, revision = named.partition("@")
    if not repository:
        raise ValueError(f"write {HUB}OWNER/REPOSITORY for a transformers model, or {HUB}OWNER/REPOSITORY/FILE")
    place, version = f"{owner}/{repository}", revision or None
    try:
        if file:
            return Path(hf_hub_download(place, file, revision=version))
        folder = Path(snapshot_download(place, revision=version, allow_patterns=["*.json", "model*.safetensors"]))
        if not any(folder.glob("*.safetensors")):
            snapshot_download(place, revision=version, allow_patterns=["pytorch_model*.bin"])
        return folder
    except OSError as error:
        raise ValueError(
            f"{name} could not be fetched. Check the name, and HF_TOKEN if it is private ({error})"
        ) from None
