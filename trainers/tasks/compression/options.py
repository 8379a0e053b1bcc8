from dataclasses import dataclass
from pathlib import Path

STAGES = ("prune", "cluster", "qat")
# These halve GoogLeNet's gzipped int8 file, with a little to spare.
SPARSITY = 0.4
CLUSTERS = 16


@dataclass(frozen=True, kw_only=True)
class CompressionOptions:
    """The flags of `trainers.compress`."""

    model: Path
    data: str
    output_dir: Path
    stages: tuple[str, ...] = STAGES
    sparsity: float = SPARSITY
    clusters: int = CLUSTERS
    epochs: int | None = None
    max_steps: int | None = None
    batch_size: int = 16
    learning_rate: float | None = None
    seed: int = 0
    min_agreement: float | None = None
    validation_fraction: float = 0.2
    checkpoint_seconds: float = 300
    overwrite: bool = False
