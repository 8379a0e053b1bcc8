"""The `nin-keras` command. It runs the command that its first word names, or lists them."""

import sys
from importlib import import_module

from trainers import __version__
from trainers.cli.command import run
from trainers.options import commands
from trainers.options.validation import nearest
from trainers.report.result import USER_MISTAKE

COMMANDS = tuple(dict.fromkeys(name.split()[0] for name in commands.COMMANDS))


def main() -> None:
    word = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if word in COMMANDS:
        command = import_module(f"trainers.{word}")
        run(command.parser(), command.main)
    elif word == "--version":
        print(f"nin-keras {__version__}")
    elif word in ("-h", "--help"):
        print("usage: nin-keras COMMAND [flags], or python -m trainers.COMMAND [flags]")
        print("COMMAND --help lists a command's flags.\n")
        for name in COMMANDS:
            print(f"  {name:<11}{import_module(f'trainers.{name}').__doc__}")
    else:
        hint = f" Is it meant to be {close}?" if (close := nearest(word, COMMANDS)) else ""
        print(f"error: {word} is not one of {', '.join(COMMANDS)}.{hint}", file=sys.stderr)
        sys.exit(USER_MISTAKE)


if __name__ == "__main__":
    main()
