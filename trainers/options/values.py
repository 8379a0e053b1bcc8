"""Checks of single values. Each takes a flag's text or a Python value, and raises ValueError."""

import os
import re
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

Check = Callable[[Any], Any]

LARGEST_NUMBER = 1e30  # TensorFlow raises on one that float32 cannot hold
TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# As in nin_keras.files, whose import would start TensorFlow before the flags are read.
ADDRESS = re.compile(r"(?:^\s*[a-z][a-z\d+.-]+|[/\\](?:gs|s3)):[/\\]+", re.IGNORECASE)


def refusal(expected: str, value: Any) -> ValueError:
    return ValueError(f"expected {expected}, received {value!r}")


def number(kind: type, expected: str, accept: Callable[[Any], bool]) -> Check:
    def check(value: Any) -> Any:
        given = isinstance(value, str | (Integral if kind is int else Real))
        try:
            if given and not isinstance(value, bool):
                result = kind(value)
                if abs(result) <= LARGEST_NUMBER and accept(result):
                    return result
        except (ValueError, OverflowError):
            pass
        raise refusal(expected, value)

    return check


def whole(least: int, most: int) -> Check:
    return number(int, f"a whole number from {least} to {most}", lambda n: least <= n <= most)


def image_size(most: int) -> Check:
    """Gives the side of a square, or else "WIDTHxHEIGHT"."""

    def check(value: Any) -> int | str:
        sides = items(re.sub("[xX×]", ",", value) if isinstance(value, str) else value)
        if len(sides) not in (1, 2):
            raise refusal("a side, or a width and a height as in 320x180", value)
        width, height = (whole(1, most)(side) for side in (sides[0], sides[-1]))
        return width if width == height else f"{width}x{height}"

    return check


positive_int = number(int, "a whole number above 0", lambda value: value > 0)
positive_float = number(float, "a number above 0, up to 1e30", lambda value: value > 0)
non_negative_float = number(float, "a number from 0 to 1e30", lambda value: value >= 0)
fraction = number(float, "a number from 0 to 1", lambda value: 0 <= value <= 1)
proper_fraction = number(float, "a number above 0 and below 1", lambda value: 0 < value < 1)
strength = number(float, "a number from 0 to 2", lambda value: 0 <= value <= 2)
below_one = number(float, "a number from 0 to below 1", lambda value: 0 <= value < 1)


def above_zero_up_to(most: float) -> Check:
    return number(float, f"a number above 0, up to {most:g}", lambda value: 0 < value <= most)


def boolean(value: Any) -> bool:
    if str(value).lower() not in TRUTHS:
        raise refusal("true or false", value)
    return TRUTHS[str(value).lower()]


def batch_norm(value: Any) -> bool | str:
    if str(value).lower() not in (*TRUTHS, "synchronized"):
        raise refusal("true, false or synchronized", value)
    return TRUTHS.get(str(value).lower(), "synchronized")


def name(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise refusal("a name", value)
    return value


def path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise refusal("a path", value)
    _refuse_address(os.fsdecode(value))
    # Shells leave the ~ in --flag=~/photos alone.
    try:
        return Path(value).expanduser()
    except RuntimeError:
        raise ValueError(f"{value} names no user's home. Yours is ~/") from None


def file_ending_in(*suffixes: str) -> Check:
    def check(value: Any) -> Path:
        if (file := path(value)).suffix.lower() not in suffixes or file.is_dir():
            raise refusal(f"a file that ends in {' or '.join(suffixes)}", str(value))
        return file

    return check


def path_or_name(value: Any) -> str:
    checked = path(value)
    return value if isinstance(value, str) and not value.startswith("~") else str(checked)


def _refuse_address(text: str) -> None:
    if found := ADDRESS.search(text):
        is_gcs = found[0].strip("/\\: ").lower() == "gs"
        mount = f" On Vertex AI, that is /gcs/{text[found.end() :]}." if is_gcs else ""
        raise ValueError(
            f"{text} is an address. Download or mount it, and give the local path.{mount}"
        )


def data(value: Any) -> Any:
    """Takes a path or a name, or from Python a `Dataset`, or images and labels."""
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return value if is_pair or hasattr(value, "fingerprint") else path_or_name(value)


def image(value: Any) -> Any:
    """Takes a path, or from Python an array or a Pillow image."""
    is_pixels = hasattr(value, "__array__") or hasattr(value, "getpixel")
    return value if is_pixels else path(value)


def model(value: Any) -> Any:
    """Takes a path, or from Python a Keras model or a function that makes one."""
    return value if callable(value) else path(value)


def labels(value: Any) -> Any:
    """Takes a path, or from Python the names themselves."""
    return value if isinstance(value, list | tuple) or hasattr(value, "names") else path(value)


def function(value: Any) -> Any:
    if not callable(value):
        raise refusal("a function", value)
    return value


def items(value: Any) -> list[Any]:
    """Lists the items of a sequence, of text with commas, or of one value."""
    if isinstance(value, str):
        return [part.strip() for part in value.strip("()[] ").split(",")]
    return list(value) if isinstance(value, Sequence) else [value]


def joined(value: Any) -> str:
    return ",".join(map(str, items(value)))


def list_of(check: Check) -> Check:
    return lambda value: [check(item) for item in items(value)]


def some_in_order(choices: Sequence[str]) -> Check:
    def check(value: Any) -> tuple[str, ...]:
        names = [str(item).lower() for item in items(value)]
        if not names or names != [choice for choice in choices if choice in names]:
            raise refusal(f"some of {','.join(choices)}, each once and in that order", value)
        return tuple(names)

    return check
