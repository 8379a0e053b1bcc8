"""What the cells of a column of labels mean: names such as "sheep dog", lists, or slips."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import yaml

from nin_keras.data.wording import fold, some
from nin_keras.errors import InputError

MARKS = (";", "|", ",")
QUOTED_LIST = re.compile(r"""\[]|[\[({]\s*['"].*[\])}]""")
# Names share words too, as ImageNet's "maillot, tank suit" and "sheep dog" do. A mark is taken
# as part of the names while a smaller share than this of the parts recurs.
RECURRING_IN_NAMES = {" ": 0.75} | dict.fromkeys(MARKS, 0.1)
# These are only warned of: "NA" is also a continent, and "nan" a bread.
MISSING_MARKS = {"na", "n/a", "<na>", "nan", "null", "-", "?"}
NUMBER = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d+)?", re.IGNORECASE)

Lists = dict[str, list[str]]


def labels_in(cells: Collection[str], multi_label: bool | None, file: Path) -> Lists:
    """Returns the labels in each cell, from the evidence of all the cells together.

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
        if _parts_lists(mark, names, bool(multi_label) and not is_parted, file):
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
    try:
        labels = yaml.load(f"[{cell[1:-1]}]", yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        labels = None
    if not (isinstance(labels, list) and all(isinstance(label, str) for label in labels)):
        raise InputError(f'{file} has the labels {cell[:80]!r}. Write them as ["cat", "dog"].')
    return list(filter(None, map(str.strip, labels)))


def _parted(name: str, mark: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, name.split(mark)))))


def _parts_lists(mark: str, names: set[str], is_asked: bool, file: Path) -> bool:
    """Returns whether the mark parts lists, which shows as parts in other combinations."""
    parted = [_parted(name.casefold(), mark) for name in names]
    combinations = set(map(tuple, parted))
    compounds = [parts for parts in combinations if len(parts) > 1]
    if not compounds:
        return False
    uses = Counter(part for parts in combinations for part in parts)
    joined = {part for parts in compounds for part in parts}
    recurring = sum(uses[part] > 1 for part in joined) / len(joined)
    is_reordered = len(set(map(frozenset, compounds))) < len(compounds)
    if mark == " ":  # "red apple" and "green pepper" recur too, but "red" does not stand alone
        is_free = sum(all((part,) in combinations for part in parts) for parts in compounds) > 1
    else:  # in "apple, fresh" and "pear, rotten", each part has its fixed place
        places = {(part, n, len(parts)) for parts in combinations for n, part in enumerate(parts)}
        is_free = len(places) > len(uses)
    if recurring >= 0.5 and (is_free or is_reordered):
        return True
    if is_asked:
        return mark != " " or recurring > 0.5
    if recurring < RECURRING_IN_NAMES[mark]:
        return False
    example = min(name for name in names if len(_parted(name, mark)) > 1)
    raise InputError(
        f"In {file}, {example!r} may be one class, or the labels {some(_parted(example, mark))}. "
        "Set `multi_label=false` for one class, or `multi_label=true` for several labels."
    )
