"""Makes a command's flags from its options."""

import argparse
import re
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from trainers import __version__
from trainers.options.commands import COMMANDS
from trainers.options.option import Option
from trainers.options.validation import checked_value, nearest

FORMS: dict[str, dict[str, Any]] = {
    "repeated": {"action": "append"},
    "positional": {"nargs": "+"},
    "switch": {"nargs": "?", "const": True},
}


class Parser(argparse.ArgumentParser):
    """The parser of one of `COMMANDS`, or of another name for it, as "detector predict" is."""

    def __init__(self, command: str, description: str | None) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(_program(command), None, description, allow_abbrev=False)
        self.options = COMMANDS.get(command) or COMMANDS[command.split()[-1]]
        titles = dict.fromkeys(option.group for option in self.options.values())
        groups = {title: self.add_argument_group(title) if title else self for title in titles}
        for name, option in self.options.items():
            if option.form != "python":
                flag = name if option.form == "positional" else f"--{name}"
                groups[option.group].add_argument(flag, help=option.help, **_arguments(option))
        self.add_argument("--json", action="store_true", help="print only one JSON document")
        self.add_argument("--verbose", action="store_true", help="show TensorFlow's own messages")
        self.add_argument("--version", action="version", version=f"nin-keras {__version__}")

    def parse_intermixed_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        if any(word.partition("=")[0] == "--config" for word in words):
            # The file may give these, and must not lose to a default. `validated` settles them.
            for action in self._actions:
                if action.dest in self.options:
                    action.required, action.default = False, None
        return super().parse_intermixed_args(words, namespace)

    def error(self, message: str) -> NoReturn:
        known = list(self._option_string_actions)
        for unknown in sorted(set(re.findall(r"--[\w-]+", message)) - set(known)):
            if flag := nearest(unknown, known):
                message += f"\nIs {unknown} meant to be {flag}?"
        if message.endswith("expected one argument"):
            message += ". Join it with =, if it starts with a minus."
        self.exit(2, f"error: {message}\n`{self.prog} --help` lists the flags.\n")


class ActionParser(argparse.ArgumentParser):
    """For a command whose first word chooses a parser. Subparsers cannot mix files and flags."""

    def __init__(self, command: str, description: str | None, actions: dict[str, str]) -> None:
        listed = "".join(f"\n  {name:<10}{summary}" for name, summary in actions.items())
        super().__init__(
            _program(command),
            f"%(prog)s {{{','.join(actions)}}} [flags]",
            f"{description}\n{listed}\n\nACTION --help lists an action's flags.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.actions = {name: Parser(f"{command} {name}", text) for name, text in actions.items()}
        self.add_argument("action", choices=actions, help=argparse.SUPPRESS)
        self.add_argument("--version", action="version", version=f"nin-keras {__version__}")

    def parse_intermixed_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        chosen = self.parse_args(words[:1], namespace)
        return self.actions[chosen.action].parse_intermixed_args(words[1:], chosen)


def options_of(flags: argparse.Namespace) -> dict[str, Any]:
    """The keywords for the command's function in `trainers.api`."""
    return {k: v for k, v in vars(flags).items() if k not in ("action", "json", "verbose")}


def _program(command: str) -> str:
    installed = sys.argv[0].endswith("nin-keras")
    return f"nin-keras {command}" if installed else f"python -m trainers.{command}"


def _arguments(option: Option) -> dict[str, Any]:
    if option.form == "flag":
        return {"action": "store_true", "default": None}
    shared: dict[str, Any] = {"metavar": option.metavar, "choices": option.choices}
    shared["type"] = _converter(option)
    if option.form != "positional":
        shared |= {"default": option.default, "required": option.required}
    return shared | FORMS.get(option.form, {})


def _converter(option: Option) -> Callable[[str], Any]:
    """So that a wrong value is refused at once, before TensorFlow is imported."""

    def convert(text: str) -> Any:
        try:
            return checked_value(option, text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert
