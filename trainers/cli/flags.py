"""The flags that several commands take, defined once so that they mean the same everywhere."""

import argparse
import math
import re
import sys
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from trainers.recipes.architectures import ARCHITECTURES

Number = TypeVar("Number", int, float)


def number(
    kind: Callable[[str], Number], expected: str, accept: Callable[[Number], bool]
) -> Callable[[str], Number]:
    def parse(text: str) -> Number:
        try:
            value = kind(text)
            if math.isfinite(value) and accept(value):
                return value
        except (ValueError, OverflowError):
            pass
        raise argparse.ArgumentTypeError(f"expected {expected}, received {text!r}")

    return parse


positive_int = number(int, "a whole number above 0", lambda value: value > 0)
positive_float = number(float, "a number above 0", lambda value: value > 0)
non_negative_float = number(float, "a number, 0 or more", lambda value: value >= 0)
fraction = number(float, "a number from 0 to 1", lambda value: 0 <= value <= 1)
share = number(float, "a number above 0 and below 1", lambda value: 0 < value < 1)
seed = number(int, "a whole number from 0 to 2147483647", lambda value: 0 <= value < 2**31)


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"expected true or false, received {text!r}")
    return text.lower() == "true"


def path(text: str) -> Path:
    # Shells leave the ~ in --flag=~/photos alone.
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise argparse.ArgumentTypeError(f"{text} names no user's home. Yours is ~/") from None


def path_or_name(text: str) -> str:
    return str(path(text)) if text.startswith("~") else text


SHARED: dict[str, dict[str, Any]] = {
    "data": {"type": path_or_name, "help": "sample (bundled), a folder, a CSV file, or tfds:NAME"},
    "arch": {"choices": list(ARCHITECTURES), "help": "the architecture"},
    "weights": {
        "type": path_or_name,
        "help": "imagenet, or a .caffemodel, .weights.h5 or .keras file",
    },
    "model": {"type": path, "action": "append", "metavar": "FILE", "help": "a saved model"},
    "output_dir": {"type": path, "metavar": "FOLDER", "help": "the run's folder"},
    "output": {"type": path, "metavar": "FILE", "help": "the file to write"},
    "epochs": {"type": positive_int, "metavar": "N", "help": "passes over the training images"},
    "max_steps": {"type": positive_int, "metavar": "N", "help": "train for at most N updates"},
    "batch_size": {"type": positive_int, "metavar": "N", "help": "images a step, on all devices"},
    "image_size": {"type": positive_int, "metavar": "PIXELS", "help": "the side of the input"},
    "seed": {"type": seed, "default": 0, "help": "fixes every random choice (default: 0)"},
    "validation_fraction": {
        "type": share,
        "metavar": "SHARE",
        "help": "held out of data with no splits (default: 0.2)",
    },
    "quantization": {
        "choices": ["int8", "dynamic", "float16", "int16x8", "none"],
        "default": "int8",
        "help": "how the TFLite file stores numbers (default: int8)",
    },
    "min_agreement": {
        "type": fraction,
        "metavar": "FRACTION",
        "help": "fail unless the TFLite file picks Keras's class for this share of the images",
    },
    "crops": {"type": int, "choices": [1, 10, 144], "default": 1, "help": "views of each image"},
    "input_range": {
        "metavar": "LOW,HIGH",
        "help": "for a Keras model from elsewhere: its pixel range, as in --input_range=-1,1",
    },
    "labels": {
        "type": path,
        "metavar": "FILE",
        "help": "for a model from elsewhere: its class names, one to a line",
    },
    "from_logits": {
        "action": "store_true",
        "help": "for a Keras model from elsewhere: it ends without a softmax or a sigmoid",
    },
    "json": {"action": "store_true", "help": "print one JSON document and nothing else on stdout"},
    "verbose": {"action": "store_true", "help": "show TensorFlow's own messages"},
}


class Parser(argparse.ArgumentParser):
    """The parser of `python -m trainers.<command>`, with the shared flags that it names."""

    def __init__(self, command: str, description: str | None, *shared: str) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(f"python -m trainers.{command}", None, description, allow_abbrev=False)
        for name in (*shared, "json", "verbose"):
            self.add_shared(name)

    def add_shared(self, name: str, **changes: Any) -> None:
        self.add_argument(f"--{name}", **SHARED[name] | changes)

    def add_held_out_flags(self) -> None:
        """For a command that scores."""
        self.add_shared(
            "validation_fraction",
            help="of data with no splits, score only what training holds out (default: all of it)",
        )
        self.add_shared("seed", help="with --validation_fraction: the run's seed (default: 0)")

    def error(self, message: str) -> NoReturn:
        known = list(self._option_string_actions)
        for unknown in sorted(set(re.findall(r"--[\w-]+", message)) - set(known)):
            message += "".join(
                f"\nIs {unknown} meant to be {flag}?"
                for flag in get_close_matches(unknown, known, 1, 0.8)
            )
        if message.endswith("expected one argument"):
            message += ". Join it with =, if it starts with a minus."
        self.exit(2, f"error: {message}\n`{self.prog} --help` lists the flags.\n")


class ActionParser(argparse.ArgumentParser):
    """For a command whose first word chooses a parser. Subparsers cannot mix files and flags."""

    def __init__(self, command: str, description: str | None, actions: dict[str, Parser]) -> None:
        listed = "".join(f"\n  {name:<10}{parser.description}" for name, parser in actions.items())
        super().__init__(
            f"python -m trainers.{command}",
            f"%(prog)s {{{','.join(actions)}}} [flags]",
            f"{description}\n{listed}\n\nACTION --help lists an action's flags.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.actions = actions
        self.add_argument("action", choices=actions, help=argparse.SUPPRESS)

    def parse_intermixed_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        chosen = self.parse_args(words[:1], namespace)
        return self.actions[chosen.action].parse_intermixed_args(words[1:], chosen)
