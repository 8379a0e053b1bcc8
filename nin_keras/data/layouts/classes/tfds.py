"""Data sets of TensorFlow Datasets, prepared by it and then read in place."""

import os
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from nin_keras.data.layouts.classes.records import Features, first_bytes, first_text, read_shards
from nin_keras.data.layouts.naming import ROLES, Role
from nin_keras.data.layouts.source import Reading
from nin_keras.data.splits import Collection
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.labels import Labels

NAME_FEATURES = ("file_name", "image/filename", "filename", "id")


def read_tfds(name: str, reading: Reading) -> Collection:
    import tensorflow_datasets as tfds

    builder = _builder(tfds, name)
    image_key, label_key = _keys(tfds, builder.info, name)
    if not builder.is_prepared():
        _prepare(builder, name)
    info = builder.info
    if info.file_format not in (None, tfds.core.FileFormat.TFRECORD):
        raise InputError(
            f"tfds:{name} is stored as {info.file_format.value} in {builder.data_dir}. Prepare it "
            "again in the tfrecord file format, in another TFDS_DATA_DIR."
        )
    shards: dict[Role, list[str]] = {
        ROLES[split]: [str(Path(path).absolute()) for path in info.splits[split].filepaths]
        for split in sorted(info.splits)
        if split in ROLES
    }
    if not shards:
        raise InputError(
            f"tfds:{name} has no train, validation or test split, only {some(list(info.splits))}. "
            "Choose another data set."
        )
    parse = partial(_parse, image_key, label_key)
    labels = Labels.from_names(info.features[label_key].names)
    return read_shards(Path(builder.data_dir), shards, parse, reading, labels)


def _parse(image_key: str, label_key: str, features: Features) -> tuple[str, str, bytes]:
    file_name = next((first_text(features, key) for key in NAME_FEATURES if key in features), "")
    number = next(iter(features[label_key].int64_list.value), -1)
    return file_name, str(number), first_bytes(features, image_key)


def _builder(tfds: Any, name: str) -> Any:
    visibility = tfds.core.visibility
    try:
        if tfds.core.naming.parse_builder_name_kwargs(name)[0].namespace:
            raise ValueError("Community data sets are not loaded, since they run their own code")
        # Offline, TFDS otherwise stalls on the index of its community's data sets.
        with visibility.set_availables_tmp([visibility.DatasetType.TFDS_PUBLIC]):
            # TFDS itself reads the variable only when it is first imported.
            builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR") or None)
    except (ValueError, TypeError, AssertionError) as error:
        # TFDS's message lists its whole catalogue, and may end with a suggestion.
        first, *rest = str(error).strip().splitlines() or [""]
        hints = [line.strip() for line in rest if line.startswith("Did you mean")]
        raise InputError(
            f"Cannot open tfds:{name}. {' '.join([first.rstrip('.') + '.', *hints])} Give a name "
            "from TFDS's catalogue, or set TFDS_DATA_DIR to the folder that holds yours."
        ) from error
    if "://" in str(builder.data_dir):
        raise InputError(f"{builder.data_dir} is remote. Mount it, and set TFDS_DATA_DIR to that.")
    return builder


def _keys(tfds: Any, info: Any, name: str) -> tuple[str, str]:
    """The features that hold the image and its class."""
    features = dict(info.features) if isinstance(info.features, tfds.features.FeaturesDict) else {}
    supervised = info.supervised_keys or ()
    keys = []
    for kind, usual in ((tfds.features.Image, "image"), (tfds.features.ClassLabel, "label")):
        found = [key for key, feature in features.items() if isinstance(feature, kind)]
        found = [k for k in found if k in supervised] or [k for k in found if k == usual] or found
        if len(found) != 1:
            raise InputError(
                f"tfds:{name} has no single {usual} among its features, {some(list(features))}. "
                "Choose a data set for image classification."
            )
        keys += found
    return keys[0], keys[1]


def _prepare(builder: Any, name: str) -> None:
    try:
        with redirect_stdout(sys.stderr):  # stdout may be a JSON document
            builder.download_and_prepare()
    except Exception as error:  # each builder fails in its own way
        raise InputError(
            f"TFDS could not prepare {name} in {builder.data_dir}: {str(error).strip()}\n"
            "If it is already prepared elsewhere, set TFDS_DATA_DIR."
        ) from error
