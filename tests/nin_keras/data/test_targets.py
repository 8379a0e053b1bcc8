import numpy as np
import pytest

from nin_keras.data import Augmentation, evaluation_batches, read_image, training_batches
from nin_keras.data.images.storage import ArrayImages
from nin_keras.data.splits import Collection, assemble, from_files
from nin_keras.data.targets import LabelSets, Targets
from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule


def test_a_number_for_each_photo_stays_with_it(tmp_path, write_photos):
    write_photos(tmp_path, *(f"{number}.png" for number in range(11)))
    paths, rule = sorted(tmp_path.iterdir()), ResizeRule(24, 32)
    brightness = np.float32([read_image(path).mean() for path in paths])
    paths[3].write_bytes(b"")

    dataset = from_files(tmp_path, paths, Targets(brightness), 0.2, 0)

    assert (len(dataset.train), len(dataset.validation), len(dataset.labels)) == (8, 2, 0)
    assert [file.path for file in dataset.left_out] == [str(paths[3])]
    for images, targets in (
        next(training_batches(dataset.train, rule, Augmentation(), 8).as_numpy_iterator()),
        next(evaluation_batches(dataset.train.sample(5), rule, 5)),
    ):
        np.testing.assert_allclose(images.mean((1, 2, 3)), targets, atol=0.01)
    other = from_files(tmp_path, paths, Targets(brightness + 1), 0.2, 0)
    assert other.fingerprint != dataset.fingerprint


def assembled(truth, labels, seed=0):
    count = len(truth.values)
    pixels = np.random.default_rng(0).integers(0, 256, (count, 4, 4, 3), np.uint8)
    images = ArrayImages(pixels, (("images", count),))
    return assemble(Collection(images, truth, np.zeros(count, bool), labels), "data", 0.2, seed)


@pytest.mark.parametrize("seed", range(8))
def test_a_split_keeps_every_label_in_proportion(seed):
    random = np.random.default_rng(seed)
    values = (random.random((600, 12)) < np.geomspace(0.5, 0.01, 12)).astype(np.uint8)
    labels = Labels.from_names(map(str, range(12)))

    dataset = assembled(LabelSets(values), labels, seed)

    assert dataset.labels == labels
    np.testing.assert_allclose(dataset.validation.targets.sum(0), 0.2 * values.sum(0), atol=2)
    assert dataset.validation.targets.any(0)[values.sum(0) > 1].all()
    assert len(dataset.validation) == pytest.approx(120, abs=10)
    assert len(dataset.train) + len(dataset.validation) == 600


def test_the_order_in_which_labels_are_listed_does_not_matter():
    sets = [("rust", "miner"), (), ("miner",), ("rust",)] * 5
    first, second = (
        assembled(LabelSets.from_ids(sets, labels), labels)
        for labels in map(Labels.from_names, (["miner", "rust"], ["rust", "unused", "miner"]))
    )
    assert first.fingerprint == second.fingerprint
    assert first.labels.ids == second.labels.ids == ("miner", "rust")
    np.testing.assert_array_equal(first.train.targets, second.train.targets)
