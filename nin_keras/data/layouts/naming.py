"""What people call their splits and classes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from nin_keras.data.wording import printable

Role = Literal["train", "validation", "test"]

ROLES: dict[str, Role] = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "validation"),
    **dict.fromkeys(("eval", "evaluation", "holdout"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FILLER = r"(?:[\W\d_]|data|set|split|images?|imgs?|photos|dir|seg|labels|list|ilsvrc)*"
_SPLIT_NAME = re.compile(f"{_FILLER}({'|'.join(ROLES)}){_FILLER}")


def role_of(name: str) -> Role | None:
    """Reads "Train", "valid", "test_set", "Training Images" and the like."""
    found = _SPLIT_NAME.fullmatch(name.lower())
    return ROLES[found[1]] if found else None


def role_in(file_name: str) -> Role | None:
    """Reads "train-00000-of-01024", "emnist-digits-test-images" and the like."""
    words = re.split(r"[^a-z]+", file_name.lower().replace("t10k", "test"))
    return next((ROLES[word] for word in words if word in ROLES), None)


def folder_roles(path: str | Path, root: Path) -> list[Role]:
    """Returns the splits that the folders from `root` down to a file are named for."""
    start, folders = str(root).rstrip("/") + "/", str(path).rpartition("/")[0]
    names = folders.removeprefix(start).split("/") if folders.startswith(start) else []
    return [role for name in names if (role := role_of(name))]


def held_out_role(roles: Collection[Role]) -> Role:
    """Returns the split to score: the test split only where there is no validation split."""
    return "validation" if "validation" in roles else "test"


def as_text(name: str) -> str:
    """Returns one spelling for a name, though macOS decomposes accents."""
    return unicodedata.normalize("NFC", printable(name))


def respellings(trained: Iterable[str], scored: Iterable[str]) -> dict[str, str]:
    """Maps validation's "Cat" to training's "cat", unless either split tells the two apart."""
    splits: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for split, class_ids in enumerate((trained, scored)):
        for class_id in set(class_ids):
            splits[class_id.strip().casefold()][split].add(class_id)
    return {
        validation.pop(): train.pop()
        for train, validation in splits.values()
        if len(train) == len(validation) == 1
    }
