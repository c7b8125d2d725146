"""Pillow's bilinear resizing but for rounding, by PyTorch's vector code: several times as quick."""

import numpy as np
import pyarrow as pa
from PIL import Image
from torch.nn.functional import interpolate
from torch.utils.dlpack import from_dlpack

from densedet.boxes import Size
from densedet.storage.images import Extent, bilinear


def resized(image: Image.Image, extent: Extent, size: Size) -> Image.Image:
    try:
        lent = from_dlpack(pa.array(image).values)  # a copy would hold the GIL
    except ValueError:  # Pillow lends out only what lies in one block: up to 4 megapixels
        return bilinear(image, extent, size)
    planes = lent.view(1, image.height, image.width, 4).permute(0, 3, 1, 2)
    # A hair more, since the size that a factor gives is rounded down.
    factors = [wanted / held * (1 + 1e-9) for wanted, held in zip(size[::-1], extent[::-1], strict=True)]
    scaled = interpolate(planes, scale_factor=factors, mode="bilinear", antialias=True)
    pixels = np.ascontiguousarray(scaled[0, :, : size.height, : size.width].permute(1, 2, 0))
    return Image.frombuffer("RGBX", size, pixels, "raw", "RGBX", 0, 1).convert("RGB")
