"""The files that give YOLO's class numbers their names, and say where each split lies."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from nin_keras.data.layouts.naming import Role, role_of
from nin_keras.data.layouts.photo_finder import under
from nin_keras.data.layouts.source import Source
from nin_keras.data.layouts.values import class_name
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError, peek, required
from nin_keras.text_files import read_lines, read_text

LARGEST_FILE = 2_000_000
DEEPEST = 50
CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
LIST_SUFFIXES = (".names", ".labels")
LISTS = ("classes.txt", "_classes.txt", "labels.txt")
NAMES_KEY = re.compile(rb"^[^\w\n]*names\W*[:=]", re.MULTILINE)


@dataclass(frozen=True)
class Config:
    """A data.yaml, Darknet's .data, Label Studio's notes.json, or only a list of the classes."""

    file: Path = field(compare=False)
    names: dict[int, str]
    splits: tuple[tuple[Role, str], ...] = ()
    """Folders of photos, and text files that list photos, as the file writes them."""
    base: str = ""
    has_keypoints: bool = False

    def locate(self, entry: str, root: Path | None) -> Path | None:
        """Returns where a split lies now: within `root`, or else wherever the file says."""
        written = PureWindowsPath(self.base, entry)
        as_written = Path(os.path.normpath(self.file.parent / written.as_posix()))
        places = [_moved(self.file, written, root or self.file.parent)]
        if root is None and as_written.exists():
            # Roboflow writes ../train/images for what lies beside the file.
            places.insert(0 if self.base or written.anchor else 1, as_written)
        return next((p for p in places if p and (p.is_dir() or p.suffix.lower() == ".txt")), None)


def is_list_of_names(file: Path) -> bool:
    is_named = file.name.lower() in LISTS or file.suffix.lower() in LIST_SUFFIXES
    return is_named and not peek(file, 1).startswith(b"{")  # Edge Impulse's .labels are JSON


def configs_by_folder(labels: Iterable[Path], source: Source) -> dict[Path, Config]:
    """Returns the nearest data.yaml above each folder of labels, or the nearest file of names."""
    samples = {label.parent: label for label in labels}
    if source.named:
        return dict.fromkeys(samples, _named(source.named))
    configs = {str(file): each for file in source.files if (each := _read(file, source.root))}
    paths, above, chosen = sorted(configs), defaultdict(list), {}
    lists = [path for path in paths if is_list_of_names(Path(path))]
    for path in sorted({*paths} - {*lists}):
        above[Path(path).parent].append(path)
    for folder, label in samples.items():
        near = next((above[f] for f in label.parents if f in above), None) or _nearest(paths, label)
        rivals = [configs[path] for path in near] or [Config(label, {})]
        best = max(map(_rank, rivals))
        config, *others = (rival for rival in rivals if _rank(rival) == best)
        if differing := [str(other.file) for other in others if other != config]:
            raise InputError(
                f"{some([str(config.file), *differing])} describe the labels in {folder} "
                "differently. Keep one of them, or give a YAML file itself as `data`."
            )
        listed = [configs[path] for path in _nearest(lists, label)[:1] if not config.names]
        chosen[folder] = replace(config, names=listed[0].names) if listed else config
    return chosen


def _nearest(paths: list[str], file: Path) -> list[str]:
    """Returns those of the sorted `paths` under the deepest folder that also holds `file`."""
    return next(filter(None, (under(paths, folder) for folder in file.parents)), paths)


def _rank(config: Config) -> tuple[int, ...]:
    return bool(config.splits), -len(config.file.parts), not is_list_of_names(config.file)


def _read(file: Path, root: Path, named: bool = False) -> Config | None:
    """Returns None for a file that is about something else."""
    with required(file):
        if is_list_of_names(file):
            return Config(file, _names(read_lines(file)))
        if file.name == "notes.json":
            return _label_studio(file)
        return _config(file, root, named) if file.suffix.lower() in CONFIG_SUFFIXES else None


def _named(file: Path) -> Config:
    if not (config := _read(file, file.parent, named=True)):
        raise InputError(f"{file} has no names, as YOLO's data.yaml does. Give the data's folder.")
    return config


def folders_of(file: Path) -> list[Path]:
    """Returns the folders that hold all the photos and labels of a file that the user named."""
    home, folders = file.parent, set()
    for place in _places(_named(file)):
        # The labels lie beside the last folder called "images", or else among or near the photos.
        above = (folder.parent for folder in (place, *place.parents) if folder.name == "images")
        mirrored = (folder for folder in above if (folder / "labels").is_dir())
        folders.add(next(mirrored, home if place.is_relative_to(home) else place))
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents)) or [home]


def _places(config: Config) -> Iterator[Path]:
    for place in filter(None, (config.locate(entry, None) for _, entry in config.splits)):
        if place.is_dir():
            yield place
            continue
        with required(place):
            folders = {PureWindowsPath(line).parent.as_posix() for line in read_lines(place)}
        listed = (Path(os.path.normpath(place.parent / folder)) for folder in folders)
        yield from [folder for folder in listed if folder.is_dir()] or [place.parent]


def _moved(file: Path, written: PureWindowsPath, root: Path) -> Path | None:
    """Returns the longest end of another machine's path that exists beside `file`, or above."""
    parts = [part for part in written.parts[-DEEPEST:] if part not in ("..", written.anchor)]
    homes = [folder for folder in file.parents if folder.is_relative_to(root)]
    tails = [parts[start:] for start in range(len(parts) or 1)]
    places = (home.joinpath(*tail) for tail in tails for home in homes)
    return next(filter(os.path.exists, places), None)


def _config(file: Path, root: Path, named: bool) -> Config | None:
    entries = _entries(file, named or file.stem.lower() in ("data", "dataset", "obj"))
    if not isinstance(entries, dict) or not ("names" in entries or {"nc", "train"} <= {*entries}):
        return None
    names = entries.get("names", [])
    if isinstance(names, str):  # Darknet's way: the path of a list
        listed = _moved(file, PureWindowsPath(names), root)
        if not (listed and listed.is_file()):
            raise UnreadableError(f"its names are {names[:80]!r}: write a list, or a file's path")
        names = read_lines(listed)
    splits = [
        (role, entry)
        for key, value in entries.items()
        if (role := role_of(key)) and key != "eval"  # Darknet's "eval" names a metric
        for entry in (value if isinstance(value, list) else [value])
        if _is_given(entry)
    ]
    base = entries["path"] if _is_given(entries.get("path")) else ""
    return Config(file, _names(names), tuple(splits), base, "kpt_shape" in entries)


def _entries(file: Path, is_expected: bool) -> Any:
    try:
        text = read_text(file, LARGEST_FILE)
        if file.suffix.lower() == ".data":
            pairs = (line.partition("=") for line in text.splitlines())
            return {key.strip(): value.strip() for key, _, value in pairs if "#" not in key}
        # This loader builds only text, lists and maps, so the class "no" does not become False.
        return yaml.load(text, yaml.BaseLoader)
    except (UnreadableError, yaml.YAMLError, RecursionError) as error:
        if not is_expected and not NAMES_KEY.search(peek(file, LARGEST_FILE)):
            return None
        if isinstance(error, UnreadableError):
            raise
        raise UnreadableError(f"it is not valid YAML ({' '.join(str(error).split())})") from error


def _is_given(value: Any) -> bool:
    return isinstance(value, str) and value.lower() not in ("", "~", "null", "none")


def _label_studio(file: Path) -> Config | None:
    """Reads notes.json. Its classes.txt lacks the numbers, which need not start at 0."""
    try:
        categories = json.loads(read_text(file, LARGEST_FILE))["categories"]
        return Config(file, _names({str(each["id"]): each["name"] for each in categories}))
    except (UnreadableError, ValueError, RecursionError, LookupError, TypeError):
        return None


def _names(names: list[Any] | dict[str, Any]) -> dict[int, str]:
    pairs = names.items() if isinstance(names, dict) else list(enumerate(names))
    for n, name in pairs:
        if not (re.fullmatch("[0-9]{1,9}", str(n)) and isinstance(name, str) and name.strip()):
            raise UnreadableError("give every class a name, as a list or as lines such as '0: cat'")
    return {int(n): class_name(name) for n, name in pairs}
