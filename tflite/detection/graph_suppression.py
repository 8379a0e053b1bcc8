"""`nin_keras.detection.suppression` in TFLite's built-in operators, to end a file with."""

from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras.detection.suppression import (
    IOU_THRESHOLD,
    LOWEST_SCORE,
    MOST_CANDIDATES,
    MOST_DETECTIONS,
)


def suppress(boxes: Any, scores: Any) -> tuple[Any, Any, Any, Any]:
    """From one image's `[regions, 4]` boxes and `[regions, classes]` scores.

    Returns:
        `MOST_DETECTIONS` boxes, classes and scores, best first, and how many of them are real.
    """
    regions, class_count = scores.shape
    candidates = min(MOST_CANDIDATES, regions * class_count)
    scores, order = tf.math.top_k(tf.reshape(scores, [-1]), candidates)
    boxes = tf.gather(boxes, order // class_count)
    classes = tf.cast(order % class_count, tf.float32)
    kept, count = tf.raw_ops.NonMaxSuppressionV4(
        boxes=_side_by_side(boxes, classes),
        scores=scores,
        max_output_size=MOST_DETECTIONS,
        iou_threshold=IOU_THRESHOLD,
        score_threshold=LOWEST_SCORE,
        pad_to_max_output_size=True,
    )
    kept = tf.reshape(kept, [MOST_DETECTIONS])
    real = tf.cast(tf.range(MOST_DETECTIONS) < count, tf.float32)
    return tf.gather(boxes, kept), tf.gather(classes, kept), tf.gather(scores, kept) * real, count


def _side_by_side(boxes: Any, classes: Any) -> Any:
    """Moves each class's boxes to a square of its own, where they cannot suppress another's."""
    rows = np.tile(np.arange(boxes.shape[0], dtype=np.int32), 2)[:, None]
    offsets = classes[:, None] * np.full(4, 2, np.float32)
    # A plain sum may run in FP16, which rounds the 80th class's corners to an eighth of the
    # photo. Scattering adds too, and no FP16 delegate takes it.
    return tf.scatter_nd(rows, tf.concat([boxes, offsets], 0), boxes.shape)
