import numpy as np
import pytest
from PIL import Image

from nin_keras.data import Augmentation, evaluation_batches, read_image
from nin_keras.data.arrays import as_rgb, from_arrays
from nin_keras.errors import InputError
from nin_keras.resizing import ResizeRule

NOISE = np.random.default_rng(0).integers(0, 256, (20, 6, 8, 4), np.uint8)
TWO_CLASSES = np.arange(20) % 2


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("turned.jpg", NOISE[0, ..., :3]),
        ("turned.tiff", NOISE[0, ..., :3]),
        ("grey.png", NOISE[0, ..., 0]),
        ("transparent.png", NOISE[0]),
        ("deep.png", NOISE[0].view(np.uint16)[..., 0]),
        ("deep.tiff", NOISE[0].view(np.uint16)[..., 0]),
    ],
)
def test_an_image_is_read_as_its_file_is_and_is_left_as_it_was(tmp_path, name, pixels):
    exif = Image.Exif()
    exif[0x0112] = 6 if "turned" in name else 1
    Image.fromarray(pixels).save(path := tmp_path / name, exif=exif)
    with Image.open(path) as image, Image.open(path) as untouched:
        np.testing.assert_array_equal(as_rgb(image), read_image(path))
        np.testing.assert_array_equal(image, untouched)
        assert image.getexif() == untouched.getexif()
    if name in ("grey.png", "transparent.png"):
        np.testing.assert_array_equal(as_rgb(pixels), read_image(path))


def test_integers_are_in_numerical_order_and_stay_with_their_images():
    numbers = np.array([10, 2, 2, 1] * 5)
    dataset = from_arrays(NOISE[..., :1], numbers[:, None], 0.2, 0)
    assert (dataset.labels.names, dataset.image_size) == (("1", "2", "10"), (6, 8))
    assert np.bincount(dataset.validation.targets).tolist() == [1, 2, 1]
    for index, target in enumerate(dataset.train.targets):
        row = int(dataset.train.name(index).removeprefix("images#"))
        assert dataset.labels.names[target] == str(numbers[row])
        np.testing.assert_array_equal(dataset.train.image(index)[..., 2], NOISE[row, ..., 0])
    listed = from_arrays(list(map(Image.fromarray, NOISE[..., 0])), numbers.tolist(), 0.2, 0)
    assert listed.fingerprint == dataset.fingerprint


def test_images_of_several_sizes_are_trained_on_as_they_are_scored(picture, as_trained):
    images = [picture(0, 1500, 2000), np.asarray(picture(1, 9, 40)), picture(2).convert("L")]
    dataset = from_arrays(images, ["dog", "cat", "dog"], 0, 0)
    split, rule = dataset.train, ResizeRule(24, 32)
    assert (dataset.labels.names, split.targets.tolist()) == (("cat", "dog"), [1, 0, 1])
    assert (dataset.image_size, split.image(0).shape) == (None, (768, 1024, 3))
    scored, _ = next(evaluation_batches(split, rule, 3))
    np.testing.assert_allclose(as_trained(split, rule), scored, atol=1.1)
    assert as_trained(split, rule, Augmentation("area")).shape == scored.shape
    other = from_arrays([*images[:2], picture(3)], ["dog", "cat", "dog"], 0, 0)
    assert other.fingerprint != dataset.fingerprint


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (NOISE / 255, TWO_CLASSES, "holds float64. Scale"),
        ([Image.new("F", (4, 4))] * 20, TWO_CLASSES, "holds float32"),
        (NOISE[..., :3].transpose(0, 3, 1, 2), TWO_CLASSES, r"Received: \(3, 6, 8\)"),
        (NOISE.reshape(20, -1), TWO_CLASSES, r"Received: \(192,\)"),
        (None, TWO_CLASSES, "an array or a list"),
        (NOISE, TWO_CLASSES[1:], "20 images and 19 labels"),
        (NOISE, np.eye(2, dtype=int)[TWO_CLASSES], "argmax"),
        (NOISE, TWO_CLASSES / 2, "label 0 is 0.0"),
        (NOISE, ["cat"] * 19 + [np.nan], "label 19 is nan"),
        (NOISE, ["cat"] * 19 + [" "], "label 19 is ' '"),
        ([], [], "no labelled images"),
    ],
)
def test_doubtful_input_is_refused(images, labels, message):
    with pytest.raises(InputError, match=message):
        from_arrays(images, labels, 0.2, 0)


def test_several_labels_are_rows_of_0_and_1_or_lists():
    table = np.array([[1, 1, 0], [0, 0, 0], [0, 1, 1], [1, 0, 0]] * 5)
    lists = [np.flatnonzero(row).astype(str).tolist() for row in table]
    forms = table, table.astype(bool), table.astype("float32"), lists, list(map(set, lists))
    datasets = [from_arrays(NOISE, labels, 0, 0) for labels in forms]
    assert len({dataset.fingerprint for dataset in datasets}) == 1
    assert datasets[0].labels.multi_label
    np.testing.assert_array_equal(datasets[0].train.targets, table)
    one_hot = np.eye(2)[TWO_CLASSES]
    np.testing.assert_array_equal(from_arrays(NOISE, one_hot, 0, 0, True).train.targets, one_hot)
    with pytest.raises(InputError, match="Drop `multi_label=False`"):
        from_arrays(NOISE, table, 0, 0, False)
    with pytest.raises(InputError, match="must be 0 or 1"):
        from_arrays(NOISE, table / 2, 0, 0)
