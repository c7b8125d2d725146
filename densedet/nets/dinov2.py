"""DINOv2-small (Oquab et al., 2023), frozen. Its weights come from their publisher, not from a model's file."""

import functools
import hashlib
import os
import re
import threading
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from densedet.errors import InputError
from densedet.storage.hub import without_telemetry

REPOSITORY, REVISION, FILE = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "model.safetensors"
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
FOLDER_VARIABLE = "DENSEDET_DINOV2"
PATCH, WIDTH = 14, 384
WINDOW = 16
"""Patches along each side of what it sees at once, as in its own training."""
BLOCKS = (3, 7, 11)
"""Those whose patch tokens are read, counted from 0."""

_LOADING = threading.Lock()
_TIMM_NAMES = {
    r"embeddings\.cls_token": "cls_token",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention\.query": "attn.qkv",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


class NoBackboneError(InputError):
    """Its file can be neither read nor fetched."""


@torch.no_grad()
def patch_tokens(windows: Tensor, dtype: torch.dtype) -> Tensor:
    """N x `WINDOW` x `WINDOW` x 1,152: each patch's tokens after `BLOCKS`, layer-normalised and side by side.

    `windows` are N x 3 x 224 x 224, scaled by ImageNet's mean and deviation.
    """
    with torch.autocast(windows.device.type, enabled=False):
        with _LOADING:
            network = _network(windows.device, dtype)
        tokens = network.forward_intermediates(
            windows.to(dtype), indices=BLOCKS, output_fmt="NLC", intermediates_only=True
        )
        normalised = [torch.layer_norm(each, (WIDTH,)) for each in tokens]
    return torch.cat(normalised, dim=2).reshape(len(windows), WINDOW, WINDOW, -1)


@functools.cache
@torch.inference_mode(False)  # the first use may be a prediction, and a later one a training
def _network(device: torch.device, dtype: torch.dtype) -> Any:
    import timm
    from timm.layers.pos_embed import resample_abs_pos_embed

    published, weights = safetensors.torch.load(_published_file()), {}
    for name, value in published.items():
        if ".query." in name:
            value = torch.cat([published[name.replace("query", part)] for part in ("query", "key", "value")])
        if not re.search(r"mask_token|\.key\.|\.value\.", name):
            for theirs, timms in _TIMM_NAMES.items():
                name = re.sub(theirs, timms, name)
            weights[name] = value
    weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], [WINDOW, WINDOW], antialias=False)
    network = timm.create_model("vit_small_patch14_dinov2", img_size=WINDOW * PATCH, device="meta")
    network.load_state_dict(weights, assign=True)
    return network.to(device, dtype).eval().requires_grad_(False)


@without_telemetry()
def _published_file() -> bytes:
    """From the folder that `FOLDER_VARIABLE` names, or else from Hugging Face's cache, which fetches it once."""
    from huggingface_hub import hf_hub_download

    folder = os.environ.get(FOLDER_VARIABLE)
    try:
        path = Path(folder, FILE) if folder else Path(hf_hub_download(REPOSITORY, FILE, revision=REVISION))
        data = path.read_bytes()
    except OSError as error:
        raise NoBackboneError(
            f"The large model needs {FILE} of {REPOSITORY}, from huggingface.co (88 MB). Without a network, put that "
            f"file in a folder and name the folder in {FOLDER_VARIABLE}. ({error})"
        ) from None
    if hashlib.sha256(data).hexdigest() != SHA256:
        raise InputError(f"{path} is not the file of {REPOSITORY} that this model was trained over. Fetch it again.")
    return data
