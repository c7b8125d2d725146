"""The solids that scenes are built from. Each fills x from -0.5 to 0.5, y from 0 to 1 and z from -1 to 0.

x runs along the shelves, y points up, and z points out into the aisle.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints

_SEGMENTS = 12


class Mesh(NamedTuple):
    vertices: Floats
    """V x 8: position, normal, and the place in the texture as shares of its width and height."""
    faces: Ints
    """F x 3 vertex numbers, anticlockwise from outside."""


def _quads(corners: Sequence[Sequence[Sequence[float]]], patches: Sequence[tuple[float, ...]]) -> Mesh:
    """Each quad starts at its lower left, and shows a patch `u1, v1, u2, v2` of the texture."""
    vertices = []
    for quad, (u1, v1, u2, v2) in zip(np.array(corners, float), patches, strict=True):
        normal = np.cross(quad[1] - quad[0], quad[3] - quad[0])
        vertices.append(np.hstack([quad, np.tile(normal, (4, 1)), [[u1, v2], [u2, v2], [u2, v1], [u1, v1]]]))
    faces = 4 * np.arange(len(corners))[:, None, None] + np.array([[0, 1, 2], [0, 2, 3]])
    return Mesh(np.vstack(vertices), faces.reshape(-1, 3))


_FRONT = [(-0.5, 0, 0), (0.5, 0, 0), (0.5, 1, 0), (-0.5, 1, 0)]
_SIDES = [
    _FRONT,
    [(-0.5, 0, -1), (-0.5, 0, 0), (-0.5, 1, 0), (-0.5, 1, -1)],
    [(0.5, 0, 0), (0.5, 0, -1), (0.5, 1, -1), (0.5, 1, 0)],
    [(-0.5, 1, 0), (0.5, 1, 0), (0.5, 1, -1), (-0.5, 1, -1)],
    [(-0.5, 0, -1), (0.5, 0, -1), (0.5, 0, 0), (-0.5, 0, 0)],
]
_WHOLE = (0, 0, 1, 1)

PANEL = _quads([_FRONT], [_WHOLE])
BLOCK = _quads(_SIDES, [_WHOLE] * 5)
CARTON = _quads(_SIDES, [_WHOLE, (0.05, 0, 0.4, 1), (0.6, 0, 0.95, 1), (0, 0.02, 1, 0.45), _WHOLE])


def lathe(outline: Floats, *, pinched: bool = False, squareness: float = 1) -> Mesh:
    """A bottle, can or bag. `outline` is rows of depth from the top and width, as shares.

    A `pinched` one is sealed flat at the top. A `squareness` under 1 flattens its faces. The texture is its front view.
    """
    depths, widths = np.vstack([[0, 0], outline]).T[:, :, None]
    angles = np.linspace(-np.pi, np.pi, _SEGMENTS + 1)
    across, out = (np.sign(wave) * np.abs(wave) ** squareness for wave in (np.sin(angles), np.cos(angles)))
    thickness = widths * (np.minimum(0.05 + 2 * depths, 1) if pinched else 1)
    x, y, z = np.broadcast_arrays(widths * across / 2, 1 - depths, thickness * out / 2 - 0.5)
    rise = np.gradient((widths + thickness)[:, 0]) / 6 / (np.gradient(depths[:, 0]) + 0.01)
    normals = np.stack(np.broadcast_arrays(np.sin(angles), rise[:, None], np.cos(angles)), -1)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    vertices = np.dstack([x, y, z, normals, 0.5 + 0.96 * x, 0.01 + 0.98 * (1 - y)]).reshape(-1, 8)

    above = (np.arange(len(outline))[:, None] * (_SEGMENTS + 1) + np.arange(_SEGMENTS)).ravel()
    below = above + _SEGMENTS + 1
    return Mesh(vertices, np.stack([below, below + 1, above + 1, below, above + 1, above], 1).reshape(-1, 3))
