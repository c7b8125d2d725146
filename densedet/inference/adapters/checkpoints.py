"""The weights in a torch checkpoint, however a training script has wrapped them. No code runs from the file."""

import io
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from densedet.errors import InputError, some_of
from densedet.storage.location import Location

_AVERAGED = re.compile(r"(?<![a-z])(ema|swa)(?![a-z])", re.IGNORECASE)


def read_state(file: Location, known_key: str) -> dict[str, Tensor]:
    """The `state_dict` that has this key, or an empty one. It may lie under any keys and prefixes, such as `module.`.

    Of a network and its running average, the network is taken.
    """
    tensors = {name.replace("_orig_mod.", ""): tensor for name, tensor in _tensors(_loaded(file), "")}
    if not tensors:
        raise _unreadable(file)
    prefixes = [name.removesuffix(known_key) for name in tensors if f".{name}".endswith(f".{known_key}")]
    prefixes = [prefix for prefix in prefixes if not _AVERAGED.search(prefix)] or prefixes
    if len(prefixes) > 1:
        raise InputError(f"{file} holds several networks, under {some_of(prefixes)} Save the state_dict of one.")
    return {
        name.removeprefix(start): each for start in prefixes for name, each in tensors.items() if name.startswith(start)
    }


def _loaded(file: Location) -> object:
    data = file.read_bytes()
    try:
        if file.uri.lower().endswith(".safetensors"):
            return safetensors.torch.load(data)
        # Scripts save their arguments, paths and NumPy scores beside the weights. Each such class gets a stand-in.
        zipped = zipfile.is_zipfile(io.BytesIO(data))
        others = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data)) if zipped else []
        with torch.serialization.safe_globals([(_AnyDict if "dict" in n.lower() else _Ignored, n) for n in others]):
            return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception:  # a damaged pickle can raise any
        raise _unreadable(file) from None


def _tensors(saved: object, prefix: str) -> Iterator[tuple[str, Tensor]]:
    """Those in nested dicts, each under its keys joined by dots."""
    for key, value in saved.items() if isinstance(saved, Mapping) else ():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        else:
            yield from _tensors(value, f"{prefix}{key}.")


def _unreadable(file: Location) -> InputError:
    return InputError(
        f"{file} holds a whole pickled model or no weights, or is damaged, and no code is run from a model file. Save "
        "`model.state_dict()` with torch.save or safetensors."
    )


class _Ignored:
    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


class _AnyDict:
    """torch fills only the standard library's own dicts."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()
