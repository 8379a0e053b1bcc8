"""ImageNet as Kaggle serves it: class folders for training, and one flat val/ with a solution."""

import re
from pathlib import Path

from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.class_folders import add_classes
from nin_keras.data.sources.csv.spreadsheets import heading, read_rows, require_plain_text
from nin_keras.data.sources.image_files import Walker, has_picture_suffix
from nin_keras.data.sources.listing import Listing
from nin_keras.data.sources.split_folders import has_classes
from nin_keras.data.splits import Collection
from nin_keras.data.wording import some
from nin_keras.errors import InputError

SOLUTION = "LOC_val_solution.csv"
NESTING = ("ILSVRC", "Data", "CLS-LOC")
HEADINGS = ("imageid", "predictionstring")
WORDNET_ID = re.compile(r"n[0-9]{8}")


def images_folder(root: Path) -> Path:
    """Where train/ and val/ lie, if `root` is any level of the download. Otherwise `root`."""
    nested = (root.joinpath(*NESTING[depth:]) for depth in range(len(NESTING)))
    return next((folder for folder in nested if folder.is_dir()), root)


def find_solution(folder: Path) -> Path | None:
    """The file that labels `folder`'s flat val/."""
    if not (folder / "val").is_dir():
        return None
    places = (folder / "val", folder, *folder.parents[: len(NESTING)])
    solution = next((place / SOLUTION for place in places if (place / SOLUTION).is_file()), None)
    if (solution is None and folder.name != NESTING[-1]) or has_classes(folder / "val"):
        return None
    if solution is None:
        raise InputError(
            f"The images in {folder / 'val'} have no labels. Put Kaggle's {SOLUTION} in {folder}."
        )
    return solution


def read_kaggle(folder: Path, solution: Path) -> Collection:
    listing, walker = Listing(), Walker()
    class_ids = _read_solution(solution, listing)
    if (folder / "train").is_dir():
        add_classes(listing, walker, folder / "train", held_out=False)
    for path in walker.under(folder / "val"):
        if class_id := class_ids.pop(Path(path).stem, None):
            listing.add(path, class_id, held_out=True)
        else:
            listing.unlabelled.append(LeftOut(path, f"it is not in {SOLUTION}"))
    if not any(listing.held_out):
        raise InputError(f"{solution} labels no image in {folder / 'val'}. Download both again.")
    # Listed and not there: these are reported with the other unreadable files.
    for image_id, class_id in class_ids.items():
        listing.add(str(folder / "val" / f"{image_id}.JPEG"), class_id, held_out=True)
    listing.unlabelled += walker.dangling.values()
    return listing.collect(folder)


def _read_solution(solution: Path, listing: Listing) -> dict[str, str]:
    """A prediction is a WordNet id and a box, repeated for each box."""
    rows = read_rows(solution, lambda cell: heading(cell) in HEADINGS)
    headers = (list(map(heading, row.cells)) for row in rows)
    header = next((cells for cells in headers if set(HEADINGS) <= set(cells)), None)
    if header is None:
        raise InputError(f"{solution} lacks ImageId or PredictionString. Download it again.")
    image, prediction = map(header.index, HEADINGS)
    class_ids: dict[str, str] = {}
    for row in rows:
        require_plain_text(solution, row, (image, prediction))
        name, found = row.cell(image), set(WORDNET_ID.findall(row.cell(prediction).lower()))
        if not (name and found):
            if list(map(heading, row.cells)) != header:  # joining two files repeats it
                cause = "it has no WordNet id" if name else "it has no ImageId"
                listing.unlabelled.append(LeftOut(f"{solution}, line {row.line}", cause))
            continue
        image_id = Path(name).stem if has_picture_suffix(name) else name
        found.add(class_ids.setdefault(image_id, min(found)))
        if len(found) > 1:
            raise InputError(
                f"{solution}, line {row.line}, gives {name} more than one class: "
                f"{some(sorted(found))}. Download it again."
            )
    return class_ids
