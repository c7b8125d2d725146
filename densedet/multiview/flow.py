"""Optical flow, which takes up the parallax that a homography leaves."""

import cv2
import numpy as np

_ROOM = 16
"""OpenCV needs some for its pyramid."""


def dense_flow(grey: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Height x width x 2: from each pixel of a picture to the same spot in another of its size."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(1)
    finder.setGradientDescentIterations(8)
    padded = (cv2.copyMakeBorder(each, 0, _ROOM, 0, _ROOM, cv2.BORDER_REPLICATE) for each in (grey, other))
    return np.asarray(finder.calc(*padded, None)[:-_ROOM, :-_ROOM])  # type: ignore[call-overload]


def bent(grey: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """The other picture of `dense_flow`, laid on the first."""
    how = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return np.asarray(cv2.remap(grey, flow, None, how, borderMode=cv2.BORDER_REPLICATE))
