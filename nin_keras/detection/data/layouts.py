"""Finds the annotations and the photos under a path, and the split that each belongs to."""

import os
from dataclasses import dataclass
from pathlib import Path

from nin_keras.data.archives import unpacked
from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.image_files import Walker
from nin_keras.data.sources.naming import held_out_role
from nin_keras.data.wording import lines
from nin_keras.detection.data import formats
from nin_keras.detection.data.annotations import Annotation, Findings
from nin_keras.detection.data.formats import Labelling
from nin_keras.detection.data.image_sets import listed_roles
from nin_keras.detection.data.pairing import pair, report_unclaimed, role_by_folders
from nin_keras.detection.data.paths import PathIndex
from nin_keras.detection.data.yolo_config import CONFIG_SUFFIXES, folders_of, read_config
from nin_keras.errors import InputError
from nin_keras.files import refuse_address

LAYOUTS = (
    "The data is a folder or an archive with photos and their boxes, as YOLO, Pascal VOC, COCO, "
    "labelme or CSV files. It may also be one data.yaml, COCO .json or .csv file."
)


@dataclass(frozen=True)
class Found:
    root: Path
    photos: list[str]
    annotations: list[Annotation]
    held_out: list[bool]
    findings: Findings


def find(source: str) -> Found:
    refuse_address(source)
    path = Path(source).expanduser().absolute()
    if not source.strip() or not path.exists():
        raise InputError(f"{source} does not exist. {LAYOUTS}")
    walker = Walker(formats.SUFFIXES)
    root, photos, labelling = _read(unpacked(path), walker)
    annotations, findings = labelling.annotations, labelling.findings
    findings.unused += walker.dangling.values()
    if not annotations:
        cause = "it holds a detector's predictions"
        findings.unused += [LeftOut(str(file), cause) for file in walker.predictions]
        causes = lines(list(dict.fromkeys(findings.unusable + findings.unused)), 5)
        raise InputError(
            f"{source} has no usable annotations, and {len(photos):,} photos. {LAYOUTS}{causes}"
        )
    if not photos:
        raise InputError(f"{root} has annotations but no photos. Give the folder that holds both.")

    _take_roles_from_folders([(each.file, each) for each in annotations], root)
    paired, unclaimed = pair(annotations, photos, root, findings)
    declared = labelling.yolo.roles(photos, findings) if labelling.yolo else {}
    roles = declared or listed_roles(list(map(Path, photos)), labelling.lists, "photo", findings)
    if labelling.yolo and (empty := labelling.yolo.backgrounds(paired, unclaimed, roles, findings)):
        paired = {p: each for p in photos if (each := paired.get(p) or empty.get(p))}
    report_unclaimed([photo for photo in unclaimed if photo not in paired], paired, findings)
    for photo, annotation in paired.items():
        annotation.role = roles.get(photo, None if declared else annotation.role)
    if not declared and not any(annotation.role for annotation in annotations):
        _take_roles_from_folders([(Path(photo), each) for photo, each in paired.items()], root)
    for photo, annotation in paired.items():
        if (
            annotation.role
            and photo not in roles
            and role_by_folders(Path(photo), root) not in (None, annotation.role)
        ):
            what = "Paired with a photo in another split's folder"
            findings.repaired[what].append(f"{annotation.name}: {photo}")
    return _split(root, paired, findings)


def _read(path: Path, walker: Walker) -> tuple[Path, list[str], Labelling]:
    """The folder that holds the data, its photos and their annotations."""
    suffix = path.suffix.lower()
    if path.is_dir():
        photos = list(walker.under(path))
        return path, photos, formats.read_folder(path, walker.kept, photos)
    if suffix in CONFIG_SUFFIXES:
        path = Path(os.path.normpath(path))
        if not (config := read_config(path, path.parent, named=True)):
            raise InputError(f"{path} is not YOLO's data.yaml, which has names. {LAYOUTS}")
        folders = folders_of(config)
        photos = [photo for folder in folders for photo in walker.under(folder)]
        if not photos:
            raise InputError(
                f"The photos that {path} names are not found, and nothing is downloaded. Put them "
                "beside it, or write their folder as its path."
            )
        root = Path(os.path.commonpath(folders))
        return root, photos, formats.read_yolo(config, root, walker.kept, photos)
    if suffix not in (".json", *formats.TABLE_SUFFIXES):
        raise InputError(f"{path} is neither a folder nor a file of all the labels. {LAYOUTS}")
    root, labelling = path.parent, formats.read_file(path)
    photos = list(walker.under(root))
    index, names = PathIndex(photos, root), [each.photo_names[0] for each in labelling.annotations]
    if names and not any(index.matches(name)[0] for name in names):
        # As for annotations/instances.json beside images/.
        photos = list(walker.under(root := root.parent))
    return root, photos, labelling


def _take_roles_from_folders(files: list[tuple[Path, Annotation]], root: Path) -> None:
    roles = [annotation.role or role_by_folders(file, root) for file, annotation in files]
    # A folder called "train" with nothing to score beside it may hold trains.
    if set(roles) - {"train", None}:
        for (_, annotation), role in zip(files, roles, strict=True):
            annotation.role = role


def _split(root: Path, paired: dict[str, Annotation], findings: Findings) -> Found:
    roles = {annotation.role for annotation in paired.values()}
    scored = held_out_role({role for role in roles if role})
    trained = "train" if "train" in roles else None
    used = {}
    for photo, annotation in paired.items():
        if annotation.role in (trained, scored):
            used[photo] = annotation
        elif annotation.role is None:
            findings.unused.append(LeftOut(annotation.name, "it is in none of the splits"))
    if spare := sum(each.role == "test" != scored for each in paired.values()):
        cause = f"its test split ({spare:,} photos) is not used, since it has a validation split"
        findings.unused.append(LeftOut(str(root), cause))
    held_out = [annotation.role == scored for annotation in used.values()]
    return Found(root, list(used), list(used.values()), held_out, findings)
