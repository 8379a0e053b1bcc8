"""Recognises a source's layout from its contents, and loads it."""

from pathlib import Path

from nin_keras.data.dataset import Dataset
from nin_keras.data.layouts.classes import kaggle, records, sample, tfds
from nin_keras.data.layouts.classes.listing import DETECTOR, Source
from nin_keras.data.layouts.classes.split_folders import unwrapped
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.locate import locate
from nin_keras.data.layouts.table import CLASS_LAYOUTS
from nin_keras.data.splits import Collection, assemble
from nin_keras.errors import InputError
from nin_keras.logs import get_logger

log = get_logger(__name__)

SOURCES = "The data can be `sample`, a folder, a zip or tar file, a CSV file or tfds:NAME."
NOT_TABLES = {
    (".gz", ".xz", ".bz2", ".zst", ".7z", ".rar"): "Unpack it first.",
    (".yaml", ".yml", ".xml", ".json"): f"A table must be CSV or JSON lines (.jsonl). {DETECTOR}",
    (".xlsx", ".xls", ".ods", ".numbers"): 'Save it as "CSV UTF-8".',
}


def load_dataset(
    source: str | Path,
    *,
    validation_fraction: float | None = 0.2,
    seed: int = 0,
    label_column: str | None = None,
) -> Dataset:
    """Finds and checks a data set's images. What it leaves out is logged as a warning.

    Args:
        source: "sample", a folder, an archive, a table or "tfds:NAME". See docs/data.md.
        validation_fraction: The fraction of each class to hold out if the source has no validation
            or test split. With None, all of such a source is validation.
        seed: Decides which images are held out.
        label_column: The heading of the column that has the classes, where a table labels the
            images. For a 0/1 column for each class, list their headings with commas.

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
    try:
        found = _read(str(source), label_column)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error}. Check its path and access.") from error
    return assemble(found, str(source), validation_fraction, seed)


def _read(source: str, label_column: str | None) -> Collection:
    if source == "sample":
        if Path(source).is_dir():
            log.warning('"sample" is the bundled data. For the folder of that name, say ./sample.')
        return sample.read_sample()
    if source.lower().startswith("tfds:"):
        return tfds.read_tfds(source[len("tfds:") :].strip())
    if (path := locate(source, SOURCES)).is_dir():
        path = unwrapped(kaggle.images_folder(path))
    else:
        _require_table(path)
    layout = next(layout for layout in CLASS_LAYOUTS if layout.recognises(path))
    return layout.read(Source(path, label_column))


def _require_table(file: Path) -> None:
    name = file.name.lower()
    if has_picture_suffix(name) or records.SHARD.fullmatch(name) or "-ubyte" in name:
        raise InputError(f"{file} is one file of a data set. Give the data set's folder.")
    for suffixes, remedy in NOT_TABLES.items():
        if name.endswith(suffixes):
            raise InputError(f"{file} cannot be read as it is. {remedy} {SOURCES}")
