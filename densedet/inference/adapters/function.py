"""The user's own Python function as a detector."""

import hashlib
import importlib
import re
import sys
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image
from pydantic import ConfigDict

from densedet.boxes import Detections, as_boxes
from densedet.errors import InputError, UnavailableError, some_of
from densedet.formats.labels.categories import DEFAULT_CLASS
from densedet.inference.adapters.model import Detect, Detector
from densedet.inference.adapters.own_code import ModuleSource, OwnCode
from densedet.inference.runtimes.devices import Runtime
from densedet.settings import Settings
from densedet.watch import Turns

_NAMED_FILE = re.compile(
    r"""["']([^"'\n]+\.(?:pth?|onnx|safetensors|ckpt|bin|engine|keras|h5|tflite|np[yz]|pkl))["']"""
)
_ONE_AT_A_TIME = Turns()
"""Few detectors may be called from two threads."""
_IMPORTED: dict[tuple[Path, str], tuple[str, dict[str, ModuleType]]] = {}
"""By a detector's folder and name: its latest hash and that version's modules, so that weights are loaded once."""


class KeptFunction(Settings):
    """A function's code as it was. The files that it reads are not kept."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format_version: int = 1
    module: str
    function: str
    classes: tuple[str, ...]
    tile: int | None
    folder: Path
    sources: dict[str, ModuleSource]


class FunctionDetector(Detector):
    engine = "python"

    def __init__(self, module: str, function: str, classes: Sequence[str] | None) -> None:
        """`module` is a .py file, or a name that can be imported from the current folder."""
        file = Path(module).absolute() if module.endswith(".py") else None
        folder, self._module = (file.parent, file.stem) if file else (Path.cwd(), module)
        self._name, self._function = f"{module}:{function}", function
        self._read(OwnCode.read(self._module, folder))
        imported = self._imported()
        # It may have put the folder of its helpers on sys.path.
        if (code := OwnCode.read(self._module, folder)).sources != self._code.sources:
            self._read(code)
            imported = self._imported()
        origin = getattr(imported, "__file__", None)
        if file and Path(origin or "").resolve() != file.resolve():
            raise InputError(f"{module} has the name of another module, {origin}. Rename it.")
        if not callable(getattr(imported, function, None)):
            raise InputError(f"{module} has no function {function}.")
        if self._module not in self._code.sources:
            # Nothing tells whether a notebook's function has changed, so it is another model each time.
            text = Path(origin).read_bytes() if origin and Path(origin).is_file() else uuid.uuid4().bytes
            self.sha256 = self._sha256([ModuleSource(origin or "", text, ())])
        self.classes = tuple(map(str, classes or getattr(imported, "CLASSES", [DEFAULT_CLASS])))

    @classmethod
    def of_kept(cls, kept: KeptFunction) -> "FunctionDetector":
        detector = cls.__new__(cls)
        detector._module, detector._function, detector.classes = kept.module, kept.function, kept.classes
        detector._name = f"the earlier {kept.module}:{kept.function}"
        detector._read(OwnCode(kept.folder, kept.sources))
        return detector

    def as_kept(self, tile: int | None) -> KeptFunction | None:
        if self._module not in self._code.sources:
            return None
        return KeptFunction(
            module=self._module, function=self._function, classes=self.classes, tile=tile, **vars(self._code)
        )

    def started(self, runtime: Runtime, threads: int | None) -> Detect:
        function: Callable[[Image.Image], Any] = getattr(self._imported(), self._function)
        modules = self._modules()

        def detect(picture: Image.Image) -> Detections:
            try:
                with self._running(modules):
                    found = function(picture)
            except Exception as error:  # it may be a fault of the moment, such as a full GPU
                raise UnavailableError(f"{self._name} raised {_described(error)}") from None
            try:
                return _detections(found, self.classes)
            except (ValueError, TypeError, KeyError) as error:
                raise InputError(
                    f"{self._name} must return boxes (N x 4: x1, y1, x2, y2 in pixels), scores from 0 to 1 and, "
                    f"with several classes, labels, as a tuple or a dict. {type(error).__name__}: {error}"
                ) from None

        return detect

    def _read(self, code: OwnCode) -> None:
        self._code, self.sha256 = code, self._sha256([code.sources[name] for name in sorted(code.sources)])

    def _imported(self) -> ModuleType:
        try:
            with self._running(self._modules()):
                return importlib.import_module(self._module)
        except Exception as error:
            del _IMPORTED[self._key]
            raise InputError(f"{self._name} cannot be imported: {_described(error)}") from None

    @property
    def _key(self) -> tuple[Path, str]:
        return self._code.folder, self._name

    def _modules(self) -> dict[str, ModuleType]:
        if self._key not in _IMPORTED or _IMPORTED[self._key][0] != self.sha256:
            _IMPORTED[self._key] = self.sha256, {}
        return _IMPORTED[self._key][1]

    @contextmanager
    def _running(self, modules: dict[str, ModuleType]) -> Iterator[None]:
        with _ONE_AT_A_TIME(), redirect_stdout(sys.stderr), self._code.importable(modules):
            yield

    def _sha256(self, sources: Sequence[ModuleSource]) -> str:
        """Of the code, and the weights that it names, so that a run never mixes two versions' boxes."""
        digest = hashlib.sha256(self._function.encode())
        for source in sources:
            digest.update(source.text)
            for name in _NAMED_FILE.findall(source.text.decode(errors="replace")):
                for file in filter(Path.is_file, (Path(name), Path(source.path).parent / name)):
                    digest.update(file.read_bytes())
                    break
        return digest.hexdigest()


def _detections(found: Any, classes: tuple[str, ...]) -> Detections:
    if isinstance(found, Mapping):
        found = (found["boxes"], found["scores"], *([found["labels"]] if "labels" in found else []))
    if not isinstance(found, tuple) or len(found) not in (2, 3):
        raise TypeError(f"it returned {type(found).__name__} {found!r:.80}")
    boxes, scores, *rest = (np.asarray(each.tolist() if hasattr(each, "tolist") else each) for each in found)
    boxes, places = as_boxes(boxes), {key: place for place, name in enumerate(classes) for key in (place, name)}
    if not np.isfinite(boxes).all() or (boxes[:, 2:] < boxes[:, :2]).any():
        raise ValueError("a box is not finite, or ends before it starts")
    if len(boxes) and boxes.max() <= 1:
        raise ValueError("its boxes are shares of the picture")
    if scores.shape != (len(boxes),) or not ((scores >= 0) & (scores <= 1)).all():
        raise ValueError(f"its scores, of the shape {scores.shape}, are not one from 0 to 1 for each box")
    if not rest and len(classes) > 1:
        raise ValueError("it returned no labels")
    labels = rest[0].tolist() if rest else [0] * len(boxes)
    if unknown := sorted({str(label) for label in labels if label not in places}):
        raise ValueError(
            f"the labels {some_of(unknown)} are not names in the module's CLASSES, nor places in that list"
        )
    return Detections(boxes, scores.astype(np.float64), np.array([places[label] for label in labels], np.int64))


def _described(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if frame.filename.startswith("<") else f" ({Path(frame.filename).name}, line {frame.lineno})"
    return f"{type(error).__name__}: {error}{place}"
