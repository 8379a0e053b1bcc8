import numpy as np
import pytest
import tensorflow_datasets as tfds

from nin_keras.data import load_dataset
from nin_keras.errors import InputError

PIXELS = np.random.default_rng(0).integers(0, 256, (10, 24, 32, 1), np.uint8)


class NinKerasShapes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "id": tfds.features.Text(),
            "picture": tfds.features.Image(shape=(24, 32, 1)),
            "coarse": tfds.features.ClassLabel(names=["any"]),
            "shape": tfds.features.ClassLabel(names=["square", "circle"]),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("picture", "shape"),
        )

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(0, 6), "test": self._generate_examples(6, 10)}

    def _generate_examples(self, start, stop):
        for n in range(start, stop):
            yield (
                n,
                {"id": str(n), "picture": PIXELS[n], "coarse": 0, "shape": n % 2 - 2 * (n == 9)},
            )


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))


def test_a_builder_is_prepared_and_read_with_its_own_class_order(as_trained, capsys, tmp_path):
    dataset = load_dataset("tfds:nin_keras_shapes")

    assert capsys.readouterr().out == ""
    assert dataset.labels.names == ("square", "circle")
    assert dataset.train.targets.tolist() == [1, 1, 1, 0, 0, 0]
    np.testing.assert_array_equal(
        as_trained(dataset.train), PIXELS[[1, 3, 5, 0, 2, 4]].repeat(3, -1)
    )
    assert len(dataset.validation) == 3
    assert str(dataset.left_out[0]).endswith("#9: it has no label")
    assert load_dataset("tfds:nin_keras_shapes:1.0.0").fingerprint == dataset.fingerprint
    with pytest.raises(InputError, match="Give the data as tfds:NAME"):
        load_dataset(tmp_path / "nin_keras_shapes/1.0.0")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nin_keras_shape", "not found.*Did you mean.*nin_keras_shapes"),
        ("", "Cannot open tfds:"),
        ("huggingface:mnist", "run their own code"),
        ("imdb_reviews", "no single image"),
        ("imagenet2012", "(?s)could not prepare.*ILSVRC2012_img_train.tar"),
    ],
)
def test_mistakes_are_explained_without_the_network(name, message):
    with pytest.raises(InputError, match=message):
        load_dataset(f"tfds:{name}")
