"""An option's check and help. A field of a group carries it as `Annotated[TYPE, Option(...)]`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from trainers.options import values


@dataclass(frozen=True)
class Option:
    check: values.Check
    metavar: str | None
    help: str
    form: Literal["value", "repeated", "positional", "flag", "switch", "python"] = "value"
    """A "flag" takes no value, a "switch" may take true or false, and "python" has no flag."""
    choices: Sequence[Any] | None = None
    default: Any = None
    required: bool = False
    group: str | None = None
    """Its heading in --help."""


def choice(choices: Sequence[str], help: str) -> Option:
    return Option(values.name, None, help, choices=choices)


def flag(help: str) -> Option:
    return Option(values.boolean, None, help, "flag")


def switch(help: str) -> Option:
    return Option(values.boolean, "true|false", help, "switch")


def options_of(*groups: Any) -> dict[str, Option]:
    """Returns the options that the fields of these dataclasses carry."""
    return {
        field.name: replace(option, group=group.__name__.lower())
        for group in groups
        for field in fields(group)
        for option in getattr(field.type, "__metadata__", ())
    }
