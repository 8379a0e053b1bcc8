"""Reads a .weights.h5 file by layer name. Keras reads it by position, which a cut upsets."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from nin_keras.errors import InputError

# The largest network here, with its optimiser's state, takes about 250 MB.
MOST_BYTES = 4 * 2**30
# An attribute, which Keras ignores.
DESCRIPTION_KEY = "nin_keras"


def write_description(path: Path, description: dict[str, Any]) -> None:
    with h5py.File(path, "r+") as file:
        file.attrs[DESCRIPTION_KEY] = json.dumps(description)


def read_weights_h5(path: Path) -> tuple[dict[str, list[np.ndarray]], dict[str, Any] | None]:
    """Returns the arrays of each layer, and what `write_description` wrote, if it did."""
    try:
        with h5py.File(path, "r") as file:
            datasets = _datasets_by_layer(file)
            everything = [dataset for group in datasets.values() for dataset in group]
            if any(dataset.external or dataset.is_virtual for dataset in everything):
                raise OSError("it refers to other files")
            if sum(dataset.nbytes for dataset in everything) > MOST_BYTES:
                raise OSError(f"it holds more than {MOST_BYTES // 2**30} GB")
            layers = {name: list(map(np.asarray, group)) for name, group in datasets.items()}
            return layers, json.loads(file.attrs.get(DESCRIPTION_KEY, "null"))
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as weights: {error}. Give a whole file written by "
            "model.save_weights."
        ) from error


def _datasets_by_layer(file: h5py.File) -> dict[str, list[h5py.Dataset]]:
    found: dict[str, dict[int, h5py.Dataset]] = {}

    def visit(place: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and not place.startswith("optimizer"):
            name = item.parent.attrs.get("name")
            if name:
                found.setdefault(name, {})[int(place.rpartition("/")[2])] = item

    file.visititems(visit)
    return {name: [group[index] for index in sorted(group)] for name, group in found.items()}
