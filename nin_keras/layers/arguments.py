"""Checks the layers' arguments, and gives them back for their configs."""

from inspect import getfullargspec
from numbers import Integral
from typing import Any

import keras

from nin_keras.errors import InputError


def count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"`{name}` must be an integer of at least {least}. Received: {value!r}")
    return int(value)


def counts(name: str, values: Any, length: int | None = None) -> tuple[int, ...]:
    if not isinstance(values, list | tuple) or not values or length not in (None, len(values)):
        raise InputError(
            f"`{name}` must be a tuple of {length or 'one or more'} integers. Received: {values!r}"
        )
    return tuple(count(f"{name}[{index}]", value) for index, value in enumerate(values))


def pair(name: str, value: Any) -> tuple[int, ...]:
    """Returns a (height, width) from itself or from one integer."""
    return counts(name, value, 2) if isinstance(value, list | tuple) else (count(name, value),) * 2


def one_of(name: str, value: Any, choices: Any) -> Any:
    if value not in list(choices):
        options = ", ".join(map(repr, choices))
        raise InputError(f"`{name}` must be one of {options}. Received: {value!r}")
    return value


def activation_function(activation: Any) -> Any:
    """Returns the function for a name, for itself, or for None, which is the identity."""
    try:
        return keras.activations.get(activation)
    except ValueError as error:
        raise InputError(
            "`activation` must be the name of one of keras.activations, a function or None. "
            f"Received: {activation!r}"
        ) from error


def auto_config(cls: Any) -> Any:
    """Gives a layer a `get_config` that adds its constructor's arguments, from its attributes."""
    # An activation is no plain value, so `ConvolutionBlock` stores it.
    names = [name for name in getfullargspec(cls.__init__).args[1:] if name != "activation"]

    def get_config(self: Any) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in names}
        return super(cls, self).get_config() | with_sequences_as(list, values)

    cls.get_config = get_config
    return cls


def with_sequences_as(kind: type, values: dict[str, Any]) -> dict[str, Any]:
    return {key: kind(v) if isinstance(v, list | tuple) else v for key, v in values.items()}
