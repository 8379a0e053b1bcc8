import numpy as np

from nin_keras.data import Augmentation, evaluation_batches, read_image, training_batches
from nin_keras.data.splits import from_files
from nin_keras.data.targets import Targets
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
