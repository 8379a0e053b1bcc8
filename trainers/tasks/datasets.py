"""Opens data that has a class or several labels for each image."""

from typing import Any

from nin_keras.data import Dataset, load_dataset
from nin_keras.data.arrays import from_arrays
from nin_keras.errors import InputError


def open_dataset(
    data: Any, validation_fraction: float | None, seed: int, **reading: Any
) -> Dataset:
    """Opens the option `data`, which Python may give loaded, or as images and labels."""
    if reading.get("more_labels") and isinstance(data, tuple | list | Dataset):
        raise InputError("The data is already loaded. Give `more_labels` to `load_dataset`.")
    if isinstance(data, tuple | list):
        return from_arrays(data[0], data[1], validation_fraction, seed, reading.get("multi_label"))
    if isinstance(data, Dataset):
        if reading.get("multi_label") not in (None, data.labels.multi_label):
            raise InputError("The data is already loaded. Give `multi_label` to `load_dataset`.")
        return data
    return load_dataset(data, validation_fraction=validation_fraction, seed=seed, **reading)
