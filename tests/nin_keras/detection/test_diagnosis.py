"""Each reason for a weak detector, from a stand-in that is as good on training photos as asked."""

from types import SimpleNamespace

import numpy as np
import pytest

from nin_keras.detection.boxes import Detections
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.resizing import ResizeRule
from trainers.tasks.detection.diagnosis import likeliest_cause


@pytest.mark.parametrize(
    ("knows_photos", "side", "length", "is_pretrained", "cause"),
    [
        (True, 64, 1, True, "scores 1.00 on training photos, so those are too few"),
        (False, 16, 0.1, True, "A typical object is 6 px wide in its 16×16 input"),
        (False, 64, 0.1, False, "10.0% of the usual length"),
        (False, 64, 1, False, "trained from scratch"),
        (False, 64, 1, True, "boxes may be wrong"),
    ],
)
def test_the_cause_follows_the_evidence(shapes, knows_photos, side, length, is_pretrained, cause):
    dataset = load_detection_dataset(str(shapes), 0.2)
    truth = dict(zip(map(bytes, dataset.train.photos()), dataset.train.targets, strict=True))

    def detect(photos):
        for objects in (truth[bytes(photo)] for photo in photos):
            classes = objects.classes if knows_photos else 1 - objects.classes
            yield Detections(objects.boxes, classes, np.ones(len(classes)))

    rule = ResizeRule(side, side)
    predictor = SimpleNamespace(labels=dataset.labels, resize_rule=rule, detect=detect)
    assert cause in likeliest_cause(predictor, dataset, 0.1, length, is_pretrained)
