"""An object detector of transformers, from a folder. Only the library's own code runs."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn

from densedet.errors import InputError, some_of
from densedet.inference.foreign.torch_detector import TorchDetector


class TransformersDetector(TorchDetector):
    def __init__(self, folder: Path, name: str) -> None:
        """`name` is what the user calls the model."""
        if not find_spec("transformers"):
            raise InputError(f"{name} needs transformers. Run: pip install 'densedet[transformers]'")
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        local = {"trust_remote_code": False, "local_files_only": True}
        try:
            with _quietly():
                # A model's configuration could otherwise name an attention kernel, which is code from the hub.
                network, loaded = AutoModelForObjectDetection.from_pretrained(
                    folder, **local, attn_implementation="eager", dtype=torch.float32, output_loading_info=True
                )
                self._processor = AutoImageProcessor.from_pretrained(folder, **local)
        except Exception as error:
            raise InputError(
                f"{name} is no object detector that transformers itself holds the code of. To run other code, call "
                f"it from a function of your own, as --model MODULE:FUNCTION. ({str(error).splitlines()[0]})"
            ) from None
        if missing := sorted(loaded["missing_keys"]):
            raise InputError(f"{name} lacks the weights of a trained detector: {some_of(missing)}.")

        config, self._limits = network.config, {}
        if "top_k" in inspect.signature(self._processor.post_process_object_detection).parameters:
            self._limits["top_k"] = config.num_queries  # its default of 100 would cut a shelf's count
        names = [config.id2label.get(number, str(number)) for number in range(config.num_labels)]
        super().__init__(network, names, "".join(file.read_text() for file in sorted(folder.glob("*config.json"))))

    def inputs(self, picture: Image.Image) -> Mapping[str, Tensor]:
        return dict(self._processor(images=picture, return_tensors="pt"))

    def find(self, network: nn.Module, inputs: Mapping[str, Tensor], picture: Image.Image) -> Mapping[str, Tensor]:
        [found] = self._processor.post_process_object_detection(
            network(**inputs), threshold=0, target_sizes=[picture.size[::-1]], **self._limits
        )
        return dict(found)


@contextmanager
def _quietly() -> Iterator[None]:
    """Its report on loading lists keys that do not matter. Those that do are checked here."""
    from transformers import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
