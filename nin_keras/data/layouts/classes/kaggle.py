"""ImageNet as Kaggle serves it: class folders for training, and one flat val/ with a solution."""

import os
import re
from pathlib import Path

from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.source import Source
from nin_keras.data.layouts.spreadsheets import Table
from nin_keras.data.wording import some
from nin_keras.errors import InputError

SOLUTION = "LOC_val_solution.csv"
NESTING = ("ILSVRC", "Data", "CLS-LOC")
HEADINGS = ("imageid", "predictionstring")
WORDNET_ID = re.compile(r"n[0-9]{8}")


def images_folder(root: Path) -> Path:
    """Returns where train/ and val/ lie if `root` is any level of the download, or else `root`."""
    nested = (root.joinpath(*NESTING[depth:]) for depth in range(len(NESTING)))
    return next((folder for folder in nested if folder.is_dir()), root)


def recognise(source: Source, files: list[Path]) -> list[Path]:
    """Returns the solutions, if val/ needs one. Training is read as any class folders are."""
    val = str(source.root / "val")
    places = (Path(val), source.root, *source.root.parents[: len(NESTING)])
    solution = next(filter(os.path.isfile, (place / SOLUTION for place in places)), None)
    if source.named or not (solution or source.root.name == NESTING[-1]):
        return []
    if val not in source.tree.photos or source.tree.subfolders(val):
        return []
    others = [file for file in files if file.name.startswith("LOC_")]
    return [solution or source.root / SOLUTION, *others]


def read(files: list[Path], found: Labelling) -> None:
    solution, val = files[0], found.source.root / "val"
    if not solution.is_file():
        raise InputError(f"The images in {val} have no labels. Put Kaggle's {SOLUTION} beside it.")
    class_ids = _read_solution(Table.read(solution))
    photos = {Path(photo).stem: photo for photo in found.source.tree.photos[str(val)]}
    if photos.keys().isdisjoint(class_ids):
        raise InputError(f"{solution} labels no image in {val}. Download both again.")
    # One that is listed and not there is reported with the other unreadable files.
    photos |= {name: str(val / f"{name}.JPEG") for name in class_ids if name not in photos}
    found.annotations += [
        Annotation(solution, (), role="validation", classes=(class_ids[name],), photo=photo)
        for name, photo in photos.items()
        if name in class_ids
    ]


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
