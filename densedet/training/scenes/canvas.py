"""A small depth-buffered renderer, which also records the object that each pixel shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from densedet.boxes import Floats, Ints, Size
from densedet.compiled import compiled
from densedet.training.scenes.meshes import Mesh

BACKGROUND, SEE_THROUGH = -1, -2
"""Owners of what is no labelled object. A label's box takes no notice of the second kind, such as a price tag."""


class Material(NamedTuple):
    texture: np.ndarray
    """Height x width x RGBA, `uint8`."""
    gloss: float = 0
    opacity: float = 1
    repeats: tuple[float, float] = (1, 1)


class Shade(NamedTuple):
    """Light fades with the depth under a shelf."""

    ceiling: float = 100
    """The height of the shelf above, in metres."""
    ambient: float = 1
    """The share of the light that reaches everywhere."""
    light: float = 1
    """The share that its neighbours leave it."""


OPEN = Shade()


class Canvas:
    def __init__(self, size: Size, projection: Floats, eye: Floats, lamp: Floats) -> None:
        """`projection` is 3 x 4, from metres to pixels. `lamp` is the direction towards the light."""
        self.size, self.projection, self.eye = size, projection, eye
        self._lamp = lamp / np.linalg.norm(lamp)
        self.colour = np.zeros((size.height, size.width, 3), np.float32)
        self.nearness = np.zeros((size.height, size.width), np.float32)
        """One over the distance along the camera's axis."""
        self.owner = np.full((size.height, size.width), BACKGROUND, np.int32)
        self._see_through: list[tuple[object, ...]] = []

    def draw(
        self,
        mesh: Mesh,
        size: Sequence[float],
        places: ArrayLike,
        material: Material,
        shade: Shade = OPEN,
        owners: ArrayLike = BACKGROUND,
    ) -> None:
        """Copies of a mesh, stretched to `size` in metres. `places` is rows of x, y, z and optionally yaw and lean."""
        given = np.atleast_2d(places)
        poses = np.zeros((len(given), 5))
        poses[:, : given.shape[1]] = given
        vertices = mesh.vertices * (*size, 1, 1, 1, *material.repeats)
        finish = np.array([material.gloss, material.opacity, *shade], float)
        job = (vertices, mesh.faces, poses, np.full(len(poses), owners, np.int64), material.texture, finish)
        if isinstance(owners, int) and owners == SEE_THROUGH:
            self._see_through.append(job)
        else:
            self._render(job)

    def finish(self) -> None:
        """See-through things go last, over what lies behind them."""
        while self._see_through:
            self._render(self._see_through.pop(0))

    def project(self, points: ArrayLike) -> Floats:
        """... x 3 in metres to ... x 2 in pixels; NaN behind the camera."""
        seen = np.asarray(points) @ self.projection[:, :3].T + self.projection[:, 3]
        return np.asarray(seen[..., :2] / np.where(seen[..., 2:] > 0.05, seen[..., 2:], np.nan))

    def shows(self, left: float, right: float, bottom: float, top: float) -> bool:
        """Whether part of a rectangle in the shelves' front plane may be in the picture."""
        corners = self.project([(x, y, z) for x in (left, right) for y in (bottom, top) for z in (0, -0.4)])
        corners = corners[~np.isnan(corners[:, 0])]
        return bool(len(corners) and (corners.max(0) > 0).all() and (corners.min(0) < self.size).all())

    def visible_boxes(self, owners: int) -> Floats:
        """Owners x 4: the box of each one's visible pixels, which is inverted where it has none."""
        return _extents(self.owner, owners)

    def _render(self, job: tuple[object, ...]) -> None:
        _draw(self.colour, self.nearness, self.owner, self.projection, self.eye, self._lamp, *job)  # type: ignore[arg-type]


@compiled
def _draw(
    colour: np.ndarray,
    nearness: np.ndarray,
    owner: np.ndarray,
    projection: Floats,
    eye: Floats,
    lamp: Floats,
    vertices: Floats,
    faces: Ints,
    poses: Floats,
    owners: Ints,
    texture: np.ndarray,
    finish: Floats,
) -> None:
    """Edge functions are homogeneous (Olano and Greer, 1997), so a face may reach behind the camera unclipped."""
    (rows, columns), (tall, wide) = nearness.shape, texture.shape[:2]
    gloss, opacity, ceiling, ambient, unshadowed = finish[0], finish[1], finish[2], finish[3], finish[4]
    seen, traits, edges = np.empty((len(vertices), 3)), np.empty((len(vertices), 6)), np.empty((3, 3))
    for copy in range(len(poses)):
        _place(vertices, poses[copy], projection, eye, lamp, seen, traits)
        for face in range(len(faces)):
            a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
            if not _edge_functions(seen, a, b, c, edges):
                continue
            top, bottom = _extent(seen, a, b, c, 1, rows)
            for row in range(top, bottom):
                left, right = _span(edges, row + 0.5, columns)
                for column in range(left, right):
                    x, y = column + 0.5, row + 0.5
                    p = edges[0, 0] * x + edges[0, 1] * y + edges[0, 2]
                    q = edges[1, 0] * x + edges[1, 1] * y + edges[1, 2]
                    r = edges[2, 0] * x + edges[2, 1] * y + edges[2, 2]
                    near = p + q + r
                    if near <= nearness[row, column]:
                        continue
                    p, q, r = p / near, q / near, r / near
                    u = p * traits[a, 0] + q * traits[b, 0] + r * traits[c, 0]
                    v = p * traits[a, 1] + q * traits[b, 1] + r * traits[c, 1]
                    u, v = (u - np.floor(u)) * (wide - 1), (v - np.floor(v)) * (tall - 1)
                    i, j = min(int(v), tall - 2), min(int(u), wide - 2)
                    u, v = u - j, v - i
                    cover = opacity * texture[i + (v > 0.5), j + (u > 0.5), 3] / 255
                    if cover == 0:
                        continue
                    opening = max(ceiling - p * traits[a, 2] - q * traits[b, 2] - r * traits[c, 2], 0) + 0.02
                    depth = max(-(p * traits[a, 3] + q * traits[b, 3] + r * traits[c, 3]), 0)
                    light = unshadowed * (ambient + (1 - ambient) * opening**2 / (opening**2 + depth**2))
                    diffuse = light * (p * traits[a, 4] + q * traits[b, 4] + r * traits[c, 4])
                    gleam = 255 * gloss * light * max(p * traits[a, 5] + q * traits[b, 5] + r * traits[c, 5], 0) ** 16
                    for band in range(3):
                        upper = texture[i, j, band] * (1 - u) + texture[i, j + 1, band] * u
                        lower = texture[i + 1, j, band] * (1 - u) + texture[i + 1, j + 1, band] * u
                        lit = (upper * (1 - v) + lower * v) * diffuse + gleam
                        colour[row, column, band] += cover * (lit - colour[row, column, band])
                    if cover > 0.9:
                        nearness[row, column] = near
                    if owners[copy] != SEE_THROUGH:
                        owner[row, column] = owners[copy]


@compiled
def _place(
    vertices: Floats, pose: Floats, projection: Floats, eye: Floats, lamp: Floats, seen: Floats, traits: Floats
) -> None:
    """Fill `seen` with homogeneous pixels, and `traits` with u, v, y, z, diffuse light and the highlight's cosine."""
    cos_yaw, sin_yaw, cos_lean, sin_lean = np.cos(pose[3]), np.sin(pose[3]), np.cos(pose[4]), np.sin(pose[4])
    hx, hy, hz = eye[0] - pose[0], eye[1] - pose[1], eye[2] - pose[2]
    length = np.sqrt(hx**2 + hy**2 + hz**2)
    hx, hy, hz = hx / length + lamp[0], hy / length + 0.3 * lamp[1], hz / length + lamp[2]
    length = np.sqrt(hx**2 + hy**2 + hz**2)
    for n in range(len(vertices)):
        x, y, z, nx, ny, nz = (
            vertices[n, 0],
            vertices[n, 1],
            vertices[n, 2],
            vertices[n, 3],
            vertices[n, 4],
            vertices[n, 5],
        )
        x, z = cos_yaw * x + sin_yaw * z, cos_yaw * z - sin_yaw * x
        x, y, z = pose[0] + cos_lean * x + sin_lean * y, pose[1] + cos_lean * y - sin_lean * x, pose[2] + z
        nx, nz = cos_yaw * nx + sin_yaw * nz, cos_yaw * nz - sin_yaw * nx
        for k in range(3):
            seen[n, k] = projection[k, 0] * x + projection[k, 1] * y + projection[k, 2] * z + projection[k, 3]
        traits[n, 0], traits[n, 1], traits[n, 2], traits[n, 3] = vertices[n, 6], vertices[n, 7], y, z
        traits[n, 4] = 0.62 + 0.45 * max(nx * lamp[0] + ny * lamp[1] + nz * lamp[2], -0.3)
        traits[n, 5] = (nx * hx + ny * hy + nz * hz) / length


@compiled
def _edge_functions(seen: Floats, a: int, b: int, c: int, edges: Floats) -> bool:
    """Fill `edges` with the inverse of the three vertices' matrix. False for a face that is turned away."""
    for n, (s, t) in enumerate(((b, c), (c, a), (a, b))):
        for k in range(3):
            edges[n, k] = seen[s, (k + 1) % 3] * seen[t, (k + 2) % 3] - seen[s, (k + 2) % 3] * seen[t, (k + 1) % 3]
    determinant = seen[a, 0] * edges[0, 0] + seen[a, 1] * edges[0, 1] + seen[a, 2] * edges[0, 2]
    if determinant > -1e-9:
        return False
    for n in range(3):
        for k in range(3):
            edges[n, k] /= determinant
    return True


@compiled
def _extent(seen: Floats, a: int, b: int, c: int, axis: int, limit: int) -> tuple[int, int]:
    if min(seen[a, 2], seen[b, 2], seen[c, 2]) < 1e-3:
        return 0, limit
    p, q, r = seen[a, axis] / seen[a, 2], seen[b, axis] / seen[b, 2], seen[c, axis] / seen[c, 2]
    return max(int(min(p, q, r)), 0), min(int(max(p, q, r)) + 1, limit)


@compiled
def _span(edges: Floats, y: float, columns: int) -> tuple[int, int]:
    """The columns of one row in which no edge function is negative."""
    left, right = 0.0, float(columns)
    for n in range(3):
        slope, level = edges[n, 0], edges[n, 1] * y + edges[n, 2]
        if slope > 0:
            left = max(left, -level / slope)
        elif slope < 0:
            right = min(right, -level / slope)
        elif level < 0:
            return 0, 0
    return (int(left + 0.5), int(right + 0.5)) if left < right else (0, 0)


@compiled
def _extents(owner: np.ndarray, count: int) -> Floats:
    boxes = np.empty((count, 4))
    boxes[:, :2], boxes[:, 2:] = 1e9, 0
    for row in range(owner.shape[0]):
        for column in range(owner.shape[1]):
            n = owner[row, column]
            if n >= 0:
                boxes[n, 0], boxes[n, 1] = min(boxes[n, 0], column), min(boxes[n, 1], row)
                boxes[n, 2], boxes[n, 3] = max(boxes[n, 2], column + 1), row + 1
    return boxes
