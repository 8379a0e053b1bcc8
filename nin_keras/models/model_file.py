"""Opens a Keras model's file without running code from it."""

import zipfile
from pathlib import Path

import keras
from keras.src.saving import saving_lib

from nin_keras.errors import InputError
from nin_keras.models.description import CLASSIFICATION
from nin_keras.weights.formats import ARCHIVE, HDF5, format_of
from nin_keras.weights.older_formats import refuse_keras_2_archive, refuse_older_format


def task_of(model: keras.Model) -> str:
    """Returns the name of the model's task. A model that records none is a classifier."""
    return getattr(model, "task", CLASSIFICATION)


def load_model(path: Path) -> keras.Model:
    """Opens a Keras 3 archive in safe mode, whatever its suffix."""
    refuse_older_format(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a .keras file.")
    wanted = 'Give a file written by model.save("NAME.keras")'
    if format_of(path) == HDF5:
        raise InputError(
            f"{path} is an HDF5 file that holds only weights, or is damaged. {wanted}."
        )
    if format_of(path) != ARCHIVE or not zipfile.is_zipfile(path):
        raise InputError(
            f"{path} is not a whole Keras 3 model. {wanted}, or copy it again if it was cut short."
        )
    try:
        # Keras's public function goes by the suffix, and takes no open file.
        with path.open("rb") as file:
            return saving_lib.load_model(file, compile=False, safe_mode=True)
    except Exception as error:  # Keras raises whatever the damaged part happens to cause.
        refuse_keras_2_archive(path)
        if isinstance(cause := first_cause(error), InputError):
            raise InputError(f"{path}: {cause}") from error
        reason = str(cause).strip().split("\n")[0].split(". ")[0][:300]
        raise InputError(
            f"{path} cannot be opened: {reason}. The file must be undamaged, and hold only "
            "Keras's and nin_keras's layers, with no Python code such as a Lambda."
        ) from error


def first_cause(error: BaseException) -> BaseException:
    """Returns the error that began a chain. Keras wraps it once for each enclosing layer."""
    return first_cause(error.__context__) if error.__context__ else error
