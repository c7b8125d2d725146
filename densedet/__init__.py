"""Find and count objects in densely packed photos."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from densedet.api import Detections, Targets, load_model, merge_boxes, score_arrays

__version__ = "0.4.0"
__all__ = ["Detections", "Targets", "load_model", "merge_boxes", "score_arrays"]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, which keeps the command line quick."""
    if name not in __all__:
        raise AttributeError(f"module 'densedet' has no attribute '{name}'")
    return getattr(import_module("densedet.api"), name)
