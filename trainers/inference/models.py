"""The models that a command's options name, whatever their task."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import keras

from nin_keras.errors import InputError
from nin_keras.models.model_file import load_model, task_of
from nin_keras.weights.formats import HDF5, format_of
from nin_keras.weights.older_formats import refuse_older_format
from tflite import recognition
from tflite.recognition import is_tflite

Model: TypeAlias = Path | keras.Model


@dataclass(frozen=True)
class Models:
    """Each `model`, as a file or a Keras model, or else `arch` with `weights`."""

    model: Sequence[Model] = ()
    arch: str | None = None
    weights: str | None = None
    compare: Model | None = None
    """A second model, which is opened with the same options."""
    # What a model from elsewhere does not say of itself.
    image_size: int | str | None = None
    input_range: str | None = None
    labels: Any = None
    from_logits: bool = False

    def __post_init__(self) -> None:
        if self.model and (self.arch or self.weights):
            raise InputError(
                "`model` holds its own architecture and weights: drop `arch` and `weights`."
            )
        if not self.model and not (self.arch and self.weights):
            raise InputError(
                "Name a trained model: `model=FILE`, or both `arch` and `weights`, as in "
                "`arch=googlenet` `weights=imagenet`."
            )
        for model in self.model:
            check_model(model, "model")
        if self.compare is not None:
            check_model(self.compare, "compare")

    @property
    def given(self) -> list[Any]:
        """Every file or Keras model, the weights and the second model included."""
        return [each for each in (*self.model, self.weights, self.compare) if each is not None]

    @cached_property
    def opened(self) -> list[Model]:
        """Each `model`, with Keras's files loaded. A TFLite file stays a path."""
        return [
            x if isinstance(x, keras.Model) or is_tflite(x) else load_model(x) for x in self.model
        ]

    @cached_property
    def task(self) -> str:
        tasks = {recognition.task_of(x) if isinstance(x, Path) else task_of(x) for x in self.opened}
        if len(tasks) > 1:
            raise InputError(f"The models are for {' and '.join(sorted(tasks))}. Give one kind.")
        return tasks.pop() if tasks else recognition.DEFAULT_TASK

    def only_keras(self) -> keras.Model:
        """Returns the one Keras model, for a command that can use nothing else."""
        if len(self.model) > 1:
            raise InputError(f"This command takes one `model`, and received {len(self.model)}.")
        if isinstance(model := self.opened[0], Path):
            raise InputError(f"`model={model}` is already converted. Give the .keras file instead.")
        return model


def check_model(model: Any, option: str) -> None:
    """Refuses what is neither a Keras model nor a model's file."""
    if isinstance(model, keras.Model):
        return
    if not isinstance(model, Path):
        raise InputError(f"`{option}` must be a Keras model or a file. Received: {model!r}")
    refuse_older_format(model)
    if not model.is_file():
        cause = "is a folder" if model.is_dir() else "does not exist"
        raise InputError(
            f"`{option}={model}` {cause}. Give a run's folder, or a .keras or .tflite file."
        )
    if format_of(model) in (HDF5, ".caffemodel", ".safetensors"):
        raise InputError(
            f"`{option}={model}` holds only weights. Give it as `weights`, and name its "
            "network with `arch`."
        )
