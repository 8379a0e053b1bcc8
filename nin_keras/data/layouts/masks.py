"""Segmentation masks and previews, which are image files but no photos."""

import os
import re
from collections.abc import Sequence

_MASK = r"(?:masks?|labels?|annotations?|gt|ground[\W_]?truths?|segmentations?|trimaps?)"
MASKS = re.compile(rf"(?:\w+[\W_])?{_MASK}|segmentation(?:class|object)", re.IGNORECASE)
IMAGES = re.compile(r"(?:jpe?g|png)?[\W_]?(?:images?|imgs?|photos)[\W\d_]*", re.IGNORECASE)
PREVIEWS = re.compile(r"visuali[sz]|preview|overlay|thumb|drawn|annotated|^vi[sz]$", re.IGNORECASE)
# masks/1.png, 1_mask.png, 1_mask_2.png or mask_1.png
MARK = re.compile(
    rf"/{_MASK}(?=/)|[_.-]{_MASK}(?:_\d+)?(?=\.\w+$)|(?<=/)masks?[_-](?=[^/]+$)", re.IGNORECASE
)


def masks_among(images: Sequence[str], folder: str) -> list[str]:
    """Returns those of the images under `folder` that are named as the mask of another."""
    inner = {image: image[len(folder) :].replace(os.sep, "/") for image in images}
    marked = [image for image in images if MARK.search(inner[image])]
    stems = {name.rpartition(".")[0] for name in inner.values()} if marked else set()
    return [image for image in marked if MARK.sub("", inner[image]).rpartition(".")[0] in stems]
