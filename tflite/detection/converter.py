"""From a `Detector` to a TFLite file with the four outputs that phone libraries expect."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras.detection.networks import Detector
from nin_keras.detection.suppression import suppress
from nin_keras.resizing import ResizeRule, resize
from tflite.converter import to_graph
from tflite.detection.metadata import OUTPUTS, with_detector_metadata


def convert_detector(
    model: Detector, quantization: str, calibration: Iterable[np.ndarray]
) -> bytes:
    """`model` computes in float32, and `calibration` is uint8 RGB photos of any size."""
    size = model.image_size

    def detect(image: Any) -> tuple[Any, ...]:
        regions, region_scores = model(image)
        boxes, classes, scores, count = suppress(regions[0], region_scores[0])
        y_first = tf.gather(boxes, [1, 0, 3, 2], axis=1)
        return y_first[None], classes[None], scores[None], tf.cast(count, tf.float32)[None]

    rule = ResizeRule(size, size)
    squares = (resize(photo, size, size) for photo in calibration)
    graph = to_graph(detect, rule, quantization, squares, OUTPUTS, OUTPUTS.index("scores"))
    return with_detector_metadata(graph, model.labels, rule)
