"""An object detector of transformers, from a folder. Only the library's own code runs."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn

from densedet.errors import InputError, PhotoError, some_of
from densedet.inference.adapters.torch_detector import TorchDetector

_BLIND_TO_PADDING = ("yolos", "rt_detr", "rt_detr_v2", "d_fine", "deimv2")
"""They take padding for part of the picture, so their boxes are shares of the padded one. The others mask it out, and
their boxes are shares of whichever picture their labels were: the padded one if this processor made them."""
_OWN_FUNCTION = "A function of your own can run it and place its boxes, as --model MODULE:FUNCTION."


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
        if not hasattr(self._processor, "post_process_object_detection") or getattr(
            self._processor, "do_center_crop", False
        ):
            raise InputError(f"The processor of {name} gives no boxes in the whole photo. {_OWN_FUNCTION}")
        self._pads = bool(getattr(self._processor, "do_pad", False) and getattr(self._processor, "pad_size", None))
        if self._pads and config.model_type not in _BLIND_TO_PADDING:
            raise InputError(
                f"The processor of {name} pads photos, and nothing tells whether its boxes are shares of the photo or "
                f"of the padded picture. If it was trained without `pad_size`, take that out of its processor's "
                f"settings. {_OWN_FUNCTION}"
            )
        if "top_k" in inspect.signature(self._processor.post_process_object_detection).parameters:
            self._limits["top_k"] = config.num_queries  # its default of 100 would cut a shelf's count
        names = [config.id2label.get(number, str(number)) for number in range(config.num_labels)]
        settings = "".join(file.read_text(encoding="utf-8") for file in sorted(folder.glob("*config.json")))
        super().__init__(network, names, settings + "padded" * self._pads)

    def inputs(self, picture: Image.Image) -> Mapping[str, Tensor]:
        try:
            return dict(self._processor(images=picture, return_tensors="pt"))
        except ValueError as error:
            raise PhotoError(
                f"the model's processor cannot take {picture.width} x {picture.height} px ({error})"
            ) from None

    def find(self, network: nn.Module, inputs: Mapping[str, Tensor], picture: Image.Image) -> Mapping[str, Tensor]:
        size = torch.tensor(picture.size[::-1])
        if self._pads:  # the photo lies at the top left
            mask = inputs["pixel_mask"][0].cpu()
            size = size * torch.tensor(mask.shape) / torch.stack([mask[:, 0].sum(), mask[0].sum()])
        [found] = self._processor.post_process_object_detection(
            network(**inputs), threshold=0, target_sizes=[size.tolist()], **self._limits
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
