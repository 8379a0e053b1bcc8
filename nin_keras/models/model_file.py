"""Opens a .keras file without running code from it."""

import zipfile
from pathlib import Path

import keras

from nin_keras.errors import InputError
from nin_keras.weights.older_formats import is_hdf5, refuse_keras_2_archive, refuse_older_format


def load_model(path: Path) -> keras.Model:
    _check_format(path)
    try:
        return keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
    except Exception as error:  # Keras raises whatever the damaged part happens to cause.
        refuse_keras_2_archive(path)
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        if isinstance(cause, InputError):
            raise InputError(f"{path}: {cause}") from error
        reason = str(cause).strip().split("\n")[0].split(". ")[0][:300]
        raise InputError(
            f"{path} cannot be opened: {reason}. The file must be undamaged, and hold only "
            "Keras's and nin_keras's layers, with no Python code such as a Lambda."
        ) from error


def _check_format(path: Path) -> None:
    refuse_older_format(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a .keras file.")
    wanted = 'Give a file written by model.save("NAME.keras")'
    if is_hdf5(path):
        raise InputError(
            f"{path} is an HDF5 file that holds only weights, or is damaged. {wanted}."
        )
    if not zipfile.is_zipfile(path):
        raise InputError(
            f"{path} is not a whole Keras 3 model. {wanted}, or copy it again if it was cut short."
        )
    if path.suffix != ".keras":
        raise InputError(
            f"{path} does not end in .keras, in lower case, as Keras requires. If it is a Keras "
            "model, rename it."
        )
