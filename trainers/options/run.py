"""What a user asks of a run besides its recipe, in groups."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Self

from trainers.options import values
from trainers.options.option import Option, choice, flag, switch
from trainers.options.papers import PAPER_RECIPES

MOST_CPU_REPLICAS = 64
TEACHERS = ("auto", "dinov2", "none")
NOT_IN_CONFIG = ("command", "overrides", "output_dir", "overwrite", "accept_changed_data")


@dataclass(frozen=True, kw_only=True)
class Run:
    data: Annotated[
        Any, Option(values.data, None, "sample, a folder, a table, an archive or tfds:NAME")
    ] = None
    """Python may also give a `Dataset`, or images and labels."""
    output_dir: Annotated[Path | None, Option(values.path, "FOLDER", "the run's folder")] = None
    seed: Annotated[
        int, Option(values.whole(0, 2**31 - 1), None, "fixes every random choice (0)", default=0)
    ] = 0
    validation_fraction: Annotated[
        float, Option(values.proper_fraction, "FRACTION", "held out of data with no splits (0.2)")
    ] = 0.2
    checkpoint_seconds: Annotated[
        float, Option(values.non_negative_float, "S", "between checkpoints (300)")
    ] = 300
    overwrite: Annotated[bool, flag("replace the run in --output_dir")] = False
    accept_changed_data: Annotated[bool, flag("go on although photos have changed")] = False
    on_epoch: Annotated[
        Callable[[dict[str, Any]], Any] | None,
        Option(values.function, None, "gets each epoch's row; True stops", "python"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Start:
    weights: Annotated[
        str | None,
        Option(values.path_or_name, None, "imagenet, a run's folder, or a file of weights"),
    ] = None
    recipe: Annotated[str | None, choice(list(PAPER_RECIPES), "a paper's own recipe")] = None


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read the data. These are keywords of `load_dataset` too."""

    format: Annotated[
        str | None,
        Option(values.joined, "NAME", "the layout to read if the data has several, as csv or yolo"),
    ] = None
    label_column: Annotated[
        str | None, Option(values.name, "HEADING", "the column of a table that has the classes")
    ] = None
    multi_label: Annotated[
        bool | None, switch("whether a photo may have several labels (as the labels show)")
    ] = None
    more_labels: Annotated[
        list[Path] | None,
        Option(
            values.path,
            "TABLE",
            "adds photos and corrects labels; repeat it, and a later one overrides an earlier",
            "repeated",
        ),
    ] = None
    box_format: Annotated[
        str | None,
        choice(["xyxy", "xywh", "cxcywh", "polygon"], "what a box's numbers are, if it is unclear"),
    ] = None
    box_frame: Annotated[
        str | None,
        choice(
            ["upright", "stored", "stated"],
            "boxes count the pixels of the photo after or before its EXIF rotation, or of the size "
            "that their file states",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Background:
    background: Annotated[
        Path | None, Option(values.path, "FOLDER", "photos with no objects, to add to both splits")
    ] = None


DATA_OPTIONS = {each.name for group in (Reading, Background) for each in fields(group)}


@dataclass(frozen=True, kw_only=True)
class Custom:
    """For the user's own network or loss."""

    model: Annotated[
        Any, Option(values.model, "FILE", "your own network, as a .keras file or a run's folder")
    ] = None
    input_range: Annotated[
        str | None,
        Option(
            values.joined, "LOW,HIGH", "a model from elsewhere takes these pixels, such as -1,1"
        ),
    ] = None
    loss: Annotated[
        Callable[[Any, Any], Any] | None,
        Option(values.function, None, "of one-hot targets and probabilities", "python"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Teaching:
    unlabelled: Annotated[
        Path | None, Option(values.path, "FOLDER", "photos with no labels, to learn from too")
    ] = None
    teacher: Annotated[
        str,
        Option(values.path_or_name, "NAME", "what labels them: auto, dinov2, none or your model"),
    ] = "auto"


@dataclass(frozen=True, kw_only=True)
class Budget:
    max_latency_ms: Annotated[
        float | None, Option(values.positive_float, "MS", "train a model this fast")
    ] = None
    max_size_mb: Annotated[
        float | None, Option(values.positive_float, "MB", "train a model this small")
    ] = None
    max_ram_kb: Annotated[
        float | None,
        Option(values.positive_float, "KIB", "train a model for this arena of TFLite Micro"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Export:
    export: Annotated[bool, switch("false: write no TFLite file, as in a sweep")] = True
    quantization: Annotated[
        str | None,
        choice(
            ["int8", "full_integer", "dynamic", "float16", "int16x8", "none"],
            "how the TFLite file stores numbers (int8, or the next that agrees with Keras)",
        ),
    ] = None
    min_agreement: Annotated[
        float | None,
        Option(values.fraction, "FRACTION", "of Keras's answers, which the TFLite file must give"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Distribution:
    strategy: Annotated[
        str,
        choice(
            ["auto", "one_device", "mirrored", "multi_worker", "parameter_server"],
            "auto: what TF_CONFIG describes, or else mirrored on several GPUs",
        ),
    ] = "auto"
    cpu_replicas: Annotated[
        int | None, Option(values.whole(1, MOST_CPU_REPLICAS), "N", "to try mirrored without GPUs")
    ] = None
    all_reduce: Annotated[
        str, choice(["auto", "nccl", "ring"], "auto: NCCL for GPUs on separate machines")
    ] = "auto"
    worker_timeout: Annotated[
        float, Option(values.positive_float, "S", "the wait for other workers (300)")
    ] = 300


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    precision: Annotated[
        str,
        choice(["auto", "float32", "bfloat16", "float16"], "auto: 16 bits where they are faster"),
    ] = "auto"
    xla: Annotated[bool, switch("compile each step, which may be faster on a GPU (false)")] = False


@dataclass(frozen=True, kw_only=True)
class RunOptions(
    Run, Reading, Background, Start, Custom, Teaching, Budget, Export, Distribution, Arithmetic
):
    command: str = "train"
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the recipe."""

    @classmethod
    def of(cls, command: str, options: Mapping[str, Any]) -> Self:
        """Takes a command's checked options. Those that are not the run's are its recipe's."""
        own = {each.name for each in fields(cls)} & options.keys()
        overrides = {name: value for name, value in options.items() if name not in own}
        return cls(command=command, overrides=overrides, **{name: options[name] for name in own})

    @property
    def source(self) -> str:
        """What messages and metrics.json call the data."""
        return self.data if isinstance(self.data, str) else "dataset"

    @property
    def reading(self) -> dict[str, Any]:
        """The options that were given for reading the data."""
        given = {name: getattr(self, name) for name in DATA_OPTIONS}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def folder(self) -> Path:
        """`output_dir`, or else runs/ and the data's name."""
        if self.output_dir:
            return self.output_dir
        if self.source.startswith("tfds:"):
            return Path("runs") / re.sub("[/:]", "-", self.source.removeprefix("tfds:"))
        path = Path(self.source).resolve()
        # Lists are often all called train.csv.
        return Path("runs") / (f"{path.parent.name}-{path.stem}" if path.is_file() else path.name)

    @property
    def has_fixed_input(self) -> bool:
        """Whether the run crops and augments as the papers do, whatever the data."""
        return bool(self.recipe) or self.command == "imagenet"

    @property
    def limits(self) -> dict[str, float | None]:
        """The budget's options, by name."""
        return {each.name: getattr(self, each.name) for each in fields(Budget)}

    @property
    def has_budget(self) -> bool:
        return any(self.limits.values())

    def to_config(self) -> dict[str, Any]:
        """The options that repeat the run from any working folder, as far as a file can."""
        usual = type(self)()
        given = {
            name: value
            for name, value in vars(self).items()
            if name not in (*NOT_IN_CONFIG, "on_epoch", "loss") and value != getattr(usual, name)
        }
        for name, names in (("data", ["sample"]), ("weights", ["imagenet"]), ("teacher", TEACHERS)):
            if not isinstance(given.get(name), str):
                given.pop(name, None)
            elif given[name] not in names and Path(given[name]).exists():
                given[name] = Path(given[name])
        return given | dict(self.overrides)
