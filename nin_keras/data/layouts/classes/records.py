"""TFRecord shards, read in place through the offsets of their images."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from nin_keras.data.images.index import Record, index_files
from nin_keras.data.images.storage import Images
from nin_keras.data.layouts.annotations import Labelling
from nin_keras.data.layouts.image_files import children
from nin_keras.data.layouts.naming import Role, role_in, role_of
from nin_keras.data.layouts.source import Reading, Source
from nin_keras.data.splits import Collection
from nin_keras.data.wording import LeftOut
from nin_keras.errors import InputError
from nin_keras.imagenet import imagenet_labels
from nin_keras.labels import Labels

SHARD = re.compile(r".*(-\d{5}-of-\d{5}|\.tfrec(ords?)?)", re.IGNORECASE)
NUMBERED = re.compile(r"(.*)-\d{5}-of-(\d{5})")
# A record is framed by its length with a checksum, and by a checksum of its contents.
HEADER_BYTES, FOOTER_BYTES = 12, 4

Features = Mapping[str, Any]
# Gives an example's name, class and encoded image. Raises ValueError if they are not there.
Parser = Callable[[Features], tuple[str, str, bytes]]


def recognise(source: Source, files: list[Path]) -> list[Path]:
    """Returns the shards in the data's folder or its splits', such as train-00000-of-01024."""
    folders, listed = ([], []) if source.named else children(source.root)
    listed += [file for each in folders if role_of(each.name) for file in children(each.path)[1]]
    return [Path(file) for file in listed if SHARD.fullmatch(file.name)]


def read(files: list[Path], found: Labelling) -> None:
    root, shards = found.source.root, dict[Role, list[str]]()
    if (root / "dataset_info.json").exists():
        raise InputError(
            f"{root} was made by TensorFlow Datasets. Give the data as tfds:NAME, with "
            "TFDS_DATA_DIR set to the folder that holds NAME."
        )
    for file in files:
        role = role_in(file.name) if file.parent == root else role_of(file.parent.name)
        shards.setdefault(role or "train", []).append(str(file))
    numbered = (NUMBERED.match(str(file)) for file in files)
    for (stem, total), count in Counter(each.groups() for each in numbered if each).items():
        if count < int(total):
            found.doubts.append(f"Only {count:,} of the {int(total):,} shards of {stem} are there.")
    found.used.update(files)
    found.packed = read_shards(root, shards, _parse_imagenet, found.source.reading)
    first = next(_records(str(files[0]), _parse_named), None)
    if first and not first.class_id:
        found.doubts.append(
            f"The shards in {root} do not name their classes, so their labels are read as "
            "ImageNet's, from 1. For other classes, write each one's name in image/class/text."
        )


def read_shards(
    root: Path,
    shards: dict[Role, list[str]],
    parse: Parser,
    reading: Reading,
    labels: Labels | None = None,
) -> Collection:
    """Given `labels`, the parser's classes are positions in them. An empty class is no class."""
    train, scored = shards.get("train", []), reading.scored(shards)
    paths = train + shards.get(scored, [])
    for path in paths:
        if not Path(path).is_file():
            raise InputError(f"The shard {path} is missing. Copy or build the data again.")
    index = index_files(root, paths, partial(_records, parse=parse))
    names, held_out, class_ids = index.images.names, index.files >= len(train), index.class_ids
    if labels:
        by_number = {str(number): class_id for number, class_id in enumerate(labels.ids)}
        class_ids = [by_number.get(number, "") for number in class_ids]

    def place(row: int) -> tuple[bool, str, str]:
        return bool(held_out[row]), class_ids[row], names[row][len(paths[index.files[row]]) :]

    # Sorted as folders are, so that every layout of the same photos is the same data set.
    order = np.array(sorted((row for row, c in enumerate(class_ids) if c), key=place), np.int64)
    unlabelled = [LeftOut(names[r], "it has no label") for r, c in enumerate(class_ids) if not c]
    images, ordered_ids = index.images.take(order), [class_ids[row] for row in order]
    found = Collection(images, ordered_ids, held_out[order], labels, index.unreadable, unlabelled)
    if scored == "test" or "test" not in shards:
        return found
    read = partial(_test_images, root, shards["test"], parse, labels)
    return replace(found, test_readers=(read,))


def _test_images(root: Path, shards: list[str], parse: Parser, labels: Labels | None) -> Images:
    return read_shards(root, {"test": shards}, parse, Reading(), labels).images


def first_bytes(features: Features, key: str) -> bytes:
    return next(iter(features[key].bytes_list.value), b"")


def first_text(features: Features, key: str) -> str:
    return first_bytes(features, key).decode(errors="backslashreplace")


def _records(path: str, parse: Parser) -> Iterator[Record]:
    start = number = 0
    try:
        for record in tf.data.TFRecordDataset(os.fsencode(path)).as_numpy_iterator():
            name, class_id, content = parse(tf.train.Example.FromString(record).features.feature)
            offset = start + HEADER_BYTES + record.find(content)
            yield Record(name or str(number), class_id, offset, content)
            start += HEADER_BYTES + len(record) + FOOTER_BYTES
            number += 1
    except (tf.errors.OpError, DecodeError) as error:
        # Unlike a bad image, this hides all the records after it, and how many there are.
        raise InputError(
            f"{path} cannot be read from record {number} on: it is damaged, compressed or no "
            f"TFRecord file of examples ({error}). Copy or build it again, uncompressed."
        ) from error
    except ValueError as error:
        raise InputError(f"Record {number} of {path} {error}") from error


def _parse_named(features: Features) -> tuple[str, str, bytes]:
    if "image/encoded" not in features:
        raise ValueError(
            f"has the features {', '.join(sorted(features))}. Write it with image/encoded and "
            "image/class/label, as TensorFlow's ImageNet scripts do."
        )
    name, content = first_text(features, "image/filename"), first_bytes(features, "image/encoded")
    class_id = first_text(features, "image/class/synset")
    return name, class_id or first_text(features, "image/class/text"), content


def _parse_imagenet(features: Features) -> tuple[str, str, bytes]:
    # The name is the surer guide: a subset of the classes is renumbered.
    name, class_id, content = _parse_named(features)
    if not class_id and (numbers := features["image/class/label"].int64_list.value):
        ids = imagenet_labels().ids
        if not 1 <= numbers[0] <= len(ids):
            raise ValueError(
                f"has the label {numbers[0]}, and ImageNet's run from 1 to {len(ids)} in TFRecord "
                "files. Number them so, or name each class in image/class/synset."
            )
        class_id = ids[numbers[0] - 1]
    return name, class_id, content
