"""What a kind of run must supply to the lifecycle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import keras

from nin_keras.data import Dataset
from nin_keras.data.pipeline.batches import as_training_reads
from nin_keras.errors import InputError
from nin_keras.models.model_file import load_model
from nin_keras.resizing import ResizeRule, height_and_width
from tflite.exporting import export_task
from tflite.quantization import FULL_INTEGER
from tflite.task import Answers, ExportTask
from trainers.engine.checkpoints import Checkpoint
from trainers.engine.distribute.cluster import Cluster
from trainers.engine.task import Task, augmentation_of
from trainers.options.run import RunOptions
from trainers.runs.folder import SPLIT, RunFolder
from trainers.runs.outputs import Outputs
from trainers.runs.plan import Plan
from trainers.runs.split_record import SplitRecord


@dataclass(frozen=True)
class Phase:
    """One pass through the plan's schedule."""

    task: Task
    prepare: Callable[[], None] = lambda: None
    """Sets the starting weights. The chief calls it unless the run resumes."""
    conclude: Callable[[int], None] = lambda step: None
    """Every worker calls it at the end, with the number of steps made."""
    name: str = ""
    """Tells it from the run's other phases."""


class Job(ABC):
    """What is particular to a kind of run. `run_job` calls the methods in this order."""

    task: ClassVar[str]
    """The name of its row in `trainers.tasks.table`, which the run and its model record."""
    dataset: Dataset
    """`load` sets it. The lifecycle then settles its split, so keep no other reference to it."""
    keeps_checkpoints = True
    learns_classes = True
    """Whether the data decides the model's classes, so that new ones start the schedule again."""

    def __init__(self, options: RunOptions) -> None:
        self.options = options

    @abstractmethod
    def load(self) -> None:
        """Opens the data and any model, and refuses what the run could not finish."""

    def can_train(self, settings: Mapping[str, Any]) -> bool:
        """Returns whether a stored run's method can still be trained. If not, `reopen` is next."""
        return True

    def reopen(self, settings: Mapping[str, Any], stored: Path | Checkpoint) -> Outputs:
        """Scores the model of a run that cannot go on, from its model.keras or a checkpoint."""
        raise NotImplementedError

    @abstractmethod
    def plan(self, replicas: int, budget: dict[str, Any] | None) -> Plan:
        """Settles the recipe. `budget` is what `search` gave, now or when the run began."""

    def search(self, plan: Plan) -> dict[str, Any] | None:
        """Chooses a network within the user's budget, if there is one."""
        return None

    def check_augmentation(self, plan: Plan) -> list[dict[str, Any]]:
        """Returns the verdicts for `Plan.with_augmentation`. Only a new run's chief calls it."""
        return []

    def precision(self, fastest: str) -> str:
        return fastest if self.options.precision == "auto" else self.options.precision

    def prepare(self, plan: Plan, cluster: Cluster, resumes: bool) -> Plan:
        """Makes the data ready, and returns the plan for it. No file has been replaced yet."""
        cluster.on_all(lambda: self._load_detail(plan))
        return plan

    def _load_detail(self, plan: Plan) -> None:
        """Gives `dataset` the detail of large photos that the plan's input and its crops need."""
        recipe, dataset = plan.recipe, self.dataset
        if not recipe.image_size:
            return
        rule = ResizeRule(
            *height_and_width(recipe.image_size), recipe.crop_fraction, recipe.stretch
        )
        if recipe.short_side and recipe.short_side < (least := min(rule.height, rule.width)):
            raise InputError(
                f"With `short_side={recipe.short_side}` the model would train only on enlarged "
                f"photos, and then meet sharp ones. Give at least {least}, or drop it."
            )
        # Any copies are made now, so that a full disk costs no earlier run.
        train = as_training_reads(dataset.train, rule, augmentation_of(recipe))
        if recipe.short_side:  # only the batches read small copies, and the converter does not
            train = dataset.train.with_detail(rule)
        # With no zoom, so that `evaluate` reads the same pixels and gives the same score.
        self.dataset = replace(
            dataset, train=train, validation=dataset.validation.with_detail(rule)
        )

    @abstractmethod
    def build(self, plan: Plan) -> None:
        """Makes the model, under the strategy and the precision."""

    def untrained_export(self) -> ExportTask | None:
        """Returns the model that `build` made, for `check_export`."""
        return None

    def check_export(self) -> None:
        """Refuses, before any training, a network that `full_integer` could not convert."""
        is_wanted = self.options.export and self.options.quantization == FULL_INTEGER
        if is_wanted and (task := self.untrained_export()):
            task.convert(FULL_INTEGER, [self.dataset.train.image(0)])

    def store(self, folder: RunFolder, photos: SplitRecord) -> None:
        """Writes what the run must know of its photos when it resumes, or is built on."""
        photos.write(folder.path / SPLIT)

    def config(self, folder: RunFolder) -> dict[str, Any]:
        """Returns the options that repeat the run. It may put what they refer to in `folder`."""
        return self.options.to_config()

    @abstractmethod
    def phases(self, plan: Plan, cluster: Cluster) -> Iterator[Phase]: ...

    @abstractmethod
    def outputs(self) -> Outputs:
        """Scores the trained model. Only the chief calls it."""

    @abstractmethod
    def summary(self, metrics: Mapping[str, Any]) -> list[str]:
        """Returns the lines that the command prints of the scores in metrics.json."""

    def open_model(self, path: Path) -> keras.Model:
        """Opens the model of a run that had finished before."""
        return load_model(path)

    def exporter(
        self, task: ExportTask, known: Answers | None = None
    ) -> Callable[[Path], dict[str, Any]] | None:
        """Returns `Outputs.export`. `known` is the model's answers for the validation images."""
        options = self.options

        def export(path: Path) -> dict[str, Any]:
            return export_task(
                task,
                path,
                self.dataset,
                quantization=options.quantization,
                min_agreement=options.min_agreement,
                seed=options.seed,
                known=known,
                max_latency_ms=options.max_latency_ms,
                max_size_mb=options.max_size_mb,
                max_ram_kb=options.max_ram_kb,
            ).to_json()

        return export if options.export else None
