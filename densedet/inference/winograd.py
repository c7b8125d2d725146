"""3 x 3 convolutions with a quarter of the multiplications: Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016).

Each 6 x 6 patch is transformed, multiplied by the transformed weights, and transformed back into 4 x 4 outputs. The
result is the plain convolution's, to rounding. On a CPU, PyTorch has only the plain one.
"""

from typing import TypeGuard

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from densedet.compiled import compiled

Single = np.float32
Singles = NDArray[Single]

_PATCHES = 96
"""Transformed at once: enough for an efficient product, and few enough to stay in the cache."""
_FOR_WEIGHTS = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_EVERYWHERE = 7
"""The product that reaches each of the 16 outputs unscaled, and so can carry the bias."""
_2, _4, _5, _8 = map(np.float32, (2, 4, 5, 8))  # a plain number would make numba work in double precision


class WinogradConv(nn.Module):
    """For inference on a CPU, in single precision."""

    @staticmethod
    def suits(layer: nn.Module) -> TypeGuard[nn.Conv2d]:
        if type(layer) is not nn.Conv2d or min(layer.in_channels, layer.out_channels) < 32:
            return False
        shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups, layer.padding_mode)
        return shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros")

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        transform = torch.tensor(_FOR_WEIGHTS, dtype=torch.float64) / 24
        weights = torch.einsum("ay,oiyx,bx->abio", transform, conv.weight.detach().double(), transform)
        self._weights = weights.flatten(0, 1).float().contiguous()
        self._bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias.detach()

    def forward(self, batch: Tensor) -> Tensor:
        pictures = batch.permute(0, 2, 3, 1).contiguous().numpy()
        (count, height, width, inputs), outputs = pictures.shape, len(self._bias)
        rows, columns = -(-height // 4), -(-width // 4)
        band = -(-_PATCHES // columns)
        patches, products = (torch.empty(36 * band * columns * channels) for channels in (inputs, outputs))
        result = torch.empty(count, 4 * rows, 4 * columns, outputs)
        for picture, out in zip(pictures, result.numpy(), strict=True):
            for first in range(0, rows, band):
                size = 36 * min(band, rows - first) * columns
                before, after = (
                    patches[: size * inputs].view(36, -1, inputs),
                    products[: size * outputs].view(36, -1, outputs),
                )
                _to_patches(picture, 4 * first, before.numpy())
                torch.bmm(before, self._weights, out=after)
                after[_EVERYWHERE] += self._bias
                _from_patches(after.numpy(), 4 * first, out)
        return result[:, :height, :width].permute(0, 3, 1, 2)


@compiled
def _to_patches(picture: Singles, top: int, patches: Singles) -> None:
    """Transform down the columns, six lines of the picture at a time, and then along those lines."""
    height, width, channels = picture.shape
    columns, length = -(-width // 4), width * channels
    blank, lines = np.zeros(length, np.float32), np.zeros((6, 4 * columns + 2, channels), np.float32)
    inside, step = lines.ravel()[channels:], lines[0].size
    for row in range(patches.shape[1] // columns):
        y = top + 4 * row - 1
        a, b, c, d, e, f = [picture[y + line].ravel() if 0 <= y + line < height else blank for line in range(6)]
        for n in range(length):
            for line, value in enumerate(_spread(a[n], b[n], c[n], d[n], e[n], f[n])):
                inside[np.uint64(line * step + n)] = value
        for line, v in enumerate(lines):
            for column in range(columns):
                x, patch = 4 * column, row * columns + column
                for n in range(channels):
                    spread = _spread(v[x, n], v[x + 1, n], v[x + 2, n], v[x + 3, n], v[x + 4, n], v[x + 5, n])
                    for place, value in enumerate(spread):
                        patches[6 * line + place, patch, n] = value


@compiled
def _from_patches(products: Singles, top: int, out: Singles) -> None:
    _, width, channels = out.shape
    columns, lines = width // 4, np.empty((6, width, channels), np.float32)
    v, rows = lines.reshape(6, -1), out.reshape(len(out), -1)
    for row in range(products.shape[1] // columns):
        for line in range(6):
            m = products[6 * line :]
            for column in range(columns):
                at = row * columns + column
                for n in range(channels):
                    gathered = _gathered(m[0, at, n], m[1, at, n], m[2, at, n], m[3, at, n], m[4, at, n], m[5, at, n])
                    for place, value in enumerate(gathered):
                        lines[line, 4 * column + place, n] = value
        for n in range(width * channels):
            for place, value in enumerate(_gathered(v[0, n], v[1, n], v[2, n], v[3, n], v[4, n], v[5, n])):
                rows[top + 4 * row + place, n] = value


@compiled
def _spread(a: Single, b: Single, c: Single, d: Single, e: Single, f: Single) -> tuple[Single, ...]:
    p, q, r, s = e - _4 * c, d - _4 * b, e - c, _2 * (d - b)
    return _4 * a - _5 * c + e, p + q, p - q, r + s, r - s, _4 * b - _5 * d + f


@compiled
def _gathered(a: Single, b: Single, c: Single, d: Single, e: Single, f: Single) -> tuple[Single, ...]:
    p, q, r, s = b + c, b - c, d + e, d - e
    return a + p + r, q + _2 * s, p + _4 * r, q + _8 * s + f
