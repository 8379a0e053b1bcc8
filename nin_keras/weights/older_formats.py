"""Names the formats from before Keras 3, which are never opened because they can run code."""

import json
import zipfile
from pathlib import Path

import h5py

from nin_keras.errors import InputError
from nin_keras.weights.formats import HDF5, format_of

FROM_HDF5 = 'keras.models.load_model("NAME.h5", compile=False).save("NEW.keras")'
FROM_KERAS_2 = (
    'If you trust it, convert it in Python: tf_keras.models.load_model("NAME", compile=False)'
    f'.save("NAME.h5"), and then {FROM_HDF5}.'
)


def refuse_older_format(path: Path) -> None:
    """Goes by the contents, since Keras 2 wrote HDF5 under a .keras name too."""
    if (path / "saved_model.pb").is_file() or path.name == "saved_model.pb":
        raise InputError(
            f"{path} is a TensorFlow SavedModel, which can run code when it is opened. Save the "
            'Keras 3 model with model.save("NEW.keras"). Did Keras 2 write it? ' + FROM_KERAS_2
        )
    attributes = _hdf5_attributes(path)
    if "model_config" in attributes:
        rename = "" if path.suffix in (".h5", ".hdf5") else "rename it to end in .h5 and "
        raise InputError(
            f"{path} is a whole model in Keras's older HDF5 format, which can run code when it is "
            f"opened. If you trust it, {rename}convert it in Python: {FROM_HDF5}."
        )
    if "layer_names" in attributes:
        raise InputError(
            f"{path} holds only weights, in Keras 2's HDF5 format. Build their model in Python, "
            'call its load_weights("NAME.h5") and then its save("NEW.keras").'
        )


def refuse_keras_2_archive(path: Path) -> None:
    """Names Keras 2 as the cause, if it wrote a file that has failed to open."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("metadata.json") as file:
            version = str(json.loads(file.read(4096))["keras_version"])
    except Exception:  # Damage of any kind, which the caller reports.
        return
    if version.startswith("2."):
        raise InputError(f"{path} is a Keras 2 model, which Keras 3 cannot read. {FROM_KERAS_2}")


def _hdf5_attributes(path: Path) -> set[str]:
    if format_of(path) != HDF5:
        return set()
    try:
        with h5py.File(path, "r") as file:
            return set(file.attrs)
    except (OSError, KeyError, RuntimeError):
        return set()
