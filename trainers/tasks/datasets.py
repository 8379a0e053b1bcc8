from nin_keras.data import Dataset, load_dataset


def open_dataset(
    data: str | Dataset, validation_fraction: float | None, seed: int, label_column: str | None
) -> Dataset:
    """The option `data`, which Python may give already loaded."""
    if isinstance(data, Dataset):
        return data
    return load_dataset(
        data, validation_fraction=validation_fraction, seed=seed, label_column=label_column
    )
