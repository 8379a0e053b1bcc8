"""Finds the annotations and the photos under a path, and the split that each belongs to."""

from dataclasses import dataclass
from pathlib import Path

from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.image_files import Walker
from nin_keras.data.sources.naming import held_out_role
from nin_keras.data.wording import lines
from nin_keras.detection.data.annotations import Annotation, Findings
from nin_keras.detection.data.coco import read_coco
from nin_keras.detection.data.pairing import pair, role_by_folders
from nin_keras.detection.data.paths import PathIndex
from nin_keras.detection.data.voc import read_voc
from nin_keras.errors import InputError

LAYOUTS = "The data is a folder with photos and Pascal VOC .xml or COCO .json files, or one .json."


@dataclass(frozen=True)
class Found:
    root: Path
    photos: list[str]
    annotations: list[Annotation]
    held_out: list[bool]


def find(source: str, findings: Findings) -> Found:
    path = Path(source).expanduser().absolute()
    if not source.strip() or not path.exists():
        raise InputError(f"{source} does not exist. {LAYOUTS}")
    if not path.is_dir() and path.suffix.lower() != ".json":
        raise InputError(f"{source} is neither a folder nor a .json file. {LAYOUTS}")
    root, walker = path if path.is_dir() else path.parent, Walker((".xml", ".json", ".txt"))
    photos = list(walker.under(root))
    if path.is_dir():
        annotations = _read(walker.kept, findings)
    else:
        annotations, index = read_coco([path], findings, named=True), PathIndex(photos, root)
        if annotations and not any(index.matches(each.photo_names[0])[0] for each in annotations):
            # As for annotations/instances.json beside images/.
            photos = list(walker.under(root := root.parent))
    if not annotations:
        causes = lines(findings.unusable + findings.unused, 5)
        raise InputError(f"{source} has no usable annotations. {LAYOUTS}{causes}")
    if not photos:
        raise InputError(f"{root} has annotations but no photos. Give the folder that holds both.")

    _take_roles_from_folders([(each.file, each) for each in annotations], root)
    paired = pair(annotations, photos, root, findings)
    if not any(annotation.role for annotation in annotations):
        _take_roles_from_folders([(Path(photo), each) for photo, each in paired.items()], root)
    for photo, annotation in paired.items():
        if annotation.role and role_by_folders(Path(photo), root) not in (None, annotation.role):
            what = "Paired with a photo in another split's folder"
            findings.repaired[what].append(f"{annotation.name}: {photo}")
    return _split(root, paired, findings)


def _take_roles_from_folders(files: list[tuple[Path, Annotation]], root: Path) -> None:
    roles = [annotation.role or role_by_folders(file, root) for file, annotation in files]
    # A folder called "train" with nothing to score beside it may hold trains.
    if set(roles) - {"train", None}:
        for (_, annotation), role in zip(files, roles, strict=True):
            annotation.role = role


def _read(files: list[Path], findings: Findings) -> list[Annotation]:
    xml, json, texts = (
        [file for file in files if file.suffix.lower() == suffix]
        for suffix in (".xml", ".json", ".txt")
    )
    return (read_voc(xml, texts, findings) if xml else []) + read_coco(json, findings, named=False)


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
    return Found(root, list(used), list(used.values()), [a.role == scored for a in used.values()])
