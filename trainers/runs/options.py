import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from trainers.recipes.compression import CompressionRecipe


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What a user asks of a run. `trainers.options` describes and checks each field."""

    command: str = "train"
    data: Any = None
    """A path or a name, or a loaded `Dataset`."""
    label_column: str | None = None
    model: Any = None
    input_range: str | None = None
    weights: str | None = None
    recipe: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the recipe."""
    output_dir: Path | None = None
    seed: int = 0
    validation_fraction: float = 0.2
    max_latency_ms: float | None = None
    max_size_mb: float | None = None
    export: bool = True
    quantization: str | None = None
    min_agreement: float | None = None
    strategy: str = "auto"
    cpu_replicas: int | None = None
    precision: str = "auto"
    xla: bool = False
    all_reduce: str = "auto"
    worker_timeout: float = 300
    checkpoint_seconds: float = 300
    overwrite: bool = False
    accept_changed_data: bool = False
    on_epoch: Callable[[dict[str, Any]], Any] | None = None

    @classmethod
    def of(cls, command: str, options: Mapping[str, Any]) -> Self:
        in_recipe = {each.name for each in fields(CompressionRecipe)}
        overrides = {name: value for name, value in options.items() if name in in_recipe}
        others = {name: value for name, value in options.items() if name not in in_recipe}
        return cls(command=command, overrides=overrides, **others)

    @property
    def source(self) -> str:
        """What messages and metrics.json call the data."""
        return self.data if isinstance(self.data, str) else "dataset"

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
    def has_budget(self) -> bool:
        return bool(self.max_latency_ms or self.max_size_mb)

    def to_config(self) -> dict[str, Any]:
        """The options that repeat the run from any working folder, as far as a file can."""
        usual = type(self)()
        left_out = (
            "command",
            "overrides",
            "output_dir",
            "overwrite",
            "accept_changed_data",
            "on_epoch",
        )
        given = {
            name: value
            for name, value in vars(self).items()
            if name not in left_out and value != getattr(usual, name)
        }
        for name, names in (("data", "sample"), ("weights", "imagenet")):
            if not isinstance(given.get(name), str):
                given.pop(name, None)
            elif given[name] != names and Path(given[name]).exists():
                given[name] = Path(given[name])
        return given | dict(self.overrides)
