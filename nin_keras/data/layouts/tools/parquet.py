"""The Hugging Face hub's Parquet files, unpacked into the cache as photos with metadata.jsonl."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow.parquet import ParquetFile

from nin_keras.data.layouts.annotations import Labelling
from nin_keras.data.layouts.archives import MAX_BYTES, MAX_FILES, cached
from nin_keras.data.layouts.boxes import hugging_face
from nin_keras.data.layouts.classes import tables
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.naming import role_in, role_of
from nin_keras.data.layouts.source import Source, with_suffix
from nin_keras.data.wording import some
from nin_keras.errors import InputError

ROWS_AT_ONCE = 64


def recognise(source: Source, files: list[Path]) -> list[Path]:
    return with_suffix(files, ".parquet")


def read(files: list[Path], found: Labelling) -> None:
    source, splits = found.source, dict[str, list[Path]]()
    for file in files:
        if _image_column(file):
            role = None if source.named else role_in(file.name) or source.tree.role(file)
            splits.setdefault(role or "other", []).append(file)
        else:
            error = InputError(f"{file} holds no photos. If it lists some, save it as CSV.")
            found.fail(file, None, error)
    if "train" in splits:  # a split with another name, such as "ood", is not for training
        splits.pop("other", None)
    if not splits:
        return
    for shards in splits.values():
        homes = {file.parents[bool(role_of(file.parent.name))] for file in shards}
        if len(folders := sorted(map(str, homes))) > 1:
            raise InputError(f"{some(folders)} hold different data sets. Give one of them.")
    found.used.update(used := [file for shards in splits.values() for file in shards])
    folder = cached(used, "-".join(splits), partial(_unpack, splits))
    found.source = inner = replace(source, root=folder, named=None, folders=[folder])
    with_boxes = hugging_face.recognise(inner, inner.files)
    if with_boxes and (source.wants_boxes or source.reading.multi_label):
        hugging_face.read(inner.files, found)
    else:
        tables.read(inner.files, found)


def _image_column(file: Path) -> str | None:
    """Returns the column of encoded images: plain bytes, or the hub's pairs of bytes and path."""
    try:
        schema = ParquetFile(file).schema_arrow
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(
            f"{file} is damaged ({error}). Download it again, with git-lfs if it is in a clone."
        ) from error
    names = [each.name for each in schema if "binary" in str(each.type)]
    if len(names) > 1 and not (names := [name for name in names if name in ("image", "img")]):
        raise InputError(f'{file} has several columns of images. Call the photos\' one "image".')
    return next(iter(names), None)


def _unpack(splits: dict[str, list[Path]], folder: Path) -> None:
    size, count = 0, 0
    for role, files in splits.items():
        (folder / role).mkdir()
        lines, taken = list[str](), set[str]()
        for file in files:
            column = _image_column(file)
            for row in _rows(file, column):
                image = row.pop(column)
                image = image if isinstance(image, dict) else {"bytes": image}
                content = image["bytes"] if isinstance(image.get("bytes"), bytes) else b""
                size, count = size + len(content), count + 1
                if size > MAX_BYTES or count > MAX_FILES:
                    limit = f"{MAX_FILES:,} photos or {MAX_BYTES:,} bytes"
                    raise InputError(f"{file} is past the limit of {limit}. Give fewer files.")
                name = _file_name(image.get("path"), len(lines), taken)
                (folder / role / name).write_bytes(content)
                lines.append(json.dumps(row | {"file_name": name}, default=str))
        (folder / role / "metadata.jsonl").write_text("\n".join(lines))


def _rows(file: Path, image: str | None) -> Iterator[dict[Any, Any]]:
    """Yields each row, with the names of classes in place of their numbers."""
    try:
        parquet = ParquetFile(file)
        described = json.loads((parquet.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = described.get("info", {}).get("features", {})
        classes = [key for key in features if '"ClassLabel"' in json.dumps(features[key])]
        schema = parquet.schema_arrow
        columns = [c.name for c in schema if c.name == image or "binary" not in str(c.type)]
        for batch in parquet.iter_batches(ROWS_AT_ONCE, columns=columns):
            for row in batch.to_pylist():
                # Other columns that name photos, as the one that they were made from, are stale.
                stale = {k for k, v in row.items() if isinstance(v, str) and has_picture_suffix(v)}
                row = {k: v for k, v in _named(row, features).items() if k not in stale}
                # A class's name is one label, whatever its commas and spaces.
                row |= {key: [row[key]] for key in classes if isinstance(row.get(key), str)}
                yield {"label": row.get(classes[0])} | row if len(classes) == 1 else row
    except (pyarrow.ArrowException, ValueError, AttributeError, TypeError, OSError) as error:
        raise InputError(f"{file} is damaged ({error}). Download it again.") from error


def _named(value: Any, feature: Any) -> Any:
    match value, feature:
        case _, [inner] | {"feature": inner, "_type": str()}:
            return _named(value, inner)
        case list(), _:
            return [_named(each, feature) for each in value]
        case int(), {"names": list(names)}:  # an unlabelled photo has -1
            return names[value] if 0 <= value < len(names) else None
        case dict(), dict():
            return {key: _named(each, feature.get(key)) for key, each in value.items()}
    return value


def _file_name(path: Any, row: int, taken: set[str]) -> str:
    """Returns the photo's own name where it has one, so that it is ordered as in a folder."""
    name = re.sub(r"^\W|[^\w. -]", "_", re.split(r"[/\\]", str(path or f"{row:07}"))[-1][-60:])
    if name.casefold() in taken or not re.search(r"(?i)\w\.(jpe?g|png|webp)$", name):
        name = f"{name}.{row:07}.jpg"  # photos are recognised by their contents
    taken.add(name.casefold())
    return name
