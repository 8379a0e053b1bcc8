"""Makes a command's flags from its options."""

import argparse
import re
import sys
from functools import partial
from typing import Any, NoReturn

from trainers import __version__
from trainers.cli.table import COMMANDS
from trainers.options import commands
from trainers.options.option import Option
from trainers.options.validation import checked_value, nearest

VERSION = f"nin-keras {__version__}"
FORMS: dict[str, dict[str, Any]] = {
    "repeated": {"action": "append"},
    "positional": {"nargs": "+"},
    "switch": {"nargs": "?", "const": True},
}


class Parser(argparse.ArgumentParser):
    """The parser of one command's flags."""

    def __init__(self, command: str) -> None:
        program = "nin-keras " if sys.argv[0].endswith("nin-keras") else "python -m trainers."
        # An abbreviation that works today would break when a flag is added.
        super().__init__(program + command, None, COMMANDS[command].description, allow_abbrev=False)
        self.options = commands.COMMANDS.get(command) or commands.COMMANDS[command.split()[-1]]
        titles = dict.fromkeys(option.group for option in self.options.values())
        groups = {title: self.add_argument_group(title) if title else self for title in titles}
        for name, option in self.options.items():
            if option.form != "python":
                flag = name if option.form == "positional" else f"--{name}"
                groups[option.group].add_argument(flag, help=option.help, **_arguments(option))
        self.add_argument("--json", action="store_true", help="print only one JSON document")
        self.add_argument("--verbose", action="store_true", help="show TensorFlow's own messages")
        self.add_argument("--version", action="version", version=VERSION)

    def parse_intermixed_args(self, args: Any = None, namespace: Any = None) -> Any:
        if any(word.partition("=")[0] == "--config" for word in args):
            # The file may give these, and must not lose to a default. `validated` settles them.
            for action in self._actions:
                if action.dest in self.options:
                    action.required, action.default = False, None
        return super().parse_intermixed_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        known = list(self._option_string_actions)
        for unknown in sorted(set(re.findall(r"--[\w-]+", message)) - set(known)):
            if flag := nearest(unknown, known):
                message += f"\nIs {unknown} meant to be {flag}?"
        if message.endswith("expected one argument"):
            message += ". Join it with =, if it starts with a minus."
        self.exit(2, f"error: {message}\n`{self.prog} --help` lists the flags.\n")


def parse(words: list[str]) -> tuple[str, argparse.Namespace]:
    """Returns the command that the first words name, and its flags. If they name none, it exits."""
    count = 2 if words[:1] == ["detector"] else 1
    if (command := " ".join(words[:count])) not in COMMANDS:
        _list_or_refuse(command, words)
    return command, Parser(command).parse_intermixed_args(words[count:])


def _list_or_refuse(command: str, words: list[str]) -> None:
    """Answers --help and --version, or else says that there is no such command."""
    listed = "".join(f"\n  {name:<19}{each.description}" for name, each in COMMANDS.items())
    parser = argparse.ArgumentParser(
        usage="nin-keras COMMAND [flags], or python -m trainers.COMMAND [flags]",
        description=f"COMMAND --help lists a command's flags.\n{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=VERSION)
    parser.parse_known_args(words or ["--help"])
    hint = f" Is it meant to be {close}?" if (close := nearest(command, COMMANDS)) else ""
    parser.exit(2, f"error: {command} is not one of {', '.join(COMMANDS)}.{hint}\n")


def options_of(flags: argparse.Namespace) -> dict[str, Any]:
    """Returns the keywords for the command's function in `trainers.api`."""
    return {name: value for name, value in vars(flags).items() if name not in ("json", "verbose")}


def _arguments(option: Option) -> dict[str, Any]:
    if option.form == "flag":
        return {"action": "store_true", "default": None}
    shared: dict[str, Any] = {"metavar": option.metavar, "choices": option.choices}
    shared["type"] = partial(_converted, option)
    if option.form != "positional":
        shared |= {"default": option.default, "required": option.required}
    return shared | FORMS.get(option.form, {})


def _converted(option: Option, text: str) -> Any:
    """Checks a flag's value at once, before TensorFlow is imported."""
    try:
        return checked_value(option, text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
