"""Other views of a photo, as a second shot of the same shelves would give them."""

import cv2
import numpy as np
from PIL import Image

from densedet.boxes import Floats


def view(photo: Image.Image, rng: np.random.Generator, left: float = 0, right: float = 1) -> tuple[Image.Image, Floats]:
    """The strip between two shares of its width, warped and exposed anew, with the homography that leads into it.

    All of the strip stays in view.
    """
    start, stop = round(left * photo.width), round(right * photo.width)
    size = np.array([stop - start, photo.height])
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    shown = (size * rng.uniform(0.8, 1.05)).round().astype(int)
    moved = np.abs(corners - rng.uniform(0, 0.07, (4, 2))) * shown
    warp = cv2.getPerspectiveTransform(np.float32(corners * size), np.float32(moved))
    pixels = cv2.warpPerspective(np.asarray(photo)[:, start:stop], warp, shown, borderValue=(90, 90, 90))
    tones = (np.arange(256)[:, None] / 255) ** rng.uniform(0.8, 1.25) * rng.uniform(0.7, 1.25) * rng.normal(255, 8, 3)
    exposed = cv2.LUT(pixels, tones.clip(0, 255).astype(np.uint8)[None])
    return Image.fromarray(exposed), warp @ np.array([[1, 0, -start], [0, 1, 0], [0, 0, 1]])


def three_views(photo: Image.Image, rng: np.random.Generator) -> list[Image.Image]:
    """Neighbours share from a fifth to a half of their width."""
    width = 1 / (3 - 2 * rng.uniform(0.2, 0.5))
    return [view(photo, rng, left, left + width)[0] for left in np.linspace(0, 1 - width, 3)]


def painted_out(photo: Image.Image, boxes: Floats, rng: np.random.Generator) -> Image.Image:
    """With shadow, with the photo's mean colour, or with what lies around the boxes."""
    pixels, mask = np.array(photo), np.zeros(photo.size[::-1], np.uint8)
    for x1, y1, x2, y2 in boxes.round().astype(int).clip(0):
        mask[y1:y2, x1:x2] = 1
    kind = rng.integers(3)
    if kind == 2:
        small = cv2.resize(pixels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        holes = cv2.dilate(cv2.resize(mask, small.shape[1::-1]), np.ones((3, 3)))
        paint = cv2.resize(cv2.inpaint(small, holes, 3, cv2.INPAINT_TELEA), photo.size)[mask > 0]
    else:
        paint = pixels[::8, ::8].mean(axis=(0, 1)) * (0.3, 1)[kind]
    pixels[mask > 0] = (paint + rng.normal(0, 4, (mask.sum(), 1))).clip(0, 255)
    return Image.fromarray(pixels)


def rearranged(photo: Image.Image, edges: Floats, rng: np.random.Generator) -> Image.Image:
    """Other shelves with the same goods: what lies between each two heights is moved sideways by its own distance."""
    bands = np.split(np.asarray(photo), np.sort(edges).round().astype(int))
    return Image.fromarray(np.concatenate([np.roll(band, rng.integers(photo.width), axis=1) for band in bands]))
