"""Shrinks pictures, and embeds them in a page."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

# Enough to fill a phone's screen when it is enlarged. In WebP such a photo takes about 30 kB.
LONG_SIDE = 640
# Up to this size the page shows each pixel, and a lossy format's artefacts would show too.
PIXELATED_SIDE = 64


def embedded(image: Image.Image, long_side: int = LONG_SIDE) -> dict[str, Any]:
    """Shrinks the image in place, and gives the `uri` and `pixelated` of parts.html's pictures."""
    image.thumbnail((long_side, long_side))
    pixelated = max(image.size) <= PIXELATED_SIDE
    return {"uri": data_uri(image, "png" if pixelated else "webp"), "pixelated": pixelated}


def shrunk(photo: np.ndarray, long_side: int) -> np.ndarray:
    picture = Image.fromarray(photo)
    picture.thumbnail((long_side, long_side))
    return np.asarray(picture)


def data_uri(image: Image.Image, kind: str, quality: int = 70) -> str:
    image.save(encoded := io.BytesIO(), kind, quality=quality)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
