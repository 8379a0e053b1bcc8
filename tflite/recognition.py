"""Recognises a TFLite file and its task."""

from pathlib import Path

from nin_keras.weights.formats import TFLITE, format_of
from tflite.archive import DEFAULT_TASK, read_details
from tflite.interpreter import read_file
from tflite.task_metadata import require_archive


def is_tflite(path: object) -> bool:
    """Returns whether `path` names a TFLite file, whatever its suffix.

    A missing or damaged NAME.tflite counts as one, so that opening it explains the fault.
    """
    return isinstance(path, str | Path) and format_of(path) == TFLITE


def task_of(path: str | Path) -> str:
    """Returns the task of a TFLite file. One from elsewhere is taken for a classifier."""
    content = read_file(path)
    details = read_details(content, str(path))
    require_archive(content, str(path))
    return details["task"] if details else DEFAULT_TASK
