"""What the cells of a column of labels mean: names such as "sheep dog", lists, or slips."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from statistics import fmean

import yaml

from nin_keras.data.wording import fold, some
from nin_keras.errors import InputError

MARKS = (";", "|", ",")
QUOTED_LIST = re.compile(r"""\[]|[\[({]\s*['"].*[\])}]""")
MOST_PARTS = 50
# These are only warned of: "NA" is also a continent, and "nan" a bread.
MISSING_MARKS = {"na", "n/a", "<na>", "nan", "null", "-", "?"}
NUMBER = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d+)?", re.IGNORECASE)

Lists = dict[str, list[str]]


def labels_in(
    cells: Collection[str], multi_label: bool | None, file: Path, is_plural: bool = False
) -> Lists:
    """Returns the labels in each cell, from the evidence of all the cells together.

    Args:
        is_plural: Whether the column is headed "labels" or "tags".

    Raises:
        InputError: The cells may be lists or names, and `multi_label` does not say which.
    """
    lists = {cell: [cell] if cell else [] for cell in cells}
    are_all_lists = all(cell[0] + cell[-1] == "[]" for cell in cells if cell)
    if written := [cell for cell in cells if are_all_lists or QUOTED_LIST.fullmatch(cell)]:
        return lists | {cell: _parsed(cell, file) for cell in written}
    for mark in () if multi_label is False else (*MARKS, " "):
        is_parted = any(len(labels) > 1 for labels in lists.values())
        names = {label for labels in lists.values() for label in labels}
        if is_parted and mark == " ":
            break
        parts = _parts_lists(mark, names, bool(multi_label) and not is_parted, is_plural)
        if parts is None and multi_label:  # a second mark, within the labels
            continue
        if parts is None:
            example = min(name for name in names if len(_parted(name, mark)) > 1)
            raise InputError(
                f"In {file}, {example!r} may be one class, or the labels "
                f"{some(_parted(example, mark))}. Set `multi_label=false` for one class, or "
                "`multi_label=true` for several labels."
            )
        if parts:
            lists = {c: [p for name in lists[c] for p in _parted(name, mark)] for c in lists}
    return lists


def slips(names: Collection[str], file: Path) -> list[str]:
    """Returns a warning for each kind of label that looks mistyped, and is a class all the same."""
    gists = {name: _gist(name) for name in sorted(names)}
    counts = Counter(dict(zip(map(fold, gists), gists.values(), strict=True)).values())
    words = [name for name in gists if not NUMBER.fullmatch(name)]
    are_strays = 2 * len(words) < len(names)  # among numbers, every word is one
    kinds = {
        "are spelt almost alike": [name for name in gists if counts[gists[name]] > 1],
        "may stand for a missing value, which should be an empty cell": [
            name for name in words if are_strays or name.casefold() in MISSING_MARKS
        ],
    }
    return [
        f"{file} has labels that {kind}, and each is a class of its own: {some(found, 10)}."
        for kind, found in kinds.items()
        if found
    ]


def _gist(name: str) -> str | float:
    """Returns one value for "Sheep-dog" and "sheep dog.", and for "1" and "1E+00"."""
    return float(name) if NUMBER.fullmatch(name) else re.sub(r"[\s.,;:'\"*-]", "", fold(name))


def _parsed(cell: str, file: Path) -> list[str]:
    """Reads JSON's lists and Python's, which YAML's syntax includes."""
    listed = re.sub(r'^\{"choices":\s*(.*)\}$', r"\1", cell)  # Label Studio's CSV
    try:
        labels = yaml.load(f"[{listed[1:-1]}]", yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        labels = None
    if not (isinstance(labels, list) and all(isinstance(label, str) for label in labels)):
        raise InputError(f'{file} has the labels {cell[:80]!r}. Write them as ["cat", "dog"].')
    return list(filter(None, map(str.strip, labels)))


def _parted(name: str, mark: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, name.split(mark)))))


def _parts_lists(mark: str, names: set[str], is_asked: bool, is_plural: bool) -> bool | None:
    """Returns whether the mark parts lists, or None if the cells fit both readings."""
    cells = {tuple(_parted(name.casefold(), mark)) for name in names}
    if not (compounds := [parts for parts in cells if len(parts) > 1]):
        return False
    uses = Counter(part for parts in cells for part in parts)
    recurring = fmean(uses[part] > 1 for parts in compounds for part in parts)
    is_reordered = len(set(map(frozenset, compounds))) < len(compounds)
    if mark != " ":
        # In "apple, fresh" and "pear, rotten", each part has its fixed place.
        places = {(part, n, len(parts)) for parts in cells for n, part in enumerate(parts)}
        if is_asked or (len(places) > len(uses) and (mark != "," or recurring > 0.5)):
            return True
        # A few names may share a part, as ImageNet's "maillot" and "maillot, tank suit" do.
        return None if fmean(count > 1 for count in uses.values()) >= 0.1 else False
    # The words of names recur too, as in "fresh apple" and "fresh pear". But they keep their
    # order, they do not stand alone, and few names are another with one more word.
    of_lone_words = sum(all((part,) in cells for part in parts) for parts in compounds)
    is_nested = _share_nested(set(map(frozenset, cells))) > 0.5
    if recurring <= 0.5:
        return False
    are_many = len(compounds) > 2 * len(uses)
    if is_asked or is_reordered or of_lone_words > 1 or (is_nested and are_many):
        return True
    moves = {parts[0] for parts in compounds} & {parts[-1] for parts in compounds}
    is_grid = is_plural and recurring == 1 and len(set(map(len, cells))) == 1
    fits = is_grid or (is_nested and recurring >= 0.75) or (moves and recurring == 1)
    return None if fits else False


def _share_nested(cells: set[frozenset[str]]) -> float:
    """Returns the share of the compounds that differ from another cell by one more or one less."""
    shorter = ((each, each - {part}) for each in cells if len(each) < MOST_PARTS for part in each)
    nested = {each for pair in shorter if pair[1] in cells for each in pair}
    return fmean(each in nested for each in cells if len(each) > 1)
