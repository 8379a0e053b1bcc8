"""What a task gives the commands: one row of `trainers.tasks.table`."""

from collections.abc import Callable, Set
from dataclasses import dataclass

from nin_keras.data import Dataset
from tflite.task import ExportTask
from trainers.inference.videos import FrameModel
from trainers.report.result import Result
from trainers.runs.job import Job


@dataclass(frozen=True)
class TaskDefinition:
    """Each function also gets, as keywords, those of `options` that its command was given."""

    job: type[Job]
    """Trains a model, and reports on it."""
    load_data: Callable[..., Dataset]
    """Takes `data`, `validation_fraction` and `seed`."""
    evaluate: Callable[..., Result]
    """Takes `Models` and a `Dataset`, and scores its validation split."""
    predict: Callable[..., Result]
    """Takes `Models` and a list of `Photo`s."""
    export: Callable[..., ExportTask]
    """Takes `Models`."""
    options: Set[str] = frozenset()
    """Of "COMMAND OPTION" or "OPTION", the ones that it takes and that another task may not."""
    frame_model: Callable[..., FrameModel] | None = None
    """Takes `Models`, and readies them for `predict` on a video."""
