"""Finds the model's output for each class of a data set, or of another model."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from nin_keras.data.wording import fold
from nin_keras.errors import InputError
from nin_keras.labels import UNKNOWN, Labels

# Alone, or leading a name as in Stanford Dogs' "n02085620-Chihuahua".
WORDNET_ID = re.compile(r"n\d{8}(?!\d)", re.IGNORECASE)
CLASSES_QUOTED = 5


def wordnet_id(text: str) -> str | None:
    found = WORDNET_ID.match(text)
    return found[0].lower() if found else None


def _candidates(source: Labels, model: Labels) -> list[list[int]]:
    """Looks each class up in the model: by id, then by name, and exactly before loosely."""
    ids, folded_ids, synsets = (_positions(model.ids, key) for key in (str, fold, wordnet_id))
    names, folded_names = (_positions(model.names, key) for key in (str, fold))

    def find(class_id: str, name: str) -> list[int]:
        synset = wordnet_id(class_id)
        by_id = ids[class_id] or folded_ids[fold(class_id)] or (synsets[synset] if synset else [])
        by_name = names[name] or folded_names[fold(name)]
        by_name = by_name or folded_names[fold(class_id)] or folded_ids[fold(name)]
        if synset:
            # The crane that flies is not the crane that lifts, whatever they are called.
            by_name = [index for index in by_name if not wordnet_id(model.ids[index])]
        elif class_id.isdecimal() and name != class_id and by_name:
            # A number is only a position, and two lists may order the same names differently.
            return [index for index in by_id if index in by_name] or by_name
        return by_id or by_name

    return list(map(find, source.ids, source.names))


def match_classes(
    source: Labels,
    model: Labels,
    wanted: Iterable[int] | None = None,
    owner: str = "the data",
    *,
    allow_foreign: bool = False,
) -> dict[int, int]:
    """Maps each `wanted` position in `source` (by default, all) to a position in `model`.

    If the model has the added class for unknown photos, that takes a class called "unknown" which
    matches no other. With `allow_foreign`, it takes every class that the model lacks.

    Raises:
        InputError: The model lacks a class of `owner`, one is ambiguous, or two are the same to it.
    """
    wanted = range(len(source)) if wanted is None else wanted
    if source == model:
        return {index: index for index in wanted}
    real = _candidates(source.known(), model.known())
    found = {index: real[index] if index < len(real) else [] for index in wanted}
    foreign = {
        index: len(model) - 1
        for index, candidates in found.items()
        if model.has_unknown
        and not candidates
        and (allow_foreign or fold(source.names[index]) == UNKNOWN)
    }
    found = {index: candidates for index, candidates in found.items() if index not in foreign}
    if lacking := [index for index, candidates in found.items() if not candidates]:
        raise InputError(_lacking_classes(source, lacking, model.known(), owner))

    claimed: dict[int, int] = {}
    for index, candidates in found.items():
        if len(candidates) > 1 and source.known().names == model.known().names:
            candidates = [index]  # the same list, so position tells namesakes apart
        if len(candidates) > 1:
            raise InputError(
                f"The class {_quote(source, [index])} in {owner} is ambiguous: the model has "
                f"{_quote(model, candidates)}. Name the class by the exact id of the one you mean."
            )
        if (rival := claimed.setdefault(candidates[0], index)) != index:
            raise InputError(
                f"The classes {_quote(source, [rival, index])} in {owner} both match the model's "
                f"{_quote(model, candidates)}. Merge them, or rename one."
            )
    return {index: position for position, index in claimed.items()} | foreign


def has_classes(source: Labels, model: Labels) -> list[bool]:
    """Returns whether the model has a class of its own for each class of `source`."""
    return list(map(bool, _candidates(source, model.known())))


def nearest_spelling(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that `name` may be a slip for."""
    spellings = {fold(known): known for known in names if fold(known) != fold(name)}
    close = difflib.get_close_matches(fold(name), spellings, n=1, cutoff=0.8)
    return spellings[close[0]] if close else None


def _positions(texts: Sequence[str], key: Callable[[str], str | None]) -> dict[str | None, list]:
    positions = defaultdict(list)
    for index, text in enumerate(texts):
        positions[key(text)].append(index)
    return positions


def _quote(labels: Labels, indices: Sequence[int]) -> str:
    quoted = [
        repr(labels.ids[index])
        + (f" ({labels.names[index]})" if labels.names[index] != labels.ids[index] else "")
        for index in indices[:CLASSES_QUOTED]
    ]
    more = len(indices) - len(quoted)
    return ", ".join(quoted) + (f" and {more} more" if more else "")


def _lacking_classes(source: Labels, lacking: list[int], model: Labels, owner: str) -> str:
    message = (
        f"The model does not know {len(lacking)} of the classes in {owner}: "
        f"{_quote(source, lacking)}. Its classes are {_quote(model, range(len(model)))}. "
    )
    if all(name.isdecimal() for name in model.names):
        return message + (
            "If those only number its outputs, give their names as `labels`, "
            "in the order of training. Keras sorts class folders as text: 1, 10, 11, 2, …"
        )
    name = source.names[lacking[0]]
    if close := nearest_spelling(name, model.names):
        message += f"Is {name!r} its {close!r}? "
    return message + "Rename or remove the others, or use a model trained on these classes."
