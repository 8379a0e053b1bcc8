"""The tables inside a folder that label its photos."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from nin_keras.data.layouts.classes.class_folders import class_names
from nin_keras.data.layouts.classes.listing import Source
from nin_keras.data.layouts.classes.tables.columns import NoPhotosError
from nin_keras.data.layouts.classes.tables.label_table import read_labels
from nin_keras.data.layouts.classes.tables.photo_finder import PhotoFinder
from nin_keras.data.layouts.naming import Role, role_in, role_of
from nin_keras.data.layouts.spreadsheets import CSV_SUFFIXES, JSON_SUFFIXES
from nin_keras.data.wording import LeftOut
from nin_keras.errors import InputError
from nin_keras.own_files import is_own_table

SUFFIXES = CSV_SUFFIXES + JSON_SUFFIXES
# Such a table has a row for each photo, and its labels are placeholders or guesses.
NOT_LABELS = re.compile(r"submission|prediction", re.IGNORECASE)
MAX_TABLES = 10_000


@dataclass
class FolderTables:
    """Each split's labels by path, and the tables that could not be read, with their splits."""

    labels: dict[Role, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    unlabelled: list[LeftOut] = field(default_factory=list)
    failures: list[tuple[Role | None, InputError]] = field(default_factory=list)


def is_table(name: str) -> bool:
    stem, suffix = Path(name).stem, Path(name).suffix.lower()
    # Text files are mostly something else, so only those named like Caffe's lists count.
    is_list = suffix == ".txt" and (stem == "labels" or role_of(stem.removesuffix("_annotations")))
    return bool(suffix in SUFFIXES or is_list) and not NOT_LABELS.search(stem)


def read_folder_tables(
    root: Path, splits: dict[Role, Path], label_column: str | None, skipped: Collection[Role]
) -> FolderTables:
    """Reads every table. A row's split is its own, or else its table's or its photo's folder's.

    Args:
        skipped: The splits that have class folders, and so need no table.
    """
    finder, found = PhotoFinder(root, splits), FolderTables()
    names = (name for name in finder.files if name.lower().endswith((*SUFFIXES, ".txt")))
    roles = {name: _role(name, finder) for name in names if is_table(name)}
    by_hand = {name: role for name, role in roles.items() if not is_own_table(Path(name))}
    # A model's answers are considered only if nothing else gives labels.
    if by_hand or (not label_column and any(map(class_names, splits.values() or [root]))):
        roles = by_hand
    if len(roles) > MAX_TABLES:
        raise InputError(f"{root} is past the limit of {MAX_TABLES:,} tables. Join them into one.")
    seen: dict[str, tuple[str, str]] = {}
    # The tables of single splits come first, since they may have been cut from another.
    for name in sorted(roles, key=lambda name: roles[name] is None):
        if roles[name] in skipped:
            continue
        try:
            labels, unlabelled = read_labels(Source(Path(name), label_column), finder, roles[name])
        except InputError as error:
            found.failures.append((roles[name], error))
            continue
        found.unlabelled += unlabelled
        for (path, split), label in labels.items():
            if finder.role(path) in skipped:
                continue
            earlier_label, earlier = seen.setdefault(path, (label, name))
            if earlier_label != label:
                raise InputError(
                    f"{path} is {earlier_label!r} in {earlier} and {label!r} in {name}. Give one "
                    "table as the data, set `label_column`, or move the other away."
                )
            role = split or roles[name] or (earlier == name and (finder.role(path) or "train"))
            if role:
                found.labels[role][path] = label
    # Most telling first: a table that lists the photos, and then training's.
    found.failures.sort(key=lambda f: (isinstance(f[1], NoPhotosError), f[0] == "test"))
    return found


def _role(table: str, finder: PhotoFinder) -> Role | None:
    return role_of(Path(table).stem) or role_in(Path(table).name) or finder.role(table)
