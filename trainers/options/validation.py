"""Checks a command's options, whether they came as flags, as keywords or from a file."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from trainers.options.commands import COMMANDS
from trainers.options.config_file import read_config
from trainers.options.option import Option
from trainers.options.values import refusal


def validated(command: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` over any `config` file, over the defaults. None counts as not given.

    Raises:
        ValueError: Says which option is wrong.
    """
    table = COMMANDS[command]
    options = _checked(table, given, "")
    if path := options.pop("config", None):
        stored = read_config(path, command)
        if (loss := stored.pop("loss", None)) and "loss" not in options:
            raise ValueError(f"{path} is of a run with the `loss` {loss}. Give it, from Python.")
        in_files = {name: table[name] for name in table if name not in ("config", "on_epoch")}
        options = _checked(in_files, stored, f"{path}: ") | options
    defaults = {name: option.default for name, option in table.items()}
    options = _checked(table, defaults, "") | options
    for name, option in table.items():
        if option.required and name not in options:
            raise ValueError(f"`{name}` is missing: {option.help}.")
    return options


def checked_value(option: Option, value: Any) -> Any:
    result = option.check(value)
    if option.choices and result not in option.choices:
        names = list(map(str, option.choices))
        raise ValueError(
            f"{refusal('one of ' + ', '.join(names), value)}.{hint(str(value), names)}"
        )
    return result


def nearest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(name.lower(), list(known), 1, 0.7)), None)


def hint(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest known name, or nothing."""
    return f" Is it meant to be {close!r}?" if (close := nearest(name, known)) else ""


def _checked(table: Mapping[str, Option], given: Mapping[str, Any], where: str) -> dict[str, Any]:
    result = {}
    for name, value in given.items():
        if name not in table:
            raise ValueError(
                f"{where}{name!r} is not an option of this command.{hint(name, table)}"
            )
        option = table[name]
        several = option.form in ("repeated", "positional")
        listed = list(value) if several and isinstance(value, list | tuple) else [value]
        if value is None or not listed:
            continue
        try:
            checked = [checked_value(option, item) for item in listed]
        except ValueError as error:
            raise ValueError(f"{where}`{name}`: {error}") from None
        result[name] = checked if several else checked[0]
    return result
