"""Lists of the photos in each split, such as Pascal VOC's ImageSets and Darknet's train.txt."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from nin_keras.data.layouts.boxes.annotations import Findings
from nin_keras.data.layouts.naming import ROLES, Role
from nin_keras.data.layouts.path_index import PathIndex, parts_of
from nin_keras.files import required
from nin_keras.text_files import read_lines

OTHER_TASKS = ("action", "layout", "segmentation")
# A later list overrules an earlier one, so a photo that is in two is not trained on.
ORDER = ("trainval", "train", "test", "validation")


def listed_roles(
    files: Sequence[Path], texts: Sequence[Path], what: str, findings: Findings
) -> dict[str, Role]:
    """Returns the split of each of `files` that `texts` list. Messages call such a file `what`."""
    kinds: dict[str, str] = {}
    for root, lists in _lists_by_root(files, texts).items():
        index = PathIndex((str(file) for file in files if file.is_relative_to(root)), root)
        for text in sorted(lists, key=lambda text: ORDER.index(_kind(text))):
            for file in files_in(text, index, what, findings):
                if kinds.get(file, "trainval") not in ("trainval", _kind(text)):
                    findings.repaired["Listed in two splits, and not trained on"].append(file)
                kinds[file] = _kind(text)
    return {file: ROLES.get(kind, "train") for file, kind in kinds.items()}


def _kind(text: Path) -> str:
    return ROLES.get(text.stem.lower(), text.stem.lower())


def _lists_by_root(files: Sequence[Path], texts: Sequence[Path]) -> dict[Path, list[Path]]:
    """Groups the lists by the nearest folder above each that holds any of `files`."""
    holders = {
        parent for folder in {file.parent for file in files} for parent in (folder, *folder.parents)
    }
    found = defaultdict(list)
    for text in texts:
        if _kind(text) in ORDER and text.parent.name.lower() not in OTHER_TASKS:
            found[next(parent for parent in text.parents if parent in holders)].append(text)
    return {
        root: [text for text in lists if text.parent.name.lower() == "main"] or lists
        for root, lists in found.items()
    }


def files_in(text: Path, index: PathIndex, what: str, findings: Findings) -> Iterator[str]:
    with required(text):
        names = read_lines(text)
    for name in names:
        files, tail = index.matches(name)
        if len(files) == 1 or (files and tail == len(parts_of(name))):
            yield from files
        else:
            findings.leave_out(f"{text}: {name}", f"it is listed, but has no {what}")
