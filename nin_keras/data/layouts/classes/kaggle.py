"""ImageNet as Kaggle serves it: class folders for training, and one flat val/ with a solution."""

import os
import re
from pathlib import Path

from nin_keras.data.layouts.classes.class_folders import add_classes
from nin_keras.data.layouts.classes.listing import Listing, Source
from nin_keras.data.layouts.classes.split_folders import has_classes
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.spreadsheets import Table
from nin_keras.data.splits import Collection
from nin_keras.data.wording import LeftOut, some
from nin_keras.errors import InputError

SOLUTION = "LOC_val_solution.csv"
NESTING = ("ILSVRC", "Data", "CLS-LOC")
HEADINGS = ("imageid", "predictionstring")
WORDNET_ID = re.compile(r"n[0-9]{8}")


def images_folder(root: Path) -> Path:
    """Returns where train/ and val/ lie if `root` is any level of the download, or else `root`."""
    nested = (root.joinpath(*NESTING[depth:]) for depth in range(len(NESTING)))
    return next((folder for folder in nested if folder.is_dir()), root)


def is_kaggle(folder: Path) -> bool:
    is_named = folder.name == NESTING[-1] or bool(_solution(folder))
    return is_named and (folder / "val").is_dir() and not has_classes(folder / "val")


def read_kaggle(source: Source) -> Collection:
    folder, listing = source.path, Listing()
    if not (solution := _solution(folder)):
        raise InputError(
            f"The images in {folder / 'val'} have no labels. Put Kaggle's {SOLUTION} in {folder}."
        )
    class_ids = _read_solution(Table.read(solution))
    if (folder / "train").is_dir():
        add_classes(listing, folder / "train", held_out=False)
    for path in listing.walker.under(folder / "val"):
        if class_id := class_ids.pop(Path(path).stem, None):
            listing.add(path, class_id, held_out=True)
        else:
            listing.unlabelled.append(LeftOut(path, f"it has no class in {SOLUTION}"))
    if not any(listing.held_out):
        raise InputError(f"{solution} labels no image in {folder / 'val'}. Download both again.")
    # Listed and not there: these are reported with the other unreadable files.
    for image_id, class_id in class_ids.items():
        listing.add(str(folder / "val" / f"{image_id}.JPEG"), class_id, held_out=True)
    return listing.collect(folder)


def _solution(folder: Path) -> Path | None:
    places = (folder / "val", folder, *folder.parents[: len(NESTING)])
    return next(filter(os.path.isfile, (place / SOLUTION for place in places)), None)


def _read_solution(whole: Table) -> dict[str, str]:
    """Returns each image's class. A prediction is a WordNet id and a box, for each box."""
    headed = (table for table in map(whole.below, whole.opening) if len(table.find(HEADINGS)) == 2)
    if not (table := next(headed, None)):
        raise InputError(f"{whole.path} lacks ImageId or PredictionString. Download it again.")
    image, prediction = table.find(HEADINGS)
    class_ids: dict[str, str] = {}
    for row in table.checked_body((image, prediction)):
        name, found = row.cell(image), set(WORDNET_ID.findall(row.cell(prediction).lower()))
        if not (name and found):
            continue  # its photo is reported
        image_id = Path(name).stem if has_picture_suffix(name) else name
        found.add(class_ids.setdefault(image_id, min(found)))
        if len(found) > 1:
            raise InputError(
                f"{table.place(row)}, gives {name} more than one class: {some(sorted(found))}. "
                "Download it again."
            )
    return class_ids
