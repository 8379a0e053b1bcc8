"""IDX files, as MNIST and its relatives come, gzipped or not."""

import gzip
import math
import re
import struct
import zlib
from functools import partial
from pathlib import Path

import numpy as np

from nin_keras.data.images.storage import ArrayImages
from nin_keras.data.layouts.annotations import Labelling
from nin_keras.data.layouts.image_files import children
from nin_keras.data.layouts.naming import Role, role_in
from nin_keras.data.layouts.source import Source
from nin_keras.data.splits import Collection
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.labels import Labels

FILE = re.compile(r"(.*)(images(?=[-.]idx[34])|labels(?=[-.]idx1))[-.]idx\d-ubyte(\.gz)?")
MAX_BYTES = 2_000_000_000  # they are held in memory; EMNIST's largest has 550 MB
UNSIGNED_BYTES = b"\0\0\x08"


def recognise(source: Source, files: list[Path]) -> list[Path]:
    listed = [] if source.named else children(source.root)[1]
    return [Path(file) for file in listed if "-ubyte" in file.name.lower()]


def read(files: list[Path], found: Labelling) -> None:
    # An unpacked file stands for its .gz.
    named = {(m[1], m[2]): f for f in files[::-1] if (m := FILE.fullmatch(f.name.lower()))}
    prefixes = [prefix for prefix, kind in named if kind == "images"]
    splits: dict[Role, str] = {role_in(prefix) or "train": prefix for prefix in prefixes}
    if len(splits) < len(prefixes):
        raise InputError(
            f"{found.source.root} holds several IDX data sets: {some([f.name for f in files])}. "
            "Give each a folder of its own."
        )
    if not splits:
        return
    scored = found.source.reading.scored(splits)
    found.used.update(files)
    used = {role: named[splits[role], "images"] for role in ("train", scored) if role in splits}
    pixels, numbers = zip(*(_read_pair(named, splits[role]) for role in used), strict=True)
    if pixels[0].shape[1:] != pixels[-1].shape[1:]:
        raise InputError(
            f"The images in {used['train']} and {used[scored]} differ in size, so they are of "
            "two data sets. Give each a folder of its own."
        )
    counts = [len(part) for part in numbers]
    parts = tuple(zip(map(str, used.values()), counts, strict=True))
    targets = np.concatenate(numbers)
    ids = {number: str(number) for number in np.unique(targets).tolist()}
    found.packed = Collection(
        ArrayImages(np.concatenate(pixels), parts),
        [ids[number] for number in targets.tolist()],
        np.repeat([role == scored for role in used], counts),
        Labels.from_names(ids.values()),
    )
    if scored != "test" and (splits.get("test"), "labels") in named:
        found.test_readers = (partial(_read_images, named, splits["test"]),)


def _read_images(named: dict[tuple[str, str], Path], prefix: str) -> ArrayImages:
    pixels = _read_pair(named, prefix)[0]
    return ArrayImages(pixels, ((str(named[prefix, "images"]), len(pixels)),))


def _read_pair(named: dict[tuple[str, str], Path], prefix: str) -> tuple[np.ndarray, np.ndarray]:
    images_path, labels_path = named[prefix, "images"], named.get((prefix, "labels"))
    if labels_path is None:
        raise InputError(f"{images_path} has no labels. Put {prefix}labels-idx1-ubyte beside it.")
    pixels, numbers = _read_array(images_path), _read_array(labels_path)
    pixels = pixels[..., None] if pixels.ndim == 3 else pixels
    if pixels.shape[3:] not in ((1,), (3,)) or not pixels.size or numbers.shape != pixels.shape[:1]:
        raise InputError(
            f"{images_path} has the shape {pixels.shape} and {labels_path} has {numbers.shape}, "
            "which is not grey or RGB images with one label each. Download both again."
        )
    return pixels, numbers


def _read_array(path: Path) -> np.ndarray:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            kind, dimensions = struct.unpack("3sB", file.read(4))
            if kind != UNSIGNED_BYTES or not dimensions:
                raise ValueError("its header is not that of an IDX file of bytes")
            shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
            if math.prod(shape) > MAX_BYTES:
                raise ValueError(f"it claims more than the limit of {MAX_BYTES:,} bytes")
            content = file.read(math.prod(shape) + 1)
            if len(content) != math.prod(shape):
                raise ValueError(f"its length does not fit its shape, {shape}")
            return np.frombuffer(content, np.uint8).reshape(shape)
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}. Download it again.") from error
