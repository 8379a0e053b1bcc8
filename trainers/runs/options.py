import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """What a user asks of a training run. The fields are the flags of the same name."""

    data: str
    output_dir: Path | None = None
    weights: str | None = None
    recipe: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `Recipe`."""
    imagenet_defaults: bool = False
    seed: int = 0
    validation_fraction: float = 0.2
    max_latency_ms: float | None = None
    max_size_mb: float | None = None
    quantization: str = "int8"
    min_agreement: float | None = None
    strategy: str = "auto"
    cpu_replicas: int | None = None
    precision: str = "auto"
    worker_timeout: float = 300
    checkpoint_seconds: float = 300
    overwrite: bool = False

    @property
    def folder(self) -> Path:
        """`output_dir`, or else runs/ and the data's name."""
        if self.output_dir:
            return self.output_dir
        if self.data.startswith("tfds:"):
            return Path("runs") / re.sub("[/:]", "-", self.data.removeprefix("tfds:"))
        path = Path(self.data).expanduser().resolve()
        # Lists are often all called train.csv.
        return Path("runs") / (f"{path.parent.name}-{path.stem}" if path.is_file() else path.name)

    @property
    def has_budget(self) -> bool:
        return bool(self.max_latency_ms or self.max_size_mb)
