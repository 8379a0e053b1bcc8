"""From the data's path, as it was typed, to a folder or a file."""

import difflib
from pathlib import Path

from nin_keras.data.layouts.archives import unpacked
from nin_keras.errors import InputError
from nin_keras.files import refuse_address


def locate(source: str, remedy: str) -> Path:
    """Returns the absolute path of a folder or a file. An archive is unpacked first."""
    if not source.strip():
        raise InputError(f"The data's path is empty. {remedy}")
    refuse_address(source)
    path = (Path(source).expanduser() if source[:2] in ("~", "~/") else Path(source)).absolute()
    if path.is_dir() or path.is_file():
        return unpacked(path)
    beside = [sibling.name for sibling in path.parent.glob("*")]
    close = difflib.get_close_matches(path.name, beside, n=1, cutoff=0.8)
    hint = f" Did you mean {Path(source).with_name(close[0])}?" if close else ""
    raise InputError(f"{source} does not exist, as a folder or a file.{hint} {remedy}")
