"""Notices when a run's model is scored on images that it was trained on."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from nin_keras.data import Dataset, load_dataset
from nin_keras.data.sources.naming import role_in, role_of
from nin_keras.detection.data.dataset import DetectionDataset
from nin_keras.errors import InputError
from trainers.runs.folder import RunFolder

log = logging.getLogger(__name__)

Load = Callable[..., Dataset | DetectionDataset]


def warn_of_leakage(
    models: Iterable[Any], data: Any, dataset: Dataset | DetectionDataset, load: Load = load_dataset
) -> list[str]:
    """Logs and returns a warning for each model that needs one. Only files can be checked."""
    files = [model for model in models if isinstance(model, Path) and isinstance(data, str)]
    warnings = list(filter(None, (_leakage(file, data, dataset, load) for file in files)))
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def _leakage(
    model: Path, source: str, dataset: Dataset | DetectionDataset, load: Load
) -> str | None:
    """Goes by the metrics.json beside `model`, so a model moved from its run gets none.

    Args:
        model: The model's file.
        source: What `dataset` was loaded from.
        dataset: Its validation split is what gets scored.
        load: What loaded it.
    """
    try:
        run = RunFolder(model.parent).read("metrics.json") or {}
        data, settings = run["data"], run["settings"]
        trained_on, fraction, seed = data["source"], data["validation_fraction"], settings["seed"]
        images, contents = data["train_images"] + data["validation_images"], settings["data"]
    except (InputError, KeyError):
        return None  # not a run's folder

    def is_the_runs(other: Dataset | DetectionDataset) -> bool:
        return other.fingerprint[:16] in contents

    def is_a_copy() -> bool:
        # A fingerprint covers the split, so the run's has to be made again.
        return len(dataset.train) + len(dataset.validation) == images and is_the_runs(
            load(source, validation_fraction=fraction, seed=seed)
        )

    if dataset.has_own_splits or is_the_runs(dataset):
        return None

    path = Path(source).expanduser().resolve()
    warning = "Training images are among those scored, so the accuracy is too high"
    if trained_on in (source, str(path)) or is_a_copy():
        return (
            f"{warning}: {model} was trained on this data. While it is unchanged, "
            f"`validation_fraction={fraction:g}` `seed={seed}` scores only what the run held out."
        )
    if path.parent == Path(trained_on) and role_of(path.name) == "train":
        return f"{warning}: {model} was trained on this folder. Give `data={path.parent}`."
    if path.is_file() and path.is_relative_to(trained_on) and role_in(path.name) == "train":
        return f"{warning}: {model} was trained on this file's photos. Give `data={trained_on}`."
    return None
