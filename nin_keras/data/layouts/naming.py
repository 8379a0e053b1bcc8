"""What people call their splits and classes."""

import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Literal

from nin_keras.data.wording import fold, printable

Role = Literal["train", "validation", "test"]

ROLES: dict[str, Role] = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "validation"),
    **dict.fromkeys(("eval", "evaluation", "holdout"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FILLER = r"(?:[\W\d_]|data|set|split|images?|imgs?|photos|dir|seg|labels|list|ilsvrc)*"
_SPLIT_NAME = re.compile(f"{_FILLER}({'|'.join(ROLES)}){_FILLER}")
LABELS_FILE = re.compile(r"label|annot|truth|instances|^_classes", re.IGNORECASE)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_A-Za-z]+")


def role_of(name: str) -> Role | None:
    """Reads "Train", "valid", "test_set", "Training Images" and the like."""
    found = _SPLIT_NAME.fullmatch(name.lower())
    return ROLES[found[1]] if found else None


def role_in(file_name: str) -> Role | None:
    """Reads "train-00000-of-01024", "emnist-digits-test-images" and the like."""
    words = re.split(r"[^a-z]+", file_name.lower().replace("t10k", "test"))
    return next((ROLES[word] for word in words if word in ROLES), None)


def is_named_as_labels(file: Path) -> bool:
    return bool(role_of(file.stem) or LABELS_FILE.search(file.name))


def role_and_rest(name: str) -> tuple[Role | None, str]:
    """Parts a name such as "myTestPhotos" into its split and its other words."""
    words = [word.lower() for word in _WORDS.findall(name)]
    role = next((ROLES[word] for word in words if word in ROLES), None)
    return role_of(name) or role, " ".join(word for word in words if word not in ROLES)


def as_text(name: str) -> str:
    """Returns one spelling for a name, though macOS decomposes accents."""
    return unicodedata.normalize("NFC", printable(name))


def class_key(name: str) -> str:
    """Returns what the spellings of a class share. A spreadsheet saves the folder 007 as 7."""
    return name.lstrip("0") or "0" if name.isdecimal() else fold(name)


def usual_spellings(trained: Counter[str], scored: Counter[str]) -> dict[str, str]:
    """Maps each spelling of a class to the one that training has most often.

    Single letters and numbers stay apart if a split has both, as a reader of characters does.
    """
    splits, usual, apart = (trained, scored), dict[str, str](), set()
    for split in splits:
        keys = Counter(class_key(name) for name in split if len(name) == 1 or name.isdecimal())
        apart |= {key for key in keys if keys[key] > 1}
    return {
        name: name if class_key(name) in apart else usual.setdefault(class_key(name), name)
        for split in splits
        for name, _ in split.most_common()
    }
