"""Labels that were typed into a table, or computed there, and may not mean what they say."""

import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from nin_keras.data.wording import some

log = logging.getLogger(__name__)

FORMULA_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!)")
# These are only warned of: "NA" is also a continent, and "nan" a bread.
MISSING_MARKS = {"na", "n/a", "<na>", "nan", "null", "-", "?"}


def class_ids(labels: Collection[str], table: Path) -> dict[str, str]:
    """Each label's class. Warns of those that look like slips, and keeps them."""
    # One empty cell makes pandas write a column of whole numbers as 1.0 and 2.0.
    are_whole = all(re.fullmatch(r"-?[0-9]+(\.0+)?", label) for label in labels)
    classes = {label: label.partition(".")[0] if are_whole else label for label in labels}
    ids = sorted(set(classes.values()))

    spellings = Counter(map(_gist, ids))
    if twins := [class_id for class_id in ids if spellings[_gist(class_id)] > 1]:
        log.warning(
            f"{table} has labels that are spelt almost alike, and each is a class of its own: "
            f"{some(sorted(twins, key=lambda twin: str(_gist(twin))), 10)}."
        )
    words = [class_id for class_id in ids if isinstance(_gist(class_id), str)]
    if 2 * len(words) >= len(ids):  # or else every word is a stray among numbers
        words = [word for word in words if word.casefold() in MISSING_MARKS]
    if words:
        log.warning(
            f"{table} has labels that may stand for a missing value, and each is a class: "
            f"{some(words)}. To leave an image out, empty its label."
        )
    return classes


def _gist(label: str) -> str | float:
    """The same for "Sheep-dog" and "sheep dog.", and for "1" and "1E+00"."""
    text = unicodedata.normalize("NFKC", label).casefold()
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    return re.sub(r"[\s_.,;:'\"*-]", "", text)
