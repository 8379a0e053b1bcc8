"""What labelling.html and labelling.js need, to ask about some photos on a static page."""

import base64
import hashlib
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nin_keras.data import Split
from nin_keras.data.dataset import exact_name
from nin_keras.data.layouts.classes.answers import path_cell
from nin_keras.data.wording import printable
from nin_keras.labels import Labels
from trainers.report.page import distinct_names

SCRIPT = Path(__file__).with_name("labelling.js")


class Question(NamedTuple):
    """A photo to ask about. Classes go by their positions."""

    copies: Sequence[int]
    """The photo, and then the others that its answer holds for."""
    label: Sequence[int] | None = None
    """What the data says now."""
    guess: Sequence[int] | None = None
    likely: Sequence[int] = ()
    """The classes to offer first, if there are many."""
    split: str = ""


class Command(NamedTuple):
    """A command to run next. The page adds the flag for its table."""

    title: str
    name: str
    options: Mapping[str, Any]
    folder: Path | None = None
    """For a command that cannot reuse its `output_dir`: the start of a new one's name."""


def widget(
    photos: Split, labels: Labels, questions: Sequence[Question], commands: Sequence[Command]
) -> dict[str, Any]:
    def ids(classes: Iterable[int] | None) -> list[str] | None:
        return None if classes is None else [labels.ids[target] for target in classes]

    asked = []
    for each in questions:
        paths = [path_cell(exact_name(photos, photo)) for photo in each.copies]
        about = {"id": paths[0], "name": photos.name(each.copies[0]), "paths": paths}
        classes = {name: ids(getattr(each, name)) for name in ("label", "guess", "likely")}
        asked.append(about | classes | {"split": each.split})
    lines = [
        {"title": each.title, "start": _line(each), "folder": each.folder and str(each.folder)}
        for each in commands
    ]
    # Not the photos, so that a page which is written again with more of them keeps its answers.
    identity = repr((lines[0]["start"], labels.ids, labels.multi_label))
    state = {
        "key": f"nin-keras {hashlib.sha256(identity.encode()).hexdigest()}",
        "multiLabel": labels.multi_label,
        "classes": list(zip(labels.ids, distinct_names(labels), strict=True)),
        "questions": asked,
        "flag": "--more_labels" if commands[0].options.get("data") else "--data",
        "commands": lines,
    }
    script = SCRIPT.read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return {"state": state, "script": script, "script_hash": f"sha256-{digest}"}


def data_option(data: Any) -> Any:
    """Returns `data` as it works from any folder. Data in memory has no flag, and gets a word."""
    if not isinstance(data, str):
        return None if data is None else "YOUR_DATA"
    return Path(data) if data != "sample" and Path(data).exists() else data


def _line(command: Command) -> str:
    words = ["python", "-m", f"trainers.{command.name}"]
    for name, value in command.options.items():
        for each in value if isinstance(value, list) else [] if value is None else [value]:
            text = each.absolute() if isinstance(each, Path) else each
            words.append(f"--{name}={str(text).lower() if isinstance(each, bool) else text}")
    return printable(shlex.join(words))
