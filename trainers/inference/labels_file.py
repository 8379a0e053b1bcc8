"""Reads the file that `--labels` names."""

import re
from collections import Counter
from pathlib import Path

from nin_keras.errors import InputError
from nin_keras.files import required
from nin_keras.labels import Labels
from nin_keras.logs import get_logger
from nin_keras.text_files import read_text

log = get_logger(__name__)

REMEDY = "Give a text file with one class name on each line, in the model's order."
# As in ImageNet's synsets.txt: "n01440764 tench, Tinca tinca".
ID_AND_NAME = re.compile(r"(n\d{8})\s+(.+)")
# "0 cat", "0: cat", "0,cat", "0. cat" or "0 - cat", but not "0.5 kg" or "3-D".
NUMBER_AND_NAME = re.compile(r"([0-9]{1,9})(?:\s*[:,;=|]|[.)](?!\d)|\s+-\s|\s)\s*(\S.*)")


def read_labels(path: Path) -> Labels:
    """Reads one class from each line: a name, which may follow a WordNet id or its number."""
    if not path.is_file():
        raise InputError(f"`labels={path}` is not a file. {REMEDY}")
    with required(path):
        lines = [line.strip() for line in re.split(r"\r\n?|\n", read_text(path).rstrip())]
    if "" in lines:
        # Passing over it would shift every later name if it stands for a class.
        raise InputError(f"Line {lines.index('') + 1} of `labels={path}` is empty. {REMEDY}")
    names = {found[1]: found[2] for found in map(ID_AND_NAME.fullmatch, lines) if found}
    if len(names) == len(lines):
        return Labels(tuple(names), tuple(names.values()))
    return _numbered(lines, path) or Labels.from_names(lines)


def _numbered(lines: list[str], path: Path) -> Labels | None:
    """Returns the classes in the order of their numbers, if those count the outputs.

    Each id is the whole line, so a class folder matches with its number or without.
    """
    matches = filter(None, map(NUMBER_AND_NAME.fullmatch, lines))
    rows = sorted((int(found[1]), found[0], found[2]) for found in matches)
    if len(rows) < len(lines):
        return None
    numbers, ids, names = zip(*rows, strict=True)
    are_quantities = max(Counter(names).values()) > max(1, len(names) / 2)  # "1 euro", "2 euro"
    if numbers[0] > 1 or are_quantities:
        return None
    are_consecutive = numbers == tuple(range(numbers[0], numbers[0] + len(lines)))
    # Keras orders its outputs as it sorts the folders' names: "1 ant", "10 jay", "2 bee".
    are_folders = lines == sorted(lines) and lines != list(ids)
    if are_consecutive and not are_folders:
        return Labels(ids, names)
    log.warning(
        f"The numbers in `labels={path}` skip, repeat or are sorted as text, so they are read as "
        "part of the names, and the lines' order as the model's. If that is wrong, renumber them."
    )
    return None
