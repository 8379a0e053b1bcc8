"""Labels that were typed into a table, or computed there, and may not mean what they say."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from nin_keras.data.layouts.classes.tables.columns import MAX_CLASSES_PER_PHOTO
from nin_keras.data.wording import some
from nin_keras.logs import get_logger

log = get_logger(__name__)

# These are only warned of: "NA" is also a continent, and "nan" a bread.
MISSING_MARKS = {"na", "n/a", "<na>", "nan", "null", "-", "?"}
MANY_PHOTOS = 20


def class_ids(labels: Collection[str], table: Path | str) -> dict[str, str]:
    """Returns each label's class. Warns of those that look like slips, and keeps them."""
    photos, labels = len(labels), set(labels)
    # One empty cell makes pandas write a column of whole numbers as 1.0 and 2.0.
    are_whole = all(re.fullmatch(r"-?[0-9]+(\.0+)?", label) for label in labels)
    classes = {label: label.partition(".")[0] if are_whole else label for label in labels}
    ids = sorted(set(classes.values()))

    spellings = Counter(map(gist, ids))
    if twins := [class_id for class_id in ids if spellings[gist(class_id)] > 1]:
        log.warning(
            f"{table} has labels that are spelt almost alike, and each is a class of its own: "
            f"{some(sorted(twins, key=lambda twin: str(gist(twin))), 10)}."
        )
    words = [class_id for class_id in ids if isinstance(gist(class_id), str)]
    if 2 * len(words) >= len(ids):  # or else every word is a stray among numbers
        words = [word for word in words if word.casefold() in MISSING_MARKS]
    if words:
        log.warning(
            f"{table} has labels that may stand for a missing value, and each is a class: "
            f"{some(words)}. To leave an image out, empty its label."
        )
    if several := _multiple_labels(ids):
        log.warning(
            f"{table} looks multi-label, and a model here learns one class for each image. Each "
            f"of these is a class of its own: {some(several)}. Keep one label in each cell."
        )
    if photos >= MANY_PHOTOS and len(ids) > MAX_CLASSES_PER_PHOTO * photos:
        log.warning(
            f"{table} gives nearly every image a class of its own, such as {ids[0][:80]!r}. If "
            "these are captions or measurements, name the classes' column with `label_column`."
        )
    return classes


def _multiple_labels(ids: list[str]) -> list[str]:
    """With a space in it, as "chat, noir" or "hot dog", a label counts only if its parts recur."""
    parts = {label: re.split(r"\s*[,;|]\s*", label) for label in ids}
    uses = Counter(part for found in parts.values() for part in set(found))
    return [
        label
        for label, found in parts.items()
        if re.search(r"\S[,;|]\S|^\[.*,.*]$", label)
        or (len(found) > 1 and any(uses[part] > 1 for part in found))
        or (" " in label and all(word in uses for word in label.split()))
    ]


def gist(label: str) -> str | float:
    """Returns one value for "Sheep-dog" and "sheep dog.", and for "1" and "1E+00"."""
    text = unicodedata.normalize("NFKC", label).casefold()
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return re.sub(r"[\s_.,;:'\"*-]", "", text)
