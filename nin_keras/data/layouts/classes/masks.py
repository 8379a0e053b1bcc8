"""Segmentation masks, which are image files but no photos."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

from nin_keras.data.layouts.image_files import children
from nin_keras.data.wording import LeftOut
from nin_keras.logs import get_logger

log = get_logger(__name__)

_MASK = r"(?:masks?|labels?|annotations?|gt|ground[\W_]?truths?|segmentations?|trimaps?)"
MASKS = re.compile(rf"(?:\w+[\W_])?{_MASK}|segmentation(?:class|object)", re.IGNORECASE)
IMAGES = re.compile(r"(?:jpe?g|png)?[\W_]?(?:images?|imgs?|photos)[\W\d_]*", re.IGNORECASE)
# masks/1.png, 1_mask.png or 1_mask_2.png
MARK = re.compile(rf"[/\\]{_MASK}(?=[/\\])|[_-]{_MASK}(?:_\d+)?(?=\.\w+$)", re.IGNORECASE)


def is_mask_folder(name: str, siblings: Iterable[os.DirEntry[str]]) -> bool:
    """Only beside a folder of images, since a mask is also a thing to photograph."""
    return bool(MASKS.fullmatch(name) and any(IMAGES.fullmatch(other.name) for other in siblings))


def without_masks(paths: list[str], class_folder: str) -> tuple[list[str], list[LeftOut]]:
    """A class's photos, and its folders of masks. A doubtful image is kept, and warned of."""

    @cache
    def mask_folder(folder: str) -> str | None:
        if len(folder) <= len(class_folder):
            return None
        parent, _, name = folder.rpartition(os.sep)
        is_masks = MASKS.fullmatch(name) and is_mask_folder(name, children(parent)[0])
        return mask_folder(parent) or (folder if is_masks else None)

    folders = [mask_folder(path.rpartition(os.sep)[0]) for path in paths]
    photos = [path for path, folder in zip(paths, folders, strict=True) if not folder]
    left_out = [
        LeftOut(folder, f"its images ({count:,}) are masks")
        for folder, count in Counter(filter(None, folders)).items()
    ]
    inner = [path[len(class_folder) :] for path in photos]
    if marked := [name for name in inner if MARK.search(name)]:
        stems = {name.rpartition(".")[0] for name in inner}
        if twins := [name for name in marked if MARK.sub("", name).rpartition(".")[0] in stems]:
            log.warning(
                f"Images such as {class_folder}{twins[0]} are named like masks ({len(twins):,}), "
                "and are used as photos. If they are masks, move them out of the data."
            )
    return photos, left_out
