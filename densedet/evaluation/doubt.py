"""How unsure a detector is of a photo, which says how much its labels would teach."""

import numpy as np

from densedet.boxes import Floats

_PRIOR_BOXES = 10
"""Keeps a photo with a doubtful box or two, and nothing else, from coming first."""


def doubt(scores: Floats, threshold: float) -> float:
    """From 0 to 1: how many detections score near the count threshold, beside how many count."""
    threshold = min(max(threshold, 0.01), 0.99)
    near = float((np.minimum(scores / threshold, (1 - scores) / (1 - threshold)).clip(0) ** 3).sum())
    return near / (near + int((scores >= threshold).sum()) + _PRIOR_BOXES)
