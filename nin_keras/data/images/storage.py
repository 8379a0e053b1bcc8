"""Where a data set's images lie: in memory, or encoded on disk."""

import hashlib
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from nin_keras.data.images.cache import Entry
from nin_keras.data.images.photos import opened, upright_rgb
from nin_keras.data.images.validation import pixel_hash
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError

ENCODED_IMAGE = np.dtype(
    [
        ("offset", np.int64),
        ("length", np.int64),
        ("file_size", np.int64),
        ("height", np.int32),
        ("width", np.int32),
        ("is_jpeg", np.bool_),
        # The rest is the photo's identity, whichever copy of it is read.
        ("full_size", np.int32, 2),
        ("digest", "V16"),
        ("pixel_hash", np.uint64),
    ]
)


def placed(entry: Entry, file_size: int) -> tuple[int, ...]:
    """Returns the fields of `ENCODED_IMAGE` that say where the entry's pixels are read from."""
    copy = entry.copy_length
    span = (0, copy, copy) if copy else (entry.offset, entry.length, file_size)
    return *span, entry.height, entry.width, entry.is_jpeg


class ChangedPhotoError(InputError):
    """A photo that was readable when its data set was loaded no longer is."""

    @classmethod
    def of(cls, path: str, cause: object) -> Self:
        return cls(
            f"{path} changed or vanished after it was checked: {cause}. Run the command again."
        )


class Original(NamedTuple):
    """Where a shrunk photo's own bytes lie. `source` is the data set, which names its cache."""

    source: Path
    path: str
    offset: int
    length: int
    file_size: int


class OriginalArray(NamedTuple):
    """The height and width of an image before it was shrunk, and how to get it again."""

    size: tuple[int, ...]
    read: Callable[[], np.ndarray]


@dataclass(frozen=True, eq=False)
class ArrayImages:
    """uint8 images in memory: `[count, height, width, 1 or 3]`, or RGB ones of several sizes."""

    pixels: np.ndarray | list[np.ndarray]
    parts: tuple[tuple[str, int], ...]  # the name and image count of each file, in order
    originals: Mapping[int, OriginalArray] = field(default_factory=dict)  # of the shrunk ones
    as_loaded: "ArrayImages | None" = None  # which gives the hashes, if some now have more detail

    def image(self, index: int) -> np.ndarray:
        image = self.pixels[index]
        return image.repeat(3 // image.shape[-1], axis=-1)

    def name(self, index: int) -> str:
        for name, count in self.parts:
            if index < count:
                return f"{name}#{index}"
            index -= count
        raise IndexError(index)

    def sizes(self) -> np.ndarray:
        return np.array([image.shape[:2] for image in self.pixels])

    def full_sizes(self) -> np.ndarray:
        sizes = self.sizes()
        for index, original in self.originals.items():
            sizes[index] = original.size
        return sizes

    def common_size(self) -> tuple[int, int] | None:
        return None if isinstance(self.pixels, list) else self.pixels.shape[1:3]

    def pixel_hashes(self) -> np.ndarray:
        pixels = (self.as_loaded or self).pixels
        return np.fromiter((pixel_hash(image.tobytes()) for image in pixels), np.uint64)

    def digest(self) -> bytes:
        pixels = (self.as_loaded or self).pixels
        whole = self.pixel_hashes() if isinstance(pixels, list) else pixels
        return hashlib.sha256(np.ascontiguousarray(whole).data).digest()


@dataclass(frozen=True, eq=False)
class EncodedImages:
    """Upright JPEGs and PNGs, each a span of a photo's file, a shard or a copy in the cache."""

    paths: list[str]
    names: list[str]
    table: np.ndarray  # of ENCODED_IMAGE
    originals: Mapping[bytes, Original] = field(default_factory=dict)  # the shrunk ones, by digest
    shapers: Mapping[tuple[str, int], str] = field(default_factory=dict)  # by path and offset

    def image(self, index: int) -> np.ndarray:
        try:
            with opened(io.BytesIO(self._content(index))) as photo:
                return np.asarray(upright_rgb(photo))
        except (OSError, UnreadableError) as error:
            raise ChangedPhotoError.of(self.paths[index], error) from error

    def name(self, index: int) -> str:
        return self.names[index]

    def sizes(self) -> np.ndarray:
        return np.column_stack([self.table["height"], self.table["width"]])

    def full_sizes(self) -> np.ndarray:
        return self.table["full_size"]

    def common_size(self) -> tuple[int, int] | None:
        heights, widths = self.table["height"], self.table["width"]
        return None if np.ptp(heights) or np.ptp(widths) else (int(heights[0]), int(widths[0]))

    def pixel_hashes(self) -> np.ndarray:
        return self.table["pixel_hash"]

    def digest(self) -> bytes:
        return hashlib.sha256(self.table["digest"].tobytes()).digest()

    def take(self, order: np.ndarray) -> "EncodedImages":
        paths, names = ([*map(each.__getitem__, order)] for each in (self.paths, self.names))
        return replace(self, paths=paths, names=names, table=self.table[order])

    def is_intact(self, index: int, since: float) -> bool:
        """Whether an image is as it was checked. It is read only if touched after `since`."""
        path, digest = Path(self.paths[index]), self.table["digest"][index].tobytes()
        try:
            if (status := path.stat()).st_size != self.table["file_size"][index]:
                return False
            # A copy in the cache is named by its original's digest, and is never rewritten.
            if status.st_ctime < since or path.name.startswith(digest.hex()):
                return True
            return hashlib.sha256(self._content(index)).digest().startswith(digest)
        except OSError:
            return False

    def _content(self, index: int) -> bytes:
        with Path(self.paths[index]).open("rb") as file:
            file.seek(self.table["offset"][index])
            return file.read(self.table["length"][index])


Images = ArrayImages | EncodedImages
