"""Files from before Keras 3 are refused by name, with a remedy that works."""

import re
import shutil

import keras
import numpy as np
import pytest

from nin_keras import NIN, InputError
from nin_keras.models import load_classifier

IMAGES = np.random.default_rng(0).uniform(0, 255, (2, 4, 4, 3)).astype("float32")

pytestmark = pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")


def network(library):
    images = library.Input(IMAGES.shape[1:])
    x = library.layers.GlobalAveragePooling2D()(library.layers.Rescaling(0.01)(images))
    return library.Model(images, library.layers.Dense(2, activation="softmax")(x))


def follow_remedy(refusal, path, monkeypatch, **libraries):
    """Runs the Python that the message gives, and opens what it writes."""
    monkeypatch.chdir(path.parent)
    for line in re.findall(r'\w+\.models\.load_model\(.*?\)\.save\(".*?"\)', str(refusal.value)):
        eval(line.replace('"NAME"', repr(path.name)), {"keras": keras, **libraries})
    return load_classifier("NEW.keras", input_range=(0, 255))


@pytest.mark.parametrize("name", ["old.h5", "old.hdf5", "OLD.H5", "old.keras"])
def test_a_whole_hdf5_model_under_any_name(name, tmp_path, monkeypatch, command):
    (model := network(keras)).save(tmp_path / "NAME.h5")
    path = tmp_path / name
    shutil.copy(tmp_path / "NAME.h5", path)
    with pytest.raises(InputError, match="whole model in Keras's older HDF5") as refusal:
        load_classifier(path)
    assert ("rename" in str(refusal.value)) == (name in ("OLD.H5", "old.keras"))
    np.testing.assert_allclose(follow_remedy(refusal, path, monkeypatch)(IMAGES), model(IMAGES))
    for flags in ([f"--model={path}"], ["--arch=nin", f"--weights={path}"]):
        outcome = command("evaluate", "--data=sample", *flags)
        assert (outcome.status, "older HDF5" in outcome.stderr) == (2, True)


@pytest.mark.parametrize(("name", "kind"), [("old.keras", "Keras 2 model"), ("old", "SavedModel")])
def test_keras_2s_archive_and_folder(name, kind, tmp_path, monkeypatch):
    tf_keras = pytest.importorskip("tf_keras")
    (model := network(tf_keras)).save(str(path := tmp_path / name))
    with pytest.raises(InputError, match=kind):
        NIN(weights=path)
    with pytest.raises(InputError, match=kind) as refusal:
        load_classifier(path)
    converted = follow_remedy(refusal, path, monkeypatch, tf_keras=tf_keras)
    np.testing.assert_allclose(converted(IMAGES), model(IMAGES), atol=1e-6)


def test_keras_2s_weights(tmp_path):
    network(pytest.importorskip("tf_keras")).save_weights(str(tmp_path / "old.h5"))
    with pytest.raises(InputError, match="only weights, in Keras 2's HDF5"):
        NIN(weights=tmp_path / "old.h5")


def test_misnamed_weights_are_not_called_cut_short(tmp_path):
    network(keras).save_weights(path := tmp_path / "a.weights.h5")
    with pytest.raises(InputError, match="only weights"):
        load_classifier(path.rename(tmp_path / "b.keras"))
