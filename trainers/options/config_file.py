"""A command's options as a YAML file: one `name: value` for each flag."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

LARGEST_FILE = 1_000_000
NULL = "tag:yaml.org,2002:null"
# Other commands have other defaults, so their files say which they are for.
USUAL_COMMAND = "train"
# In a run's folder: its flags, and a starting model that came from no file.
CONFIG, START = "config.yaml", "start.keras"


def read_config(path: Path, command: str) -> dict[str, Any]:
    """Reads the values as text, as flags are. YAML's types would read a folder 007 as 7."""
    if not path.is_file() or path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"`config={path}` is not a YAML file of at most 1 MB.")
    try:
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from None
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise ValueError(f"{path} must have a line such as 'epochs: 10' for each option.")
    options: dict[str, Any] = {}
    for key, value in root.value if root else []:
        where = f"{path}, line {key.start_mark.line + 1}"
        parts = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(node, yaml.ScalarNode) for node in (key, *parts)):
            raise ValueError(f"{where}: options cannot be nested. Write each as 'name: value'.")
        if key.value in options:
            raise ValueError(f"{where}: {key.value!r} is given twice. Keep one.")
        texts = [None if part.tag == NULL else part.value for part in parts]
        options[key.value] = texts if isinstance(value, yaml.SequenceNode) else texts[0]
    if (meant := options.pop("command", command)) != command:
        raise ValueError(f"{path} is for the command '{meant}', not '{command}'.")
    is_a_runs = path.name == CONFIG and path.with_name("run.json").is_file()
    return _in_run(options, path.parent) if is_a_runs else options


def _in_run(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Points a run's own file at its folder, wherever that has been moved or copied to."""
    model = Path(str(options.get("model")))
    moved = {"model": folder / START} if model.name == START and not model.exists() else {}
    return {"output_dir": folder} | options | moved


def config_text(command: str, options: Mapping[str, Any]) -> str:
    named = {} if command == USUAL_COMMAND else {"command": command}
    plain = {name: _plain(value) for name, value in {**named, **options}.items()}
    heading = f"# nin-keras {command} --config=THIS_FILE --output_dir=NEW repeats this run.\n"
    return heading + yaml.safe_dump(plain, sort_keys=False, allow_unicode=True)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value.absolute()) if isinstance(value, Path) else value
