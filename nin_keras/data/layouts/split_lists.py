"""Lists of the photos in each split, such as Pascal VOC's ImageSets and Darknet's train.txt."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from nin_keras.data.layouts.annotations import Labelling
from nin_keras.data.layouts.naming import ROLES, Role
from nin_keras.data.layouts.photo_finder import PhotoFinder
from nin_keras.files import required
from nin_keras.text_files import read_lines

OTHER_TASKS = ("action", "layout", "segmentation")
# A later list overrules an earlier one, so a photo that is in two is not trained on.
ORDER = ("trainval", "train", "test", "validation")


def split_lists(files: Iterable[Path]) -> list[Path]:
    lists = [file for file in files if file.suffix.lower() == ".txt" and _kind(file) in ORDER]
    # VOC's other tasks have their lists beside ImageSets/Main.
    main = {file.parent.parent for file in lists if file.parent.name.lower() == "main"}
    return [
        file
        for file in lists
        if file.parent.name.lower() == "main"
        or not (file.parent.name.lower() in OTHER_TASKS or {file.parent, file.parent.parent} & main)
    ]


def listed_roles(
    lists: Sequence[Path], finder: PhotoFinder, what: str, found: Labelling
) -> dict[str, Role]:
    """Returns the split of each file that the `lists` name. Messages call such a file `what`."""
    kinds: dict[str, str] = {}
    for text in sorted(lists, key=lambda text: ORDER.index(_kind(text))):
        kind = _kind(text)
        for file in files_in(text, ROLES.get(kind), finder, what, found):
            if kinds.get(file, "trainval") not in ("trainval", kind):
                found.repaired["Listed in two splits, and not trained on"].append(file)
            kinds[file] = kind
    return {file: ROLES.get(kind, "train") for file, kind in kinds.items()}


def files_in(
    text: Path, role: Role | None, finder: PhotoFinder, what: str, found: Labelling
) -> list[str]:
    with required(text):
        matches = finder.find(text, [(name, role) for name in read_lines(text)], anywhere=False)
    if any(matches.values()):  # or else it is a list of something else
        found.used.add(text)
        for name, _ in (each for each in matches if not matches[each]):
            found.leave_out(f"{text}: {name}", f"it is listed, but has no {what}")
    return [file for files in matches.values() for file in files]


def _kind(text: Path) -> str:
    return ROLES.get(text.stem.lower(), text.stem.lower())
