"""Reads the file that `--labels` names."""

import re
from pathlib import Path

from nin_keras.errors import InputError
from nin_keras.labels import Labels

LARGEST_FILE = 16_000_000
# As in ImageNet's synsets.txt: "n01440764 tench, Tinca tinca".
ID_AND_NAME = re.compile(r"(n\d{8})\s+(.+)")


def read_labels(path: Path) -> Labels:
    """One class to a line, in output order: a name, or a WordNet id and a name."""
    remedy = "Give a UTF-8 text file with one class name on each line, in the model's order."
    if not path.is_file():
        raise InputError(f"`labels={path}` is not a file. {remedy}")
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"`labels={path}` is larger than {LARGEST_FILE // 10**6} MB. {remedy}")
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").rstrip().split("\n")]
    except UnicodeDecodeError:
        raise InputError(f"`labels={path}` is not UTF-8. {remedy}") from None
    if "" in lines:
        # Passing over it would shift every later name if it stands for a class.
        raise InputError(f"Line {lines.index('') + 1} of `labels={path}` is empty. {remedy}")
    names = {found[1]: found[2] for found in map(ID_AND_NAME.fullmatch, lines) if found}
    if len(names) == len(lines):
        return Labels(tuple(names), tuple(names.values()))
    return Labels.from_names(lines)
