"""Each test photo has one white patch, on which its first box must end up."""

import numpy as np

from nin_keras.detection.data.load_detection_dataset import load_detection_dataset

PATCH = (10, 20, 40, 50)
CAT = ("cat", 11, 21, 40, 50)
YOLO_PATCH = "0.3125 0.583333 0.375 0.5"


def load(path, fraction=None, **reading):
    return load_detection_dataset(str(path), fraction, **reading)


def assert_on_patch(scenes, pixels=0):
    assert len(scenes)
    for photo, objects in zip(scenes.photos(), scenes.targets, strict=True):
        rows, columns = np.nonzero(photo[..., 0] > 128)
        patch = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        found = objects.boxes[0] * (photo.shape[1::-1] * 2)
        np.testing.assert_allclose(found, patch, atol=pixels + 1e-3)


def names(scenes):
    return [scenes.name(index).rpartition("/")[2] for index in range(len(scenes))]
