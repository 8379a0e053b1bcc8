"""Loads photos with their classes, from whichever layout a source has."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.data.dataset import Dataset
from nin_keras.data.images.index import index_files
from nin_keras.data.images.storage import EncodedImages
from nin_keras.data.layouts import choosing
from nin_keras.data.layouts.annotations import Labelling
from nin_keras.data.layouts.archives import ARCHIVE_SUFFIXES
from nin_keras.data.layouts.classes import answers, kaggle, records, sample, tfds
from nin_keras.data.layouts.collecting import in_use, log_counts, report, spellings, usable_split
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.photo_finder import in_path_order
from nin_keras.data.layouts.source import Reading, Source
from nin_keras.data.more_labels import read_table, with_more_labels
from nin_keras.data.splits import Collection, assemble
from nin_keras.data.targets import LabelSets, Targets
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.logs import get_logger

log = get_logger(__name__)

SOURCES = "The data can be `sample`, a folder, a zip or tar file, a file of labels or tfds:NAME."


def load_dataset(
    source: str | Path,
    *,
    validation_fraction: float | None = 0.2,
    seed: int = 0,
    label_column: str | None = None,
    format: str | None = None,
    multi_label: bool | None = None,
    box_format: str | None = None,
    box_frame: str | None = None,
    more_labels: str | Path | Sequence[str | Path] = (),
    _test_split: bool = False,
) -> Dataset:
    """Finds and checks a data set's images. It logs what it read, and warns of what it left out.

    Args:
        source: "sample", a folder, an archive, a file of labels or "tfds:NAME". See docs/data.md.
        validation_fraction: The fraction of each class to hold out if the source has no validation
            or test split. With None, all of such a source is validation.
        seed: Decides which images are held out.
        label_column: The heading of the column that has the classes, where a table labels the
            images. For a 0/1 column for each class, list their headings with commas.
        format: The layout to read, such as "folders" or "csv", if the source has several.
        multi_label: Whether a photo may have several labels. By default, the labels show it.
        box_format: What a box's numbers are, where boxes give the labels. See docs/boxes.md.
        box_frame: Which picture a box's pixels count. It does not change a photo's labels.
        more_labels: Tables that add photos and correct labels. A later one overrides an earlier.

    Raises:
        InputError: The source is missing, ambiguous, or too much of it is unreadable.

    Example:
        >>> dataset = load_dataset("sample")
        >>> len(dataset.train), dataset.labels.names[dataset.train.targets[1]]
        (5000, 'Trouser')
    """
    if validation_fraction is not None and not 0 <= validation_fraction < 1:
        raise InputError(
            f"validation_fraction must be from 0 to below 1. Received: {validation_fraction}."
        )
    reading = Reading(format, label_column, multi_label, box_format, box_frame, _test_split)
    given = [more_labels] if isinstance(more_labels, str | Path) else more_labels
    with reading_of(source), _without_full_collections():
        found, tables = _read(str(source), reading, [Path(each).expanduser() for each in given])
    if multi_label and not isinstance(ids := found.targets, Targets):  # as in shards
        labels = found.labels or Labels.from_names(sorted(set(ids)))
        found = replace(found, targets=LabelSets.from_ids(zip(ids), labels), labels=labels)
    dataset = assemble(found, str(source), validation_fraction, seed)
    with reading_of(source):
        tables += [read_table(each, dataset.labels.multi_label) for each in given]
        dataset = with_more_labels(dataset, tables, adds=not _test_split)
    log_counts(dataset)
    return dataset


def holds_boxes(source: str | Path, **options: Any) -> bool:
    """Returns whether the source is a detector's data. `options` are those of `Reading`."""
    reading, data = Reading(**options), str(source)
    if reading.multi_label is not None or data == "sample" or data.lower().startswith("tfds:"):
        return False
    with reading_of(source):
        opened = _open(data, reading)
        is_classes = not reading.format and choosing.has_class_folders(opened)
        return not is_classes and choosing.holds_boxes(opened)


@contextmanager
def reading_of(source: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error}. Check its path and access.") from error


@contextmanager
def _without_full_collections() -> Iterator[None]:
    """Keeps Python from searching its old objects for garbage again and again, as lists grow."""
    usual, never = gc.get_threshold(), 2**30
    if usual[2] == never:  # another thread has done this, and will undo it
        yield
        return
    gc.set_threshold(*usual[:2], never)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _open(data: str, reading: Reading) -> Source:
    source = Source.open(data, reading, False, SOURCES)
    if not source.named:
        root = kaggle.images_folder(source.root)
        return replace(source, root=root, folders=[root])
    name = source.named.name.lower()
    if has_picture_suffix(name) or records.SHARD.fullmatch(name) or "-ubyte" in name:
        raise InputError(f"{source.named} is one file of a data set. Give the data set's folder.")
    if name.endswith(ARCHIVE_SUFFIXES):
        raise InputError(f"{source.named} cannot be read as it is. Unpack it first. {SOURCES}")
    return source


def _read(
    data: str, reading: Reading, more_labels: list[Path]
) -> tuple[Collection, list[answers.Answers]]:
    """Returns the labelled photos, and the labelling pages' tables that the source itself has."""
    if data == "sample":
        if Path(data).is_dir():
            log.warning('"sample" is the bundled data. For the folder of that name, say ./sample.')
        reading.scored(["validation"])
        log.info("Reading the bundled sample of Fashion-MNIST.")
        return sample.read_sample(), []
    if data.lower().startswith("tfds:"):
        log.info(f"Reading {data} through TensorFlow Datasets.")
        return tfds.read_tfds(data[len("tfds:") :].strip(), reading), []
    source = _open(data, reading)
    saved = sorted(filter(answers.holds_answers, source.files), key=lambda file: file.name)
    tables = [answers.read_answers(source, file) for file in saved]
    aside = {file.resolve() for file in (*saved, *(() if source.named else more_labels))}
    if aside:
        source.files[:] = [file for file in source.files if file.resolve() not in aside]
    if tables and not source.files and (source.named or len(source.tree.photos) == 1):
        # The first table is the data. What is left of it is the photos that got no label.
        found = answers.as_labelling(source, tables[0])
        labelled = {each.photo for each in found.annotations}
        tables[0].rows[:] = [each for each in tables[0].rows if each.photo not in labelled]
    else:
        found = choosing.read_labels(source)
        answers.require_same_classes(found, tables)
    if not found.packed:
        return _collect(found), tables
    report(found)
    return found.added_to(found.packed), tables


def _collect(found: Labelling) -> Collection:
    """Checks the photos, and orders them by split and then, if each has one, by class."""
    source = found.source
    annotations, held_out = in_use(found)
    photos, classes = [a.photo for a in annotations], [a.classes for a in annotations]
    if found.is_of_boxes:
        classes = [tuple(box.name for box in each.boxes) for each in annotations]
    usual = spellings(classes, held_out, found)
    respelt = {names: tuple(dict.fromkeys(usual[name] for name in names)) for names in set(classes)}
    classes = [respelt[names] for names in classes]
    is_multi = source.reading.multi_label
    if is_multi is None:
        is_multi = any(len(names) > 1 for names in set(classes))
    keys = list(map(in_path_order, photos) if is_multi else map(",".join, classes))
    for each in (each for each, key in zip(annotations, keys, strict=True) if not key):
        found.leave_out(each.name, f"{each.photo_names[0]!r} has no label")
    annotations.clear()  # ImageNet's take 200 MB, which checking the photos needs
    found.annotations.clear()
    rows = np.array(sorted(filter(keys.__getitem__, range(len(keys))), key=keys.__getitem__), int)
    rows = rows[np.argsort(held_out[rows], kind="stable")]
    index = index_files(source.named or source.root, [photos[row] for row in rows])
    found.unusable += index.unreadable
    usable = rows[index.files]
    held_out = usable_split(found, held_out, usable)
    if is_multi:
        labels = Labels.from_names(sorted({name for names in classes for name in names}))
        targets: Any = LabelSets.from_ids((classes[row] for row in usable), labels)
    else:
        labels = Labels.from_names(sorted(set(keys) - {""}))
        targets = [keys[row] for row in usable]
    collection = found.added_to(Collection(index.images, targets, held_out, labels))
    if is_multi and found.name == "folders":
        return _with_copies_joined(collection, index.images, targets)
    return collection


def _with_copies_joined(found: Collection, images: EncodedImages, truth: LabelSets) -> Collection:
    """Gives a photo that lies in several class folders all their labels, once in each split."""
    photos = np.unique(images.pixel_hashes(), return_inverse=True)[1]
    values = np.zeros_like(truth.values)
    np.maximum.at(values, photos, truth.values)
    rows = np.sort(np.unique(2 * photos + found.held_out, return_index=True)[1])
    targets = LabelSets(values[photos[rows]])
    return replace(found, images=images.take(rows), targets=targets, held_out=found.held_out[rows])
