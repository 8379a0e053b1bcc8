"""Checks the files that a command is given, and names those that it writes."""

import re
from collections.abc import Sequence
from pathlib import Path

from nin_keras.errors import InputError
from nin_keras.evaluation.matching import fold
from nin_keras.weights.older_formats import refuse_older_format

# Of each of the two parts of a picture's name. File systems allow 255 in all.
NAME_BYTES = 100
NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x20/\\:*?"<>|]+')


def distinct_stems(photos: Sequence[Path]) -> list[str]:
    """Names for pictures. Numbered if cats/1.jpg and dogs/1.jpg would otherwise share one."""
    stems = [for_file_name(photo.stem) for photo in photos]
    if len(set(map(fold, stems))) == len(photos):
        return stems
    return [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]


def for_file_name(text: str) -> str:
    safe = NOT_IN_FILE_NAMES.sub("_", text)
    return safe.encode(errors="replace")[:NAME_BYTES].decode(errors="ignore")


def check_model_file(path: Path, option: str = "model") -> None:
    refuse_older_format(path)
    if not path.is_file():
        cause = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(
            f"`{option}={path}` {cause}. Give a run's folder, or a .keras or .tflite file."
        )


def is_tflite(model: object) -> bool:
    return isinstance(model, Path) and model.suffix.lower() == ".tflite"
